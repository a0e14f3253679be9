"""The benchmark. Each part prints its ratios, all from one run on one machine."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from commands import commands, repositories, write_workers
from keeper import keeper
from limits import large_folder, limits
from readers import busy, heal, markers, million, state, verdicts, walks
from records import records
from runs import write_run
from timing import medians, output, peak, show

BASELINE = Path(__file__).resolve().parent / "baseline.sh"


def diagnosis() -> None:
    own = {}
    for topics in (60, 1_000, 10_000, 100_000):
        run = write_run(Path(f"run-{topics}"), topics)
        floor = f"find {run} -path '*/validation/findings/*' -type f -exec cat {{}} +"
        times = medians(f"health {run}", f"{BASELINE} {run}", floor, runs=max(5, 3000 // topics))
        own[topics], script, reading = times
        figures = f"{own[topics]:.1f} ms; bash and jq {script:.0f} ms; floor {reading:.1f} ms"
        speedup, share = script / own[topics], own[topics] / reading
        if topics == 60:
            show("60 topics, against bash and jq", f"{speedup:.1f} times faster ({figures})", "25", speedup >= 25)
        elif topics == 1_000:
            print(f"| 1,000 topics, against the floor | {share:.2f} ({figures}) | | |")
        else:
            show(f"{topics:,} topics, against the floor", f"{share:.2f} ({figures})", "0.7", share <= 0.7)
    growth = own[100_000] / own[10_000]
    show("100,000 topics against 10,000", f"{growth:.1f} times", "12", growth <= 12)
    memory = peak("health", "run-100000")
    show("Peak memory at 100,000 topics", f"{memory:.0f} MiB", "64 MiB", memory <= 64)


def orphans() -> None:
    seconds = {}
    for topics in (2_500, 10_000):
        run = write_run(Path(f"orphans-{topics}"), topics, "in-progress")
        os.sync()
        started = held_since = time.monotonic()
        longest = 0.0
        with subprocess.Popen(["health", run, "--fix", "--yes", "--quiet"]) as doctor:
            while doctor.poll() is None:
                time.sleep(0.001)
                if not (run / "topics/.claim.lock.d").exists():
                    held_since = time.monotonic()
                longest = max(longest, time.monotonic() - held_since)
        assert doctor.returncode == 0 and len(os.listdir(run / "topics/pending")) == topics
        seconds[topics] = time.monotonic() - started
    growth = seconds[10_000] / seconds[2_500]
    show("`--fix`, 10,000 orphans against 2,500", f"{growth:.1f} times ({seconds[10_000]:.1f} s)", "linear", growth < 6)
    show("The longest that it held a lock", f"{longest * 1000:.0f} ms", "1 s", longest <= 1)


def workers() -> None:
    write_workers(1000)
    assert len(json.loads(output("health", "workers", "--json"))["workers"]) >= 1000
    table, as_json, reading = medians("health workers", "health workers --json", "find data -type f -exec cat {} +")
    share = max(table, as_json) / reading
    figures = f"{share:.1f} (table {table:.0f} ms, JSON {as_json:.0f} ms; reading {reading:.0f} ms)"
    show("1,000 workers, against reading their files", figures, "3", share <= 3)


class Slow(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep(1)
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def probes() -> None:
    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        target = {"name": "slow", "type": "http", "endpoint": f"http://127.0.0.1:{server.server_port}/"}
        for count in (1, 16):
            Path(f"{count}.yaml").write_text(json.dumps({"version": "v1", "targets": [target] * count}))
        one, sixteen = medians("health probe 1.yaml", "health probe 16.yaml", runs=2)
        server.shutdown()
    show("16 targets of 1 s, against one", f"{sixteen / one:.2f} ({sixteen:.0f} ms)", "about 1", sixteen / one < 1.2)


def fleet() -> None:
    for number in range(1000):
        write_run(Path(f"fleet/.planning/ultra-analyzer/run-{number}"), 60)
    own, reading = medians("health --all fleet", "find fleet -type f -exec cat {} +", runs=3)
    figures = f"{own / reading:.2f} ({own:.0f} ms; find and cat {reading:.0f} ms)"
    show("`--all`, 1,000 runs of 60 topics", figures, "1", own <= reading)


def serve() -> None:
    for number in range(10):
        write_run(Path(f"served/run-{number}"), 60)
    command = ["health", "serve", "served", "--listen", "127.0.0.1:0", "--interval", "1s"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            url = server.stderr.readline().split()[-1]
            time.sleep(2)
            with subprocess.Popen(["wrk", "-t1", "-c100", "-d30s", f"{url}/metrics"], stdout=subprocess.PIPE) as load:
                sizes = []
                for _ in range(5):
                    time.sleep(5.5)
                    sizes.append(int(output("ps", "-o", "rss=", "-p", server.pid)) / 1024)
                said = load.communicate()[0].decode()
        finally:
            server.terminate()
    errors = re.findall(r"Socket errors.*|Non-2xx.*", said)
    (requests,) = re.findall(r"(\d+) requests in", said)
    figures = f"{int(requests):,} requests, {errors or 'no errors'}; {sizes[0]:.0f} to {sizes[-1]:.0f} MiB"
    show("`serve`, 100 connections for 30 s", figures, "no error, flat", not errors and sizes[-1] < sizes[0] * 1.2)


def main() -> None:
    every = [
        verdicts,
        markers,
        walks,
        heal,
        repositories,
        commands,
        keeper,
        state,
        records,
        million,
        busy,
        diagnosis,
        orphans,
        workers,
        probes,
        fleet,
        serve,
        limits,
        large_folder,
    ]
    parts = {part.__name__: part for part in every}
    print("| Measure | Result | Target | |\n|---|---|---|---|")
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            os.environ.update(HOME=scratch, HEALTH_DATA_DIR=f"{scratch}/data", CLAUDE_PLUGIN_ROOT="", HEALTH_CONFIG="")
            parts[name]()


if __name__ == "__main__":
    main()
