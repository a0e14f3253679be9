// worker.mjs QUEUE: works off QUEUE/jobs, where each job's file says how far it is and who has it.
import fs from "node:fs";
import os from "node:os";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

process.chdir(process.argv[2]);

function save(name, job) {
  const draft = `jobs/${name}.${process.pid}.tmp`;
  fs.writeFileSync(draft, JSON.stringify(job, null, 2));
  fs.renameSync(draft, `jobs/${name}`);
}

// A symlink is made in one step, so this lock always names its holder.
async function lock() {
  for (;;) {
    try {
      return fs.symlinkSync(`${os.hostname()}:${process.pid}`, "claim.lock");
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
      await sleep(10);
    }
  }
}

for (const name of fs.readdirSync("jobs").filter((name) => name.endsWith(".json"))) {
  await lock();
  const job = JSON.parse(fs.readFileSync(`jobs/${name}`, "utf8"));
  const isFree = job.status === "queued";
  if (isFree) save(name, { ...job, status: "running", pid: process.pid, host: os.hostname() });
  fs.unlinkSync("claim.lock");
  if (!isFree) continue;
  await sleep(job.seconds * 1000);
  save(name, { ...job, status: "done" });
}
