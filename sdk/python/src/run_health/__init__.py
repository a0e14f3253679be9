"""Calls the `health` binary. An unhealthy run is a result; only a call that gives none raises."""

from __future__ import annotations

import functools
import importlib.metadata
import json
import os
import subprocess
from collections.abc import Sequence
from typing import Any, Union, cast

from .results import Check, Finding, Keeper, ProbeResult, Repair, RepairResult, Report, Worker

__all__ = [
    "Check",
    "Finding",
    "Health",
    "HealthError",
    "Keeper",
    "ProbeResult",
    "Repair",
    "RepairResult",
    "Report",
    "Worker",
]

StrPath = Union[str, "os.PathLike[str]"]


class HealthError(Exception):
    """The binary gave no result. `exit_code` is None if it could not be started."""

    def __init__(self, message: str, exit_code: int | None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def _flags(**values: StrPath | int | None) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


@functools.cache
def _packaged_binary() -> str | None:
    """The wheel's binary, whose folder need not be on PATH."""
    try:
        files = importlib.metadata.files("run-health") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    paths = (str(file.locate()) for file in files if file.name in ("health", "health.exe"))
    return next((os.path.normpath(path) for path in paths if os.path.isfile(path)), None)


class Health:
    """`binary` defaults to $HEALTH_BIN, the wheel's own, or `health` on PATH. `flags` are passed as they are."""

    def __init__(self, binary: StrPath | None = None, cwd: StrPath | None = None) -> None:
        self._binary = binary or os.environ.get("HEALTH_BIN") or _packaged_binary() or "health"
        self._cwd = cwd

    def diagnose(self, run: StrPath, *, smoke: bool = False, flags: Sequence[str] = ()) -> Report:
        return cast(Report, self._call(["check", "--smoke" if smoke else "--no-smoke", *flags], run))

    def fix(self, run: StrPath, *, smoke: bool = False, flags: Sequence[str] = ()) -> Report:
        """Repairs with no countdown."""
        return self.diagnose(run, smoke=smoke, flags=["--fix", "--yes", *flags])

    def recover(self, run: StrPath, *, workers: int | None = None, flags: Sequence[str] = ()) -> Report:
        """Repairs a crashed run with no countdown and no waiting for ages, and then starts `workers`."""
        return cast(Report, self._call(["recover", "--yes", *_flags(workers=workers), *flags], run))

    def retry(
        self, run: StrPath, ids: Sequence[str] = (), *, reason: str | None = None, flags: Sequence[str] = ()
    ) -> Report:
        """Moves failed items back to pending, with no countdown."""
        named = [ids] if isinstance(ids, str) else ids
        return cast(Report, self._call(["retry", "--yes", *_flags(reason=reason), *flags], run, *named))

    def workers(self, *, run: StrPath | None = None, flags: Sequence[str] = ()) -> list[Worker]:
        return cast("list[Worker]", self._call(["workers", *_flags(run=run), *flags])["workers"])

    def register(self, worker: str, *, run: StrPath | None = None, flags: Sequence[str] = ()) -> None:
        """Registers this process."""
        self._call(["workers", "register", *_flags(id=worker, run=run, pid=os.getpid()), *flags])

    def heartbeat(
        self, worker: str, *, task: str | None = None, phase: str | None = None, progress: int | None = None
    ) -> None:
        self._call(["workers", "heartbeat", *_flags(id=worker, task=task, phase=phase, progress=progress)])

    def finish(self, worker: str, *, failed: bool = False, run: StrPath | None = None) -> None:
        """Records a registered worker's end."""
        self._call(["workers", "finish", *_flags(id=worker, run=run), *(["--failed"] if failed else [])])

    def forget(self, worker: str, *, run: StrPath | None = None) -> None:
        self._call(["workers", "forget", *_flags(id=worker, run=run)])

    def probe(self, file: StrPath) -> list[ProbeResult]:
        """A result for each target at the top of the file."""
        document = self._call(["probe"], file)
        return cast("list[ProbeResult]", document.get("results", [document]))

    def _call(self, words: Sequence[str], *subjects: StrPath) -> Any:
        command = [self._binary, *words, "--json", *(["--", *subjects] if subjects else [])]
        try:
            done = subprocess.run(command, cwd=self._cwd, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        except OSError as error:
            raise HealthError(f"cannot start {self._binary}: {error}", None) from error
        try:
            return json.loads(done.stdout)
        except ValueError:
            raise HealthError(done.stderr.decode(errors="replace").strip(), done.returncode) from None
