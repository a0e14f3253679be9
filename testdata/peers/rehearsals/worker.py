"""worker.py TOOL: does with that tool each job whose result is not in out/ yet."""

import io
import mailbox
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PIECE = b"x" * (1 << 16)


def slow_pieces() -> Iterator[bytes]:
    for _ in range(3):
        time.sleep(0.1)
        yield PIECE


def under_a_lock(result: Path) -> None:
    import filelock

    with getattr(filelock, sys.argv[1])("jobs.lock", timeout=20):
        # Fails if two hold the lock at once.
        Path("holder").write_text(str(os.getpid()))
        if not result.exists():
            result.write_bytes(b"".join(slow_pieces()))
        if Path("holder").read_text() != str(os.getpid()):
            Path("out/two-holders").touch()


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self) -> None:
        self.send_response(200)
        self.send_header("ETag", '"' + self.path[-1] * 64 + '"')
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("Content-Length", str(3 * len(PIECE)))
        self.end_headers()

    def do_GET(self) -> None:
        if "/resolve/" not in self.path:
            self.send_error(404)
            return
        self.do_HEAD()
        self.wfile.writelines(slow_pieces())


def download(result: Path) -> None:
    if "huggingface_hub" not in sys.modules:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub

    blob = Path(huggingface_hub.hf_hub_download("own/model", result.name, cache_dir="cache"))
    if blob.read_bytes() == 3 * PIECE:
        result.touch()


def luigi_task(result: Path) -> None:
    import luigi

    class Task(luigi.Task):
        def output(self) -> luigi.LocalTarget:
            return luigi.LocalTarget(result, format=luigi.format.Nop)

        def run(self) -> None:
            with self.output().open("w") as file:
                file.writelines(slow_pieces())

    luigi.build([Task()], local_scheduler=True)


class SlowMessage(io.BytesIO):
    def readline(self, size: int | None = -1) -> bytes:
        time.sleep(0.1)
        return super().readline(size)


def deliver(result: Path) -> None:
    mailbox.Maildir(".").add(SlowMessage(b"Subject: hello\n\n"))
    result.touch()


TOOLS: dict[str, Callable[[Path], None]] = {
    "huggingface": download,
    "luigi": luigi_task,
    "maildir": deliver,
}

for job in range(1, 7):
    if not Path(f"out/{job}").exists():
        TOOLS.get(sys.argv[1], under_a_lock)(Path(f"out/{job}"))
