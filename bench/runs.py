"""Writes runs for the benchmark."""

import json
import os
import shutil
from pathlib import Path

SAMPLE = Path(__file__).resolve().parent.parent / "testdata/healthy"
FINDING = "A sentence of a finding, with a figure of 12.5% and the query that gave it.\n" * 40
CHECKS = {
    name: {"passed": True, "note": "The number in the finding matches the result of the query that it cites."}
    for name in ("grounding", "schema", "forbidden_fields", "citations", "arithmetic", "scope")
}


def write_run(run: Path, topics: int, stage: str = "done", has_texts: bool = True) -> Path:
    """Done topics each get a finding of 3 kB and a verdict of 0.9 kB. Others are hours old.

    Without `has_texts`, topics and findings are empty files. The doctor reads neither.
    """
    shutil.copytree(SAMPLE, run, ignore=shutil.ignore_patterns("T0*"))
    (run / "topics/in-progress").mkdir()
    for number in range(1, topics + 1):
        name = f"T{number:03}"
        topic = run / f"topics/{stage}/{name}__p1__a-question-about-the-data.md"
        topic.write_text(f"# {name}\n" if has_texts else "")
        if stage == "done":
            (run / f"findings/{name}.md").write_text(FINDING if has_texts else "")
            verdict = {"topic_id": name, "verdict": "PASS", "checks": CHECKS, "reasons_on_fail": []}
            (run / f"validation/findings/{name}.json").write_text(json.dumps(verdict, indent=2))
        else:
            os.utime(topic, (0, 0))
    state = json.loads((run / "state.json").read_text())
    state["counters"] = dict.fromkeys(state["counters"], 0) | {
        "topics_total": topics,
        f"topics_{stage.replace('-', '_')}": topics,
        "findings_passed": topics if stage == "done" else 0,
    }
    (run / "state.json").write_text(json.dumps(state, indent=2))
    (run / "state/manifest.json").write_text(json.dumps({"topic_count": topics}))
    return run


def add_pending(run: Path, topics: int) -> Path:
    state = json.loads((run / "state.json").read_text())
    first = state["counters"]["topics_total"] + 1
    for number in range(first, first + topics):
        (run / f"topics/pending/T{number:03}__p1__a-question-about-the-data.md").touch()
    state["counters"] |= {"topics_total": first + topics - 1, "topics_pending": topics}
    (run / "state.json").write_text(json.dumps(state, indent=2))
    (run / "state/manifest.json").write_text(json.dumps({"topic_count": first + topics - 1}))
    return run
