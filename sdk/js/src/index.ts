// Calls the `health` binary. An unhealthy run is a result; only a call that gives none rejects.

import { execFile } from "node:child_process";

import { packagedBinary } from "./binary.js";
import type { ProbeResult, Report, Worker } from "./results.js";

export type * from "./results.js";

/** The binary gave no result. `exitCode` is null if it could not be started, or was killed. */
export class HealthError extends Error {
  constructor(message: string, readonly exitCode: number | null) {
    super(message);
    this.name = "HealthError";
  }
}

/** `flags` are passed as they are. */
export interface RunOptions {
  smoke?: boolean;
  flags?: string[];
}

export interface RetryOptions {
  ids?: string[];
  reason?: string;
  flags?: string[];
}

export interface WorkerOptions {
  run?: string;
  flags?: string[];
}

function named(values: Record<string, string | number | undefined>): string[] {
  return Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}=${value}`]));
}

export class Health {
  /** `binary` defaults to $HEALTH_BIN, the package's own, or `health` on PATH. */
  constructor(private readonly options: { binary?: string; cwd?: string } = {}) {}

  diagnose(run: string, { smoke = false, flags = [] }: RunOptions = {}): Promise<Report> {
    return this.call(["check", smoke ? "--smoke" : "--no-smoke", ...flags], run);
  }

  /** Repairs with no countdown. */
  fix(run: string, { smoke, flags = [] }: RunOptions = {}): Promise<Report> {
    return this.diagnose(run, { smoke, flags: ["--fix", "--yes", ...flags] });
  }

  /** Repairs a crashed run with no countdown and no waiting for ages, and then starts `workers`. */
  recover(run: string, { workers, flags = [] }: { workers?: number; flags?: string[] } = {}): Promise<Report> {
    return this.call(["recover", "--yes", ...named({ workers }), ...flags], run);
  }

  /** Moves failed items back to pending, with no countdown. */
  retry(run: string, { ids = [], reason, flags = [] }: RetryOptions = {}): Promise<Report> {
    return this.call(["retry", "--yes", ...named({ reason }), ...flags], run, ...ids);
  }

  async workers({ run, flags = [] }: WorkerOptions = {}): Promise<Worker[]> {
    return (await this.call<{ workers: Worker[] }>(["workers", ...named({ run }), ...flags])).workers;
  }

  /** Registers this process. */
  async register(id: string, { run, flags = [] }: WorkerOptions = {}): Promise<void> {
    await this.call(["workers", "register", ...named({ id, run, pid: process.pid }), ...flags]);
  }

  async heartbeat(id: string, news: { task?: string; phase?: string; progress?: number } = {}): Promise<void> {
    await this.call(["workers", "heartbeat", ...named({ id, ...news })]);
  }

  /** Records a registered worker's end. */
  async finish(id: string, { failed = false, run }: { failed?: boolean; run?: string } = {}): Promise<void> {
    await this.call(["workers", "finish", ...named({ id, run }), ...(failed ? ["--failed"] : [])]);
  }

  async forget(id: string, { run }: { run?: string } = {}): Promise<void> {
    await this.call(["workers", "forget", ...named({ id, run })]);
  }

  /** A result for each target at the top of the file. */
  async probe(file: string): Promise<ProbeResult[]> {
    const document = await this.call<ProbeResult | { results: ProbeResult[] }>(["probe"], file);
    return "results" in document ? document.results : [document];
  }

  private call<Result>(words: string[], ...subjects: string[]): Promise<Result> {
    const binary = this.options.binary || process.env.HEALTH_BIN || packagedBinary() || "health";
    const all = [...words, "--json", ...(subjects.length > 0 ? ["--", ...subjects] : [])];
    return new Promise((resolve, reject) => {
      execFile(binary, all, { cwd: this.options.cwd, maxBuffer: Infinity }, (error, stdout, stderr) => {
        try {
          resolve(JSON.parse(stdout) as Result);
        } catch {
          const exitCode = typeof error?.code === "number" ? error.code : null;
          reject(new HealthError(stderr.trim() || error?.message || "no result", exitCode));
        }
      }).stdin?.end();
    });
  }
}
