// Runs the `hadoop` command's Pipes client, and parses its log, which is its only report of a job's state.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import type { Application } from "../../scheduler/progress.ts";
import { createUsageError } from "../../util/errors.ts";

const KILL_TIMEOUT_MS = 60_000;

export type ApplicationEvent =
  | ({ readonly kind: "submitted" } & Application)
  /** Fractions from 0 to 1. The first two thirds of `reduce` are Hadoop's shuffle and merge. */
  | { readonly kind: "progress"; readonly map: number; readonly reduce: number }
  | { readonly kind: "attemptFailed"; readonly attemptId: string }
  /** The job may still be running. */
  | { readonly kind: "killFailed"; readonly jobId: string };

/** The state of a job, according to the log lines parsed so far. */
export class ClientLog {
  jobId: string | undefined;
  application: Application | undefined;
  state: string | undefined;
  /** The task whose failure failed the job. */
  failedTaskId: string | undefined;
  /** Hadoop's messages about the most recent failure, without Java stack frames. */
  diagnostics: string[] = [];
  private isInCounters = false;

  parseLine(line: string): ApplicationEvent | undefined {
    const find = (pattern: RegExp) => pattern.exec(line)?.slice(1) ?? [];

    this.jobId ??= find(/Submitting tokens for job: (\S+)/)[0];
    const [url] = find(/The url to track the job: (\S+)/);
    if (url && !this.application) {
      this.application = { id: this.jobId!.replace("job", "application"), url };
      return { kind: "submitted", ...this.application };
    }
    const [map, reduce] = find(/ map (\d+)% reduce (\d+)%$/);
    if (map) return { kind: "progress", map: Number(map) / 100, reduce: Number(reduce) / 100 };

    const [attemptId] = find(/Task Id : (attempt_\w+), Status : FAILED/);
    if (attemptId) {
      this.diagnostics = [];
      return { kind: "attemptFailed", attemptId };
    }
    if (/Job job_\w+ completed successfully/.test(line)) this.state = "SUCCEEDED";
    const [state, reason] = find(/Job job_\w+ failed with state (\w+) due to: (.*)/);
    if (state) {
      this.state = state;
      this.failedTaskId = find(/Task failed (task_\w+)/)[0];
      this.diagnostics.push(reason!);
    }
    this.isInCounters ||= / Counters: \d+$/.test(line);
    if (!this.isInCounters && !/^\s*$|^\s+(at |\.\.\. )| (INFO|WARN) /.test(line)) this.diagnostics.push(line);
  }
}

export interface ClientOptions {
  /** The `hadoop` command. */
  readonly hadoop: string;
  readonly signal?: AbortSignal;
  readonly onEvent?: (event: ApplicationEvent) => void;
}

/** Runs the client until it exits or `signal` aborts. Kills the application unless it has reached a final state. */
export async function runClient(args: readonly string[], options: ClientOptions): Promise<ClientLog> {
  const { hadoop, signal, onEvent } = options;
  signal?.throwIfAborted();
  const client = spawn(hadoop, ["org.apache.hadoop.mapred.pipes.Submitter", ...args], {
    env: { ...process.env, HADOOP_ROOT_LOGGER: "INFO,console" },
    stdio: ["ignore", "ignore", "pipe"],
  });
  await once(client, "spawn").catch((error) => {
    throw createUsageError(`Cannot run ${hadoop}: ${error.code}.`, "Put the cluster's hadoop command on the PATH.");
  });
  const exited = once(client, "close");
  const killClient = () => client.kill("SIGKILL");
  signal?.addEventListener("abort", killClient);
  if (signal?.aborted) killClient();

  const log = new ClientLog();
  try {
    for await (const line of createInterface(client.stderr)) {
      const event = log.parseLine(line);
      if (log.jobId?.startsWith("job_local")) {
        throw createUsageError(
          `${hadoop} is configured for local mode, not for YARN.`,
          "Set HADOOP_CONF_DIR to the cluster's configuration.",
        );
      }
      if (event) onEvent?.(event);
    }
  } finally {
    signal?.removeEventListener("abort", killClient);
    killClient();
    await exited;
    // The client logs `jobId` before it submits the job, so every submitted application is known here.
    if (log.jobId && !log.state && !log.jobId.startsWith("job_local")) await killJob(log, options);
  }
  signal?.throwIfAborted();
  return log;
}

async function killJob({ jobId, application }: ClientLog, { hadoop, onEvent }: ClientOptions): Promise<void> {
  const args = ["org.apache.hadoop.mapred.JobClient", "-kill", jobId!];
  try {
    await promisify(execFile)(hadoop, args, { timeout: KILL_TIMEOUT_MS });
  } catch {
    // Without a tracking URL the job was probably never accepted, so the failure is expected.
    if (application) onEvent?.({ kind: "killFailed", jobId: jobId! });
  }
}
