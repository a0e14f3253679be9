#!/usr/bin/env node
// The command `health` of the npm package: runs the binary, and passes on signals and its exit code.

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { isatty } from "node:tty";

import { PLATFORM_PACKAGE, packagedBinary } from "./binary.js";

/** The exit code of `health` when it gives no report. */
const NO_REPORT = 6;

function fail(message: string): never {
  process.stderr.write(`[health] ${message}\n`);
  process.exit(NO_REPORT);
}

const binary = packagedBinary() ?? fail(`the npm package ${PLATFORM_PACKAGE}, which holds the binary, is not installed`);
const child = spawn(binary, process.argv.slice(2), { stdio: "inherit" });
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  // A terminal sends Ctrl-C to the binary too.
  process.on(signal, () => (signal === "SIGINT" && isatty(0)) || child.kill(signal));
}
child.on("error", (error) => fail(`cannot start ${binary}: ${error.message}`));
child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
