"""Uses the installed SDK on the wrecked run `demo`."""

from run_health import Health, HealthError

health = Health()
assert health.diagnose("demo")["exit_code"] == 12
assert health.fix("demo", flags=["--skip", "disk"])["status"] == "healthy"
health.register("-w", run="demo")
health.heartbeat("-w", progress=0, phase="--first")
assert [(worker["progress"], worker["phase"]) for worker in health.workers(run="demo")] == [(0, "--first")]
health.finish("-w", failed=True)
assert health.workers(run="demo")[0]["state"] == "terminated"
health.forget("-w")
assert health.workers(run="demo") == []
assert health.recover("demo")["run_state"] == "stalled"
assert [repair["outcome"] for repair in health.retry("demo", ["T003"])["repairs"]] == ["applied"]
assert [result["status"] for result in health.probe("targets.yaml")] == ["UNREACHABLE"]
try:
    health.diagnose("--fix")
except HealthError as error:
    print("refused with", error.exit_code)
