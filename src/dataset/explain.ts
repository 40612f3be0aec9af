// `Dataset.explain`: plans a query, and describes it without running it.

import { resolveRunOptions } from "../driver/options.ts";
import { type JobInput, type JobSpec, listJobs } from "../plan/job-spec.ts";
import { planMemoryBudget } from "../scheduler/memory-budget.ts";
import { STANDARD_STREAM } from "../storage/file-system.ts";
import { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { describeMap, type ReaderProbe } from "../tasks/dry-run/map-description.ts";
import { pluralize } from "../util/formatting.ts";
import { formatSize } from "../util/numbers.ts";
import { rethrowActionError } from "./action-context.ts";
import { type ActionOptions, validateActionOptions } from "./action-options.ts";
import { captureSnapshot } from "./capture/snapshot.ts";
import { MAX_INLINE_INPUT_BYTES, usesOriginalCallbacks } from "./early-driver.ts";
import { type LogicalNode, listNodes } from "./logical-plan.ts";
import { compileQuery } from "./planner/query-planner.ts";
import { causesFallback, isSmallRun } from "./run-query.ts";
import { type ResolvedPlan, resolveSources } from "./sources.ts";

export async function explainPlan(root: LogicalNode, options: ActionOptions = {}): Promise<string> {
  validateActionOptions(options, "explain");
  const text = await describePlan(root, options).catch(rethrowActionError);
  if (options.onLog) options.onLog(text);
  else process.stdout.write(text);
  return text;
}

async function describePlan(root: LogicalNode, options: ActionOptions): Promise<string> {
  using plan = await resolveSources(root, options, true);
  const { job: finalJob, describeStage } = await compileQuery({ root: plan.root });
  const jobs = listJobs(finalJob);
  const describeJob = (job: JobSpec) => `stage ${jobs.indexOf(job) + 1}`;
  const stages = await Array.fromAsync(jobs, async (job, index) => {
    const maps = await Array.fromAsync(job.inputs, (input) =>
      describeMap(job, input, createProbe(input, plan, options)),
    );
    return [`Stage ${index + 1}: ${job.name}`, ...describeStage(job, describeJob, maps)].join("\n  ");
  });
  const notes = plan.unmeasuredLabels.map(
    (label) => `The size of ${label} is unknown until an action reads it, so this plan assumes 0 bytes.`,
  );
  const summary = `${pluralize(jobs.length, "stage")}, ${await describeExecution(plan, options)}.`;
  return `${[[summary, ...notes].join("\n"), ...stages].join("\n\n")}\n`;
}

/** A pipe cannot be probed without consuming it. An empty file stands for the intermediate ones, which do not exist yet. */
function createProbe({ name }: JobInput, { root }: ResolvedPlan, { encoding }: ActionOptions): ReaderProbe | undefined {
  const fileSystems = new FileSystemRegistry();
  const context = { openInput: (path: string) => fileSystems.open(path), config: { encoding } };
  const scan = listNodes(root)
    .filter((node) => node.kind === "scan")
    .find((node) => node.inputName === name);
  if (scan === undefined || scan.isIntermediate)
    return { range: { path: "", spool: Buffer.alloc(0), start: 0, end: 0 }, context };
  const file = scan.files.find(({ kind, size }) => kind === "file" && size > 0);
  return file && { range: { path: file.path, start: 0, end: file.size }, context };
}

async function describeExecution({ root }: ResolvedPlan, options: ActionOptions): Promise<string> {
  if (usesOriginalCallbacks(options)) return "on the calling thread, because a debugger is attached";
  const isSmall = isSmallRun(root, options);
  try {
    const snapshot = await captureSnapshot({ root });
    if (!isSmall) await snapshot.createBundle(options.runner ?? "local");
  } catch (error) {
    if (!causesFallback(error, options)) throw error;
    return `on the calling thread, because the variable "${error.variable}" cannot be sent to workers: ${error.reason}`;
  }
  if (isSmall) return `on the calling thread, because the input is at most ${formatSize(MAX_INLINE_INPUT_BYTES)}`;
  const { cluster, memory, workers } = resolveRunOptions({ ...options, input: [], output: STANDARD_STREAM });
  if (cluster) return `on ${options.runner}`;
  return `on up to ${pluralize(planMemoryBudget(memory, workers).workerCount, "worker")}, within ${formatSize(memory)}`;
}
