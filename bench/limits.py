"""Each kind of file at its stated limit, in its most costly shapes, under a cap on memory."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from runs import write_run
from timing import show

MIB = 1 << 20
CAP_MIB = 300
Shape = Callable[[int], str]


def repeated(unit: str, before: str = "", after: str = "") -> Shape:
    """A `%` in the unit stands for its number."""

    def text(size: int) -> str:
        count = (size - len(before) - len(after)) // len(unit.replace("%", "0000000").encode())
        units = "".join(unit.replace("%", f"{n:07}") for n in range(count)) if "%" in unit else unit * count
        return before + units + after

    return text


def documents(fields: str, named: str) -> list[Shape]:
    """JSON objects with these fields. `named` is one that the doctor reads."""
    return [
        repeated('{"a":1},', f'{{{fields},"x":[', "0]}"),
        repeated('"%":0,', "{", f"{fields}}}"),
        repeated('"%":[],', f'{{{fields},"{named}":{{', '"x":0}}'),
        repeated("0,", f'{{{fields},"x":' + '{"a":' * 120 + "[", "1e999]" + "}" * 121),
        repeated("[", f'{{{fields},"x":'),
    ]


STATE = '"run":"run","current_step":"analyze","status":"running","ultra_gates":{},"counters":{}'
LINES = ["a line of an agent that has no time in it, and names no topic of the queue\n", "a b\n", "no end "]
LINES += ['{"ts":"NOW","topic":"T002.md","outcome":"done"}\n', "{" + '"a":[{}],' * 50_000 + '"b":0}\n']
MARKDOWN = ["```\n```\n", "# a\n", "> ", "- ", "*a", "[", "`a", "<a ", "$A% ", "A%=$B; ", "export -a ", "|a\n"]
LAYOUT = "version: 1\nname: large\n"
FILES: dict[str, tuple[str, int, list[Shape]]] = {
    "The state file": ("state.json", 16 * MIB, documents(STATE, "counters")),
    "The manifest": ("state/manifest.json", 16 * MIB, documents('"topic_count":2', "topic_count")),
    "A verdict": ("validation/findings/T002.json", 4 * MIB, documents('"verdict":"PASS"', "verdict")),
    "The connector": ("connector.md", 4 * MIB, [repeated(unit) for unit in MARKDOWN]),
    "The log": ("run.log", 288 * MIB, [repeated(line) for line in LINES]),
    "A worker's record": (".health/workers/w.json", MIB, documents('"version":1', "id")),
    "A layout": ("layout.yaml", MIB, [repeated(unit, LAYOUT + "locks:\n") for unit in ("- path: a%\n", "- []\n")]),
    "A state file in YAML": ("state.yaml", 16 * MIB, [repeated(unit) for unit in ("a%: 1\n", "- {a: 1}\n", "# a\n")]),
}


def seconds(file: str, text: str) -> float | None:
    """None if the doctor gives neither a report nor an error about the file."""
    shutil.rmtree("run", ignore_errors=True)
    run = write_run(Path("run"), 2)
    # An orphan and a failure make it read the log.
    os.rename(next(run.glob("topics/done/T001*")), run / "topics/in-progress/T001.md")
    (run / "topics/failed/T003.md").touch()
    (run / "layout.yaml").write_text(LAYOUT + "state: {file: state.yaml, format: yaml}")
    (run / file).parent.mkdir(parents=True, exist_ok=True)
    (run / file).write_text(text.replace("NOW", time.strftime("%FT%TZ", time.gmtime())))
    flags = ["--layout", "run/layout.yaml"] if file.endswith(".yaml") else []
    began = time.monotonic()
    done = subprocess.run(
        ["prlimit", f"--as={CAP_MIB * MIB}", "health", "run", "--json", *flags], capture_output=True, check=False
    )
    taken = time.monotonic() - began
    is_refused = done.returncode == 4 and file.encode() in done.stderr
    return taken if is_refused or (done.stdout and json.loads(done.stdout)["checks"]) else None


def limits() -> None:
    for what, (file, limit, shapes) in FILES.items():
        times = []
        for shape in shapes:
            quarter, whole = seconds(file, shape(limit // 4)), seconds(file, shape(limit))
            print(f"{file} {shape(200)[-40:]!r}: {quarter} s, {whole} s", file=sys.stderr)
            times += [(whole, whole / quarter)] if quarter and whole else []
        # A short time is mostly the start of the process.
        growth = max((ratio for whole, ratio in times if whole > 0.2), default=0)
        figures = f"{len(times)} of {len(shapes)} shapes; at most {max(times, default=(0, 0))[0]:.2f} s"
        figures += f", and {growth:.1f} times that of a quarter" if growth else ""
        show(f"{what}, {limit // MIB} MiB", figures, f"{CAP_MIB} MiB, linear", len(times) == len(shapes) and growth < 6)
