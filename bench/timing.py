"""Times commands, and prints a row of the table."""

import json
import os
import subprocess
import sys
from pathlib import Path


def output(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), check=False, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} exited {done.returncode}:\n{done.stdout[-2000:]}{done.stderr}")
    return done.stdout


def medians(*commands: str, runs: int = 10, prepare: str = "true") -> list[float]:
    """In milliseconds, with a warm cache. A command that fails ends the benchmark."""
    os.sync()
    flags = ["--shell=none", "--warmup=2", f"--runs={runs}", f"--prepare={prepare}", "--export-json=times.json"]
    output("hyperfine", *flags, *commands)
    return [result["median"] * 1000 for result in json.loads(Path("times.json").read_text())["results"]]


def peak(*command: object) -> float:
    """Resident memory, in MiB."""
    output("time", "--format=%M", "--output=peak", *command)
    return int(Path("peak").read_text()) / 1024


def show(what: str, figures: str, target: str, is_met: bool) -> None:
    print(f"| {what} | {figures} | {target} | {'met' if is_met else 'MISSED'} |", flush=True)
