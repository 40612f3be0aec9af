import * as v from "valibot";
import type { JobResult } from "../driver/job-result.ts";
import { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { readFileBytes } from "../storage/file-utils.ts";
import { JOB_FILE } from "../storage/output-layout.ts";
import { normalizePath } from "../storage/paths.ts";
import { createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";

const VERSION: JobResult["version"] = 1;

const text = v.string();
const nonNegative = v.pipe(v.number(), v.finite(), v.minValue(0));
const stageNumbers = v.optional(v.array(v.pipe(v.number(), v.integer(), v.minValue(1))), []);

const PartitionSchema = v.object({
  file: text,
  records: nonNegative,
  keys: nonNegative,
  bytes: nonNegative,
  heaviestKeys: v.array(v.object({ key: text, records: nonNegative })),
});

const TaskSchema = v.object({
  kind: text,
  label: text,
  worker: nonNegative,
  start: nonNegative,
  end: nonNegative,
  fed: v.optional(v.array(nonNegative)),
});

/** The fields of `_job.json` that the report reads. They are validated, because the file may have been edited. */
const StageSchema = v.object({
  job: text,
  name: v.optional(text),
  inputStages: stageNumbers,
  broadcastStages: stageNumbers,
  startedAt: v.pipe(text, v.isoTimestamp()),
  seconds: nonNegative,
  workers: nonNegative,
  partitioner: v.object({ name: text, called: v.boolean() }),
  input: v.object({ files: nonNegative, bytes: nonNegative }),
  shuffle: v.object({ bytes: nonNegative, spilledBytes: nonNegative }),
  files: v.array(v.object({ bytes: nonNegative })),
  partitions: v.array(PartitionSchema),
  tasks: v.array(TaskSchema),
  // v.record would drop a counter named "constructor".
  counters: v.custom<Record<string, number>>(
    (counters) => typeof counters === "object" && counters !== null && Object.values(counters).every(Number.isFinite),
  ),
  findings: v.array(v.object({ severity: text, title: text, evidence: text, remedy: text })),
  notes: v.array(text),
  keysOmitted: v.optional(v.boolean()),
});

const JobSchema = v.object({ ...StageSchema.entries, stages: v.optional(v.array(StageSchema), []) });

export type SavedStage = v.InferOutput<typeof StageSchema>;
export type SavedJob = v.InferOutput<typeof JobSchema>;
export type SavedPartition = v.InferOutput<typeof PartitionSchema>;

export function toSavedJob(job: JobResult | SavedJob): SavedJob {
  return v.parse(JobSchema, job);
}

/** Reads and validates a job's metrics. `outputPath` is its output directory, or the `_job.json` in it. */
export async function readSavedJob(outputPath: string): Promise<SavedJob> {
  const normalizedPath = normalizePath(outputPath);
  const path = normalizedPath.endsWith(JOB_FILE) ? normalizedPath : `${normalizedPath.replace(/\/$/, "")}/${JOB_FILE}`;
  const createCorruptionError = (reason: string) =>
    createUsageError(`${path} is corrupt: ${reason}.`, "Run the job again to replace it.");
  const content = await readJobFile(path, normalizedPath);
  let json: { version?: unknown } | null;
  try {
    json = JSON.parse(content);
  } catch (error) {
    throw createCorruptionError((error as Error).message);
  }
  if (typeof json?.version !== "number") throw createCorruptionError("it has no version");
  if (json.version !== VERSION) {
    throw createUsageError(
      `${path} has version ${formatValue(json.version)}, and this mapshard reads version ${VERSION}.`,
      "Create the report with the mapshard release that ran the job.",
    );
  }
  const { success, output, issues } = v.safeParse(JobSchema, json, { abortEarly: true });
  if (success) return output;
  const [{ input }] = issues;
  throw createCorruptionError(
    `${v.getDotPath(issues[0])} ${input === undefined ? "is missing" : `cannot be ${formatValue(input)}`}`,
  );
}

async function readJobFile(path: string, outputPath: string): Promise<string> {
  const fileSystem = await new FileSystemRegistry().get(path);
  const isOtherFile = outputPath !== path && (await fileSystem.stat(outputPath))?.kind === "file";
  const status = isOtherFile ? undefined : await fileSystem.stat(path);
  if (status?.kind !== "file")
    throw createUsageError(`${path} does not exist.`, "Pass the output directory of a mapshard job.");
  return new TextDecoder().decode(await readFileBytes(fileSystem, status.path));
}
