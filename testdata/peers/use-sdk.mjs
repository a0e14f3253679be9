// Uses the installed SDK on the wrecked run `demo`.
import assert from "node:assert/strict";
import { Health } from "run-health";

const health = new Health();
assert.equal((await health.diagnose("demo")).exit_code, 12);
assert.equal((await health.fix("demo", { flags: ["--skip", "disk"] })).status, "healthy");
await health.register("-w", { run: "demo" });
await health.heartbeat("-w", { progress: 0, phase: "--first" });
assert.deepEqual((await health.workers({ run: "demo" })).map(({ progress, phase }) => [progress, phase]), [[0, "--first"]]);
await health.finish("-w", { failed: true });
assert.equal((await health.workers({ run: "demo" }))[0].state, "terminated");
await health.forget("-w");
assert.deepEqual(await health.workers({ run: "demo" }), []);
assert.equal((await health.recover("demo")).run_state, "stalled");
assert.deepEqual((await health.retry("demo", { ids: ["T003"] })).repairs.map(({ outcome }) => outcome), ["applied"]);
assert.deepEqual((await health.probe("targets.yaml")).map(({ status }) => status), ["UNREACHABLE"]);
await health.diagnose("--fix").catch((error) => process.stdout.write(`refused with ${error.exitCode}\n`));
