"""Each kind of file at its stated limit, in its most costly shapes, under a cap on memory."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from runs import write_run
from shapes import KIB, KINDS, LAYOUT, MIB, Kind
from timing import show

CAP_MIB = 300
Times = tuple[float | None, float | None]


class Answer(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(Path("run/answer").read_bytes())

    def do_POST(self) -> None:
        self.do_GET()

    def log_message(self, *_: object) -> None:
        pass


def seconds(command: str, file: str) -> float | None:
    """None if the doctor gives neither its result nor an error about the file."""
    began, words = time.monotonic(), command.split()
    capped = ["prlimit", f"--as={CAP_MIB * MIB}", "health", *words]
    is_report = words[0] in ("run", "workers")
    done = subprocess.run(
        capped, stdout=subprocess.PIPE if is_report else subprocess.DEVNULL, stderr=subprocess.PIPE, check=False
    )
    taken = time.monotonic() - began
    is_refused = done.returncode in (2, 4) and file.encode() in done.stderr
    document = json.loads(done.stdout or "{}")
    has_result = (document.get("checks") or document.get("workers")) if is_report else done.returncode == 0
    return taken if is_refused or has_result else None


def slowest_command(kind: Kind, text: str, url: str) -> float | None:
    shutil.rmtree("run", ignore_errors=True)
    run = write_run(Path("run"), 2)
    # An orphan and a failure make it read the log.
    os.rename(next(run.glob("topics/done/T001*")), run / "topics/in-progress/T001.md")
    (run / "topics/failed/T003.md").touch()
    for file, content in (kind.beside | {kind.file: text}).items():
        (run / file).parent.mkdir(parents=True, exist_ok=True)
        (run / file).write_text(content.replace("NOW", time.strftime("%FT%TZ", time.gmtime())).replace("URL", url))
    times = [seconds(command, kind.file) for command in kind.commands]
    (run / kind.file).unlink()
    return None if None in times else max(filter(None, times))


def show_growth(what: str, unit: str, measured: list[Times]) -> None:
    times = [(whole, whole / quarter) for quarter, whole in measured if quarter and whole]
    # A short time is mostly the start of the process.
    growth = max((ratio for whole, ratio in times if whole > 0.2), default=0)
    figures = f"{len(times)} of {len(measured)} {unit}; at most {max(times, default=(0, 0))[0]:.2f} s"
    figures += f", and {growth:.1f} times that of a quarter" if growth else ""
    show(what, figures, f"{CAP_MIB} MiB, linear", len(times) == len(measured) and growth < 6)


def limits() -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        for kind in KINDS:
            measured: list[Times] = []
            for number, shape in enumerate(kind.shapes):
                quarter, whole = (slowest_command(kind, shape(size), url) for size in (kind.limit // 4, kind.limit))
                print(f"{kind.what}, shape {number}: {quarter} s, {whole} s", file=sys.stderr)
                measured.append((quarter, whole))
            size = f"{kind.limit // MIB} MiB" if kind.limit >= MIB else f"{kind.limit // KIB} KiB"
            show_growth(f"{kind.what}, {size}", "shapes", measured)
        server.shutdown()


def large_folder() -> None:
    rule = "path: draft, clock: newest-inside, owner: {has_it_open: true}, stale_after: 0s, repair: delete"
    Path("layout.yaml").write_text(LAYOUT + f"drafts: [{{{rule}}}]")
    times = []
    for count in (250_000, 1_000_000):
        Path("run/draft").mkdir(parents=True)
        for number in range(count):
            Path(f"run/draft/{number:040}").touch()
        os.sync()
        look, fix = (seconds(f"run --json --layout layout.yaml {flags}", "draft") for flags in ("", "--fix --yes"))
        times.append((look, None if Path("run/draft").exists() else fix))
        shutil.rmtree("run")
    show_growth("A folder of 1,000,000 entries, examined and deleted", "commands", list(zip(*times, strict=True)))
