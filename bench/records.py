"""A file of many records, and the guess."""

import json
import subprocess
from pathlib import Path

from readers import compare
from timing import medians, output, show

LAYOUT = """version: 1
name: tasks
queues: [{file: tasks.json, records: "tasks.*", id_field: id, stage_field: status,
          pending: todo, in_progress: running, done: done, failed: failed}]
claims: [{path: tasks.json, records: "tasks.*", where: {status: running}, owner: {pid_field: pid},
          repair: {set: {status: todo}, unset: [pid]}}]
"""


def write_tasks(folder: Path, count: int, orphans: int) -> Path:
    with subprocess.Popen(["true"]) as ended:
        pass
    tasks: list[dict[str, object]] = [
        {"id": n, "title": f"task no. {n}", "status": "done" if n % 4 else "todo", "cost": 0.25} for n in range(count)
    ]
    for task in tasks[:orphans]:
        task |= {"status": "running", "pid": ended.pid}
    folder.mkdir()
    (folder / "tasks.json").write_text(json.dumps({"tasks": tasks}, indent=2))
    return folder / "tasks.json"


def records() -> None:
    Path("tasks.yaml").write_text(LAYOUT)
    file = write_tasks(Path("sound"), 100_000, 0)
    own, reading = medians("health sound --layout tasks.yaml", f"jq length {file}", runs=20)
    compare("100,000 records, against `jq length`", own, reading, "jq", 0.5)

    file = write_tasks(Path("crashed"), 100_000, 10_000)
    file.rename("crashed.json")
    (own,) = medians("health crashed --layout tasks.yaml --fix --yes", prepare=f"cp crashed.json {file}", runs=3)
    journal = json.loads(output("health", "undo", "crashed", "--layout", "tasks.yaml", "--list", "--json"))
    rewrites = sum(change["change"] == "state" for change in journal["entries"][-1]["changes"])
    assert "running" not in file.read_text()
    show("Requeuing 10,000 of them", f"{rewrites} rewrite ({own:.0f} ms)", "1", rewrites == 1)

    guesses = medians(*(f"sh -c 'health {folder}; test $? -ge 4'" for folder in ("./sound", "/usr/lib")))
    figures = f"{guesses[0]:.0f} ms; {guesses[1]:.0f} ms"
    show("A guess: of those 100,000 records; of `/usr/lib`", figures, "1 s", max(guesses) < 1000)
