"""Times commands, and prints a row of the table."""

import json
import os
import subprocess
from pathlib import Path


def output(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def medians(*commands: str, runs: int = 10) -> list[float]:
    """In milliseconds, with a warm cache. A command that fails ends the benchmark."""
    os.sync()
    output("hyperfine", "--shell=none", "--warmup=2", f"--runs={runs}", "--export-json=times.json", *commands)
    return [result["median"] * 1000 for result in json.loads(Path("times.json").read_text())["results"]]


def show(what: str, figures: str, target: str, is_met: bool) -> None:
    print(f"| {what} | {figures} | {target} | {'met' if is_met else 'MISSED'} |", flush=True)
