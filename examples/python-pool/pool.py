"""pool.py QUEUE: two processes work off QUEUE/inbox, each through a folder of its own."""

import fcntl
import json
import multiprocessing
import os
import socket
import sys
import time
from pathlib import Path


def finish(queue: Path, job: Path) -> None:
    with (queue / "progress.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        job.rename(queue / "out" / job.name)
        progress = json.loads((queue / "progress.json").read_text())
        progress["left"] -= 1
        progress["done"] += 1
        draft = queue / f"progress.{os.getpid()}.tmp"
        draft.write_text(json.dumps(progress))
        draft.replace(queue / "progress.json")


def work(queue: Path) -> None:
    own = queue / "processing" / f"{socket.gethostname()}-{os.getpid()}"
    own.mkdir(parents=True, exist_ok=True)
    for waiting in sorted((queue / "inbox").glob("*.json")):
        try:
            job = waiting.rename(own / waiting.name)
        except FileNotFoundError:
            continue
        time.sleep(json.loads(job.read_text())["seconds"])
        finish(queue, job)
    own.rmdir()


def main(queue: Path) -> None:
    (queue / "out").mkdir(exist_ok=True)
    pool = [multiprocessing.Process(target=work, args=(queue,)) for _ in range(2)]
    for process in pool:
        process.start()
    for process in pool:
        process.join()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
