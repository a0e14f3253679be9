"""The commands that repair or list, each beside the least that its work takes."""

import json
import shlex
import subprocess
from pathlib import Path

from runs import write_run
from timing import medians, output, show

SIZES = (10, 1_000, 10_000)


def repositories() -> None:
    output("git", "init", "--quiet", "--template=", "sample")
    for number in range(300):
        Path("repositories").mkdir(exist_ok=True)
        output("cp", "-r", "sample", f"repositories/{number}")
    Path("prepare.sh").write_text("touch -d '1 day ago' $(seq -f repositories/%g/.git/index.lock 0 299); sync -f .")
    Path("floor.sh").write_text("ls -l /proc/[0-9]*/fd; find repositories -name index.lock -delete; sync -f .")
    idle = [subprocess.Popen(["sleep", "600"]) for _ in range(100)]
    try:
        floor, own = medians("sh floor.sh", "health sweep repositories --fix --yes", prepare="sh prepare.sh")
    finally:
        for process in idle:
            process.kill()
            process.wait()
    assert not list(Path("repositories").glob("*/.git/index.lock"))
    figures = f"{own / floor:.1f} ({own:.0f} ms; floor {floor:.0f} ms)"
    show("`sweep --fix` of 300 repositories, beside 100 processes", figures, "10", own / floor <= 10)


def shell(line: str) -> str:
    return f"sh -c {shlex.quote(line)}"


def move(source: str, target: str) -> str:
    return shell(f"find run/topics/{source} -type f -exec mv -t run/topics/{target} {{}} + && sync -f run")


def fresh(sample: Path, then: str = "true") -> str:
    return shell(f"rm -rf run && cp -a {sample} run && mkdir -p run/topics/pending && {then} && sync -f run")


def write_log(run: Path, lines: int) -> None:
    line = {"ts": "2026-03-01T10:00:00Z", "outcome": "done"}
    (run / "run.log").write_text("".join(json.dumps(line | {"topic": f"T{n:03}.md"}) + "\n" for n in range(lines)))


def write_workers(count: int) -> None:
    output("rm", "-rf", "data")
    output("health", "workers", "register", "--id", "w0")
    (first,) = Path("data/workers").glob("*.json")
    for number in range(1, count):
        first.with_name(f"w{number}.json").write_text(first.read_text().replace('"w0"', f'"w{number}"'))


def commands() -> None:
    rows: dict[str, list[str]] = {}

    def measure(what: str, own: str, floor: str, prepare: str = "true") -> None:
        taken, least = medians(own, floor, runs=3, prepare=prepare)
        rows.setdefault(what, []).append(f"{taken / least:.1f} ({taken:.0f} ms)")

    for size in SIZES:
        orphans, failed, done = (write_run(Path(f"{s}-{size}"), size, s) for s in ("in-progress", "failed", "done"))
        retry = "health retry run --yes --quiet"
        measure(
            "`recover`, against `mv` and `sync -f`",
            "health recover run --yes",
            move("in-progress", "pending"),
            fresh(orphans),
        )
        measure("`retry`, against the same", retry, move("failed", "pending"), fresh(failed))
        measure(
            "`undo` of that, against the same", "health undo run --yes", move("pending", "failed"), fresh(failed, retry)
        )
        write_log(done, size)
        measure("`log`, against `jq -c .`", f"health log {done}", f"jq -c . {done}/run.log")
        reading = f"find {done} -path '*/validation/findings/*' -type f -exec cat {{}} +"
        measure("`layouts check`, against `find` and `cat`", f"health layouts check ultra-analyzer {done}", reading)
        write_workers(size)
        measure("`workers`, against `find` and `cat`", "health workers", "find data -type f -exec cat {} +")
        output("rm", "-rf", "data")
    for what, figures in rows.items():
        print(f"| {what} | {' | '.join(figures)} |", flush=True)
