"""Each kind of file with its stated limit, its most costly shapes, and the commands that read it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

KIB, MIB = 1 << 10, 1 << 20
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
IN_YAML = {"layout.yaml": LAYOUT + "state: {file: state.yaml, format: yaml}"}
WITH_LAYOUT = ["run --json --layout run/layout.yaml"]
WITH_CONFIGURATION = ["run --json --config run/config.yaml"]
CONFIGURATIONS = [
    repeated("- a%\n", "version: 1\nignore:\n"),
    repeated("- disk\n", "version: 1\nskip:\n"),
    repeated("- {id: a%, command: []}\n", "version: 1\nchecks:\n"),
]
CHECK = {"config.yaml": "version: 1\nchecks: [{id: own, command: [sh, -c, cat output]}]"}
FINDING = '"code":"a","severity":"warn","message":"b"'
FINDINGS = [
    repeated(f"{{{FINDING}}},", "[", f"{{{FINDING}}}]"),
    repeated('"%",', f'[{{{FINDING},"paths":[', '"a"]}]'),
    repeated('{"a":1},', f'[{{{FINDING},"x":[', "0]}]"),
]
PROBES = [
    {"name": "a", "endpoint": "URL", "type": "http", "http": {"body_contains": "a" * 200 + "b", "max_body_bytes": MIB}},
    {"name": "b", "endpoint": "URL", "type": "mcp"},
    {"name": "c", "endpoint": "URL", "type": "a2a"},
]
TARGETS = {"config.yaml": json.dumps({"version": "v1", "targets": PROBES})}
BEAT = '"pid":4194303,"status":"running"'


def journal_entry(lines: str) -> Shape:
    return repeated(lines, '{"version":1,"occasion":"fix","at":"2026-03-01T12:00:00Z","pid":7}\n')


def move(source: str, target: str, rest: str) -> str:
    places = f'"from":"topics/{source}.md","to":"topics/{target}.md"'
    return f'{{"at":"2026-03-01T12:00:00Z","change":"move",{places},"evidence":{rest}}}\n'


JOURNAL_LINES = [
    move("in-progress/T%", "failed/T003", '"no live process names it; it was 3h old"'),
    move("failed/T003", "pending/T%", '"no live process names it; it was 3h old"'),
    move("in-progress/T003", "failed/T003", '"' + "a" * (15 * MIB) + '"'),
    move("in-progress/T003", "failed/T003", '"' + "a" * (4 * MIB) + '","x":[' + "[[0]]," * 33_000 + "0]"),
    move("in-progress/T003", "failed/T003", "")[:-2] + "\n",
    "no end ",
]


@dataclass
class Kind:
    """`file` and the keys of `beside` are paths from the run."""

    what: str
    file: str
    limit: int
    shapes: list[Shape]
    commands: list[str] = field(default_factory=lambda: ["run --json"])
    beside: dict[str, str] = field(default_factory=dict)


def lock(rule: str) -> dict[str, str]:
    return {"layout.yaml": LAYOUT + f"locks: [{{path: a.lock, advice: remove it, {rule}}}]"}


KINDS = [
    Kind("The state file", "state.json", 16 * MIB, documents(STATE, "counters")),
    Kind(
        "A checkpoint",
        "checkpoints/z.json",
        16 * MIB,
        documents(STATE, "counters"),
        ["run --json", "restore run --yes --checkpoint run/checkpoints/z.json"],
        {"state.json": "{"},
    ),
    Kind("The manifest", "state/manifest.json", 16 * MIB, documents('"topic_count":2', "topic_count")),
    Kind("A verdict", "validation/findings/T002.json", 4 * MIB, documents('"verdict":"PASS"', "verdict")),
    Kind("The connector", "connector.md", 4 * MIB, [repeated(unit) for unit in MARKDOWN]),
    Kind("The log", "run.log", 288 * MIB, [repeated(line) for line in LINES]),
    Kind(
        "A journal entry",
        ".health/journal/000001/changes.jsonl",
        256 * MIB,
        [journal_entry(line) for line in JOURNAL_LINES],
        ["undo run --list", "undo run --list --json", "log run", "undo run --yes"],
    ),
    Kind("A worker's record", ".health/workers/w.json", MIB, documents('"version":1', "id")),
    Kind("A heartbeat file", "../.squad/ralph-heartbeat-a.json", MIB, documents(BEAT, "round"), ["workers --json"]),
    Kind(
        "A layout",
        "layout.yaml",
        MIB,
        [repeated(unit, LAYOUT + "locks:\n") for unit in ("- path: a%\n", "- []\n")],
        WITH_LAYOUT,
    ),
    Kind("A configuration", "config.yaml", MIB, CONFIGURATIONS, WITH_CONFIGURATION),
    Kind(
        "A state file in YAML",
        "state.yaml",
        16 * MIB,
        [repeated(unit) for unit in ("a%: 1\n", "- {a: 1}\n", "# a\n")],
        WITH_LAYOUT,
        IN_YAML,
    ),
    Kind(
        "A state file of `NAME=VALUE` lines",
        "state.env",
        16 * MIB,
        [repeated(unit) for unit in ("a%=1\n", "a%=" + "b" * 2000 + "\n")],
        WITH_LAYOUT,
        {"layout.yaml": LAYOUT + "state: {file: state.env, format: key-value, counters: .}"},
    ),
    Kind(
        "A list of ids",
        "ids.txt",
        32 * MIB,
        [repeated(unit) for unit in ("a\n", "a" * 28 + "%\n")],
        WITH_LAYOUT,
        {"layout.yaml": LAYOUT + 'queues: [{pending: ids.txt, done: "out/{id}"}]'},
    ),
    Kind(
        "An entry's content",
        "a.lock",
        4 * MIB,
        documents('"pid":4194303', "pid"),
        WITH_LAYOUT,
        lock("unless_content: '(a|0)+b$', where: {pid: 4194303}, owner: {pid_field: pid}"),
    ),
    Kind(
        "A pid file",
        "a.lock",
        4 * KIB,
        [repeated(unit) for unit in ("9", "1\n", " ")],
        WITH_LAYOUT,
        lock("owner: {pid_file: a.lock}"),
    ),
    Kind("A check's output", "output", 4 * MIB, FINDINGS + documents('"findings":[]', "x"), WITH_CONFIGURATION, CHECK),
    Kind(
        "An HTTP, MCP or A2A answer",
        "answer",
        MIB,
        [repeated("a"), *documents('"jsonrpc":"2.0","id":1', "result")],
        WITH_CONFIGURATION,
        TARGETS,
    ),
]
