// The JSON that the binary prints. Later releases may add fields.

export interface Finding {
  code: string;
  severity: "info" | "warn" | "critical";
  message: string;
  cause: string | null;
  paths: string[];
  repair: { auto: boolean; description: string; command: string | null } | null;
}

export interface Check {
  id: string;
  title: string;
  status: "pass" | "warn" | "critical" | "skipped" | "unknown";
  reason: string | null;
  findings: Finding[];
}

export interface RepairResult {
  id: string;
  description: string;
  outcome: "planned" | "applied" | "not-needed" | "deferred" | "failed";
  reason: string | null;
}

export interface Keeper {
  state: "running" | "paused" | "gave-up" | "finished" | "stopped" | "gone";
  cause: "usage-limit" | "overloaded" | "login" | "credit" | "missing-program" | "no-results" | "disk-full" | "unknown" | null;
  message: string | null;
  since: string;
  until: string | null;
}

export interface Report {
  schema_version: number;
  run: string;
  path: string;
  layout: string;
  status: "healthy" | "unknown" | "degraded" | "unhealthy";
  exit_code: number;
  run_state: "failed" | "running" | "waiting" | "finished" | "stalled" | "unknown" | null;
  keeper: Keeper | null;
  next: string | null;
  step: string | null;
  progress: Record<"total" | "pending" | "in_progress" | "done" | "failed", number> | null;
  workers: number | null;
  summary: Record<"checked" | "passed" | "warn" | "critical" | "skipped" | "unknown", number>;
  checks: Check[];
  repairs: RepairResult[];
}

export interface Worker {
  id: string;
  source: "process" | "registered" | "squad";
  run: string | null;
  task: string | null;
  pid: number | null;
  liveness: "alive" | "stopped";
  activity: "working" | "idle" | "slow" | "stuck" | "suspended" | "dead" | "unknown";
  state: "healthy" | "degraded" | "stuck" | "failing" | "terminated";
  evidence: string;
  active_children: number;
  last_activity: string | null;
  phase: string | null;
  progress: number | null;
}

export type ProbeState = "HEALTHY" | "DEGRADED" | "UNHEALTHY" | "UNREACHABLE" | "MISCONFIGURED" | "UNKNOWN";

export interface ProbeResult {
  target: { id?: string; name: string; type: string };
  status: ProbeState;
  latency_ms: number | null;
  checks: Record<string, { status: ProbeState; code?: string; message?: string }>;
  dependencies: ProbeResult[];
}
