// The `profile` option: samples the driver's thread and every worker, saves one profile, and logs where the CPU time went.
import { once } from "node:events";
import { accessSync, constants, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { startCpuProfile } from "node:v8";
import type { Worker } from "node:worker_threads";
import type { JobBundle } from "../../bundler/bundle-job.ts";
import { withDiskErrors } from "../../storage/local/disk.ts";
import { escapeControlCharacters, formatExcerpt, formatPath, formatPercent } from "../../util/formatting.ts";
import { sumBy } from "../../util/numbers.ts";
import type { ProfileCategory, ProfiledFunction, ProfileSummary } from "../job-result.ts";
import { attributeCpuTime } from "./attribution.ts";
import { mergeProfiles, type ThreadProfile } from "./cpu-profile.ts";
import { createFrameMapper } from "./source-frames.ts";

const MAX_LISTED_FUNCTIONS = 10;
const MIN_LISTED_FRACTION = 0.005;
const MAX_NAME_LENGTH = 60;
const CATEGORY_LABELS: Readonly<Record<ProfileCategory, string>> = {
  reading: "reading",
  userCode: "user code",
  operators: "built-in operators",
  shuffle: "shuffle",
  writing: "writing",
  garbageCollection: "garbage collection",
  other: "start-up and scheduling",
  backgroundThreads: "background threads",
};

/** It starts when it is created. Disposing of it discards a profile that has not been saved. */
export class Profiler implements Disposable {
  private readonly path: string;
  private readonly processStart = process.cpuUsage();
  private readonly threadStart = process.threadCpuUsage();
  private readonly handle: ReturnType<typeof startCpuProfile>;
  private readonly workerProfiles: ThreadProfile[] = [];

  /** Throws if the directory of `path` is not writable, so that the run fails before its first task. */
  constructor(path: string) {
    withDiskErrors("write the profile", path, undefined, () => accessSync(dirname(path), constants.W_OK));
    this.path = path;
    this.handle = startCpuProfile();
  }

  /** Samples `worker` until the result is called. A worker that has exited by then has no profile. */
  readonly addWorker = (worker: Worker): (() => Promise<void>) => {
    const started = once(worker, "online").then(() => worker.startCpuProfile());
    const exited = new Promise<void>((resolve) => worker.once("exit", () => resolve()));
    const stop = async () => {
      const handle = await started;
      const cpuMicroseconds = sumCpuUsage(await worker.cpuUsage());
      this.workerProfiles.push({ json: await handle.stop(), cpuMicroseconds });
    };
    // A request to a worker that has exited rejects, or never settles.
    const ignoreExit = () => {};
    started.catch(ignoreExit);
    let stopped: Promise<void> | undefined;
    return () => (stopped ??= Promise.race([stop().catch(ignoreExit), exited]));
  };

  /** Call it after the workers have been terminated. The output is committed, so a disk error is only logged. */
  save(bundle: JobBundle, onLog: (text: string) => void): ProfileSummary {
    const processSeconds = sumCpuUsage(process.cpuUsage(this.processStart)) / 1e6;
    const cpuMicroseconds = sumCpuUsage(process.threadCpuUsage(this.threadStart));
    const driverProfile = { json: this.handle.stop(), cpuMicroseconds };
    const profile = mergeProfiles([driverProfile, ...this.workerProfiles], createFrameMapper(bundle));
    const summary = { path: this.path, ...attributeCpuTime(profile, processSeconds) };
    let outcome = `Saved ${formatPath(this.path)}, which Chrome DevTools opens.`;
    try {
      writeFileSync(this.path, JSON.stringify(profile));
    } catch (error) {
      outcome = `Cannot write the profile: ${(error as Error).message}.`;
    }
    onLog(`${formatProfile(summary)}\n${escapeControlCharacters(outcome)}\n\n`);
    return summary;
  }

  [Symbol.dispose](): void {
    this.handle[Symbol.dispose]();
  }
}

function sumCpuUsage({ user, system }: NodeJS.CpuUsage): number {
  return user + system;
}

function formatProfile({ seconds, functions }: ProfileSummary): string {
  const totalSeconds = sumBy(Object.values(seconds), Number);
  const formatRow = (time: number, label: string) =>
    `${time.toFixed(2).padStart(8)} s ${formatPercent(time / totalSeconds).padStart(6)}  ${label}`;
  const functionRows = functions
    .filter((each) => each.seconds >= MIN_LISTED_FRACTION * totalSeconds)
    .slice(0, MAX_LISTED_FUNCTIONS)
    .map((each) => formatRow(each.seconds, `  ${describeFunction(each)}`));
  const rows = (Object.entries(CATEGORY_LABELS) as [ProfileCategory, string][])
    .filter(([category]) => category !== "operators" || seconds.operators >= MIN_LISTED_FRACTION * totalSeconds)
    .flatMap(([category, label]) => [
      formatRow(seconds[category], label),
      ...(category === "userCode" ? functionRows : []),
    ]);
  return [`CPU time: ${totalSeconds.toFixed(2)} s`, ...rows].join("\n");
}

function describeFunction({ name, file, line, column }: ProfiledFunction): string {
  const location = file === undefined ? "" : ` (${escapeControlCharacters(formatPath(file))}:${line}:${column})`;
  return formatExcerpt(name, MAX_NAME_LENGTH) + location;
}
