"""How soon a keeper replaces a dead worker, and what it costs while all is well."""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from runs import SAMPLE, add_pending, write_run
from timing import show

# Long enough to include a full look at that run.
WATCHED_SECONDS = 210


@contextmanager
def kept(run: Path, workers: int) -> Iterator[int]:
    """Gives the keeper's pid once each worker holds a topic, on which its agent then stays."""
    flags = ["--workers", str(workers), "--yes", "--quiet", "--plugin-root", str(SAMPLE.parent / "pipeline")]
    with subprocess.Popen(["health", "keep", run, *flags], env=os.environ | {"SIM_THINK": "600"}) as process:
        try:
            while len(claims(run)) < workers:
                time.sleep(0.1)
            time.sleep(2)
            yield process.pid
        finally:
            process.terminate()


def claims(run: Path) -> set[int]:
    """The time of each claim. A topic that moves meanwhile is left out."""
    try:
        return {topic.stat().st_ctime_ns for topic in (run / "topics/in-progress").iterdir()}
    except FileNotFoundError:
        return set()


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def keeper() -> None:
    run, delays = add_pending(write_run(Path("small"), 60), 10), []
    with kept(run, 1) as pid:
        for _ in range(5):
            children = subprocess.check_output(["pgrep", "-P", str(pid), "-f", "launch-terminal"])
            killed = time.time_ns()
            os.killpg(int(children), signal.SIGKILL)
            while (claimed := max(claims(run), default=0)) < killed:
                time.sleep(0.01)
            delays.append((claimed - killed) / 1e9)
            time.sleep(2)
    figures = f"{statistics.median(delays):.2f} s; at most {max(delays):.2f} s"
    show("`keep`, from a worker's death to a new claim", figures, "1 s", max(delays) <= 1)

    with kept(add_pending(write_run(Path("large"), 50_000), 10), 4) as pid:
        # Its second look comes one interval after the start, whatever the run's size.
        time.sleep(10)
        before = cpu_seconds(pid)
        time.sleep(WATCHED_SECONDS)
        share = 100 * (cpu_seconds(pid) - before) / WATCHED_SECONDS
    show("`keep` with 4 workers, beside 50,000 done topics", f"{share:.2f}% of a core", "0.5%", share <= 0.5)
