"""The JSON that the binary prints. Later releases may add fields."""

from __future__ import annotations

from typing import Any, Literal, TypedDict


class Repair(TypedDict):
    auto: bool
    description: str
    command: str | None


class Finding(TypedDict):
    code: str
    severity: Literal["info", "warn", "critical"]
    message: str
    cause: str | None
    paths: list[str]
    repair: Repair | None


class Check(TypedDict):
    id: str
    title: str
    status: Literal["pass", "warn", "critical", "skipped", "unknown"]
    reason: str | None
    findings: list[Finding]


class RepairResult(TypedDict):
    id: str
    description: str
    outcome: Literal["planned", "applied", "not-needed", "deferred", "failed"]
    reason: str | None


class Keeper(TypedDict):
    state: Literal["running", "paused", "gave-up", "finished", "stopped", "gone"]
    cause: (
        Literal["usage-limit", "overloaded", "login", "credit", "missing-program", "no-results", "disk-full", "unknown"]
        | None
    )
    message: str | None
    since: str
    until: str | None


class Report(TypedDict):
    schema_version: int
    run: str
    path: str
    layout: str
    status: Literal["healthy", "unknown", "degraded", "unhealthy"]
    exit_code: int
    run_state: Literal["failed", "running", "waiting", "finished", "stalled", "unknown"] | None
    keeper: Keeper | None
    next: str | None
    step: str | None
    progress: dict[str, int] | None
    workers: int | None
    summary: dict[str, int]
    checks: list[Check]
    repairs: list[RepairResult]


class Worker(TypedDict):
    id: str
    source: Literal["process", "registered", "squad"]
    run: str | None
    task: str | None
    pid: int | None
    liveness: Literal["alive", "stopped"]
    activity: Literal["working", "idle", "slow", "stuck", "suspended", "dead", "unknown"]
    state: Literal["healthy", "degraded", "stuck", "failing", "terminated"]
    evidence: str
    active_children: int
    last_activity: str | None
    phase: str | None
    progress: int | None


class ProbeResult(TypedDict):
    target: dict[str, str]
    status: Literal["HEALTHY", "DEGRADED", "UNHEALTHY", "UNREACHABLE", "MISCONFIGURED", "UNKNOWN"]
    latency_ms: float | None
    checks: dict[str, dict[str, Any]]
    dependencies: list[ProbeResult]
