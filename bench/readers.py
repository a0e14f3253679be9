"""The doctor beside the fastest tools that only read the same files, and on the largest runs."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from runs import add_pending, write_run
from timing import medians, output, peak, show

PIPELINE = Path(__file__).resolve().parent.parent / "testdata/pipeline/bin"


def compare(what: str, own: float, other: float, tool: str, target: float) -> None:
    show(what, f"{own / other:.2f} ({own:.0f} ms; {tool} {other:.0f} ms)", f"{target:g}", own / other <= target)


def verdicts() -> None:
    run = write_run(Path("run"), 50_000)
    own, reading = medians(f"health {run}", f"rg -uuc PASS {run}/validation/findings", runs=20)
    compare("50,000 done topics, against `rg -uuc PASS` over their verdicts", own, reading, "rg", 1)


def markers() -> None:
    for folder in ("run/in", "run/out"):
        Path(folder).mkdir(parents=True)
    for number in range(100_000):
        Path(f"run/in/item-{number}.csv").touch()
        if number % 2:
            Path(f"run/out/item-{number}.txt").touch()
    Path("layout.yaml").write_text(
        "version: 1\nname: markers\nworkers: [{name: w, script: ./w.sh}]\n"
        'queues: [{pending: "in/{id}.csv", in_progress: "in/{id}.lock", done: "out/{id}.txt", stays: pending}]\n'
        "locks: [{path: in/*.lock, owner: {workers: w}, repair: remove}]\n"
    )
    assert json.loads(output("health", "run", "--layout", "layout.yaml", "--json"))["progress"]["done"] == 50_000
    own, walk = medians("health run --layout layout.yaml", "find run", runs=20)
    compare("100,000 items that never move, half of them done, against `find`", own, walk, "find", 1)


def walks() -> None:
    for number in range(30_000):
        folder = Path(f"tree/project-{number // 1000}/package-{number // 30 % 34}/module-{number}")
        folder.mkdir(parents=True)
        for name in ("main.py", "README.md", "data.json"):
            (folder / name).touch()
    write_run(Path("tree/project-0/.planning/ultra-analyzer/run"), 60)
    commands = ["sweep tree", "tree --layout lockfiles", "--all tree"]
    *own, walk = medians(*(f"health {command}" for command in commands), "fdfind -u -e lock . tree", runs=20)
    for what, taken in zip(("sweep", "--layout lockfiles", "--all"), own, strict=True):
        compare(f"`{what}` over 30,000 folders, against `fd -u`", taken, walk, "fd", 1)


def heal() -> None:
    Path("prepare.sh").write_text(
        "rm -rf locks; mkdir locks; cd locks; seq -f %g.lock 2000 | xargs mkdir; touch -d '1 day ago' ./*; sync -f ."
    )
    removal = "sh -c 'find locks -name \"*.lock\" -delete && sync -f locks'"
    floor, own = medians(removal, "health heal locks --layout lockfiles", prepare="sh prepare.sh")
    (entry,) = json.loads(output("health", "undo", "locks", "--layout", "lockfiles", "--list", "--json"))["entries"]
    assert len(entry["changes"]) == 2001 and not list(Path("locks").glob("*.lock"))
    compare("`heal` of 2,000 stale locks, against `find -delete` and `sync -f`", own, floor, "find and sync", 5)


def state() -> None:
    file = write_run(Path("run"), 60) / "state.json"
    history = [
        {"at": "2026-03-01T10:00:00Z", "topic": f"T{n}", "note": "a few words", "cost": 0.25} for n in range(10**5)
    ]
    file.write_text(json.dumps(json.loads(file.read_text()) | {"history": history}, indent=2))
    own, reading = medians("health run", f"jq .counters {file}")
    compare(f"A state file of {file.stat().st_size / 1e6:.0f} MB, against `jq .counters`", own, reading, "jq", 0.25)
    own, reading = peak("health", "run"), peak("jq", ".counters", file)
    show("Its peak memory", f"{own:.0f} MiB; jq {reading:.0f} MiB", "less", own < reading)


def million() -> None:
    # In memory, since a machine need not keep three million files in its cache. They may take most inodes there.
    Path("config.yaml").write_text("version: 1\nthresholds: {least_disk_percent: 0}\n")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        run, times = Path(folder) / "run", []
        for topics in (100_000, 1_000_000):
            shutil.rmtree(run, ignore_errors=True)
            times += medians(f"health {write_run(run, topics, has_texts=False)} --config config.yaml", runs=5)
        memory = peak("health", run, "--config", "config.yaml")
    small, large = times
    figures = f"{large / small:.1f} times ({large:.0f} ms; {small:.0f} ms)"
    show("1,000,000 topics against 100,000", figures, "12", large / small <= 12)
    show("Peak memory at 1,000,000 topics", f"{memory:.0f} MiB", "256 MiB", memory <= 256)


def busy() -> None:
    run = add_pending(write_run(Path("run"), 100_000), 3000).resolve()
    worker = ["bash", str(PIPELINE / "launch-terminal.sh"), str(run)]
    commands = [worker] * 8 + [["sh", "-c", "while :; do :; done"]] * (os.cpu_count() or 1)
    started = [subprocess.Popen(each, env=os.environ | {"SIM_THINK": "0"}, start_new_session=True) for each in commands]
    try:
        time.sleep(2)
        looks = [subprocess.run(["health", run, "--json"], capture_output=True, check=False) for _ in range(60)]
    finally:
        for process in started:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    reports = [json.loads(look.stdout) for look in looks]
    assert 100_000 < reports[0]["progress"]["done"] < reports[-1]["progress"]["done"] < 102_900
    statuses = [report["status"] for report in reports]
    unknown, alarms = statuses.count("unknown"), len(statuses) - statuses.count("unknown") - statuses.count("healthy")
    figures = f"{unknown} of {len(looks)}, and {alarms} false alarms"
    show(
        "`unknown` on a saturated run of 100,000, under load", figures, "5%", unknown <= len(looks) / 20 and not alarms
    )
