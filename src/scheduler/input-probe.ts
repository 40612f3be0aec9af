// Finds the inputs that cannot be split as they are stored, and decodes them where a stage needs random access.
import { findCodecByPath } from "../io/compression/codecs.ts";
import { DecodedFile } from "../io/decoded-file.ts";
import type { InputCache } from "../io/input-cache.ts";
import type { InputFile, InputFiles } from "../plan/split.ts";
import type { PlannedStage } from "../plan/stage-plan.ts";
import { MIN_DEFAULT_SPLIT_BYTES } from "../planner/splits.ts";
import { forEachConcurrently } from "../util/async.ts";
import { createUsageError } from "../util/errors.ts";
import { formatSize, sumBy } from "../util/numbers.ts";
import { getMaxDecoderCount } from "./memory-budget.ts";
import type { StageListener } from "./progress.ts";

/** A probe is bound by latency, above all on HDFS. */
const PROBE_CONCURRENCY = 16;
/** Decoding is bound by CPU. */
const DECODE_CONCURRENCY = 4;

/** True if the file's name, or `encoding`, implies enough decoding to reserve memory for it. */
export function requiresDecoding({ path, kind, size }: InputFile, encoding: string | undefined): boolean {
  const isEncoded = encoding !== undefined || findCodecByPath(path) !== undefined;
  return kind === "pipe" || (size > MIN_DEFAULT_SPLIT_BYTES && isEncoded);
}

/** Sets `isNonSplittable` where it applies, and starts to read each pipe into `inputCache`. */
export function probeInputs(
  { plan, job }: PlannedStage,
  inputs: InputFiles,
  inputCache: InputCache,
  listener: StageListener,
  splitSize?: number,
): Promise<InputFiles> {
  return mapFiles(inputs, PROBE_CONCURRENCY, async (file, inputIndex) => {
    const { isBinary, readsEntireFile } = job.inputs[inputIndex]!.format;
    if (file.kind === "pipe") {
      // Such a pipe must be split exactly as a file would be, which needs its size.
      if (isBinary || plan.outputDependsOnSplits || !plan.shuffle)
        return materializeFile(file, inputCache, listener, isBinary);
      inputCache.materialize(file);
      return { ...file, isNonSplittable: true };
    }
    if (isBinary || readsEntireFile?.(file.path)) return file;
    return (await isNonSplittable(file, inputCache, splitSize)) ? { ...file, isNonSplittable: true } : file;
  });
}

/** A file of at most `splitSize` bytes is one split anyway, so it is not opened: its task detects the encoding. */
export async function isNonSplittable(
  { path, size }: InputFile,
  inputCache: InputCache,
  splitSize = MIN_DEFAULT_SPLIT_BYTES,
): Promise<boolean> {
  if (findCodecByPath(path) !== undefined) return true;
  if (size <= splitSize) return false;
  const file = await inputCache.open(path);
  await file.close();
  return file instanceof DecodedFile;
}

/** Replaces each non-splittable file by a decoded copy, so that a sample can cover all of it. */
export function materializeInputs(
  inputs: InputFiles,
  inputCache: InputCache,
  listener: StageListener,
  maxBytes: number,
  workerCount = Infinity,
): Promise<InputFiles> {
  if (sumBy(inputs.flat(), (file) => (file.isNonSplittable ? file.size : 0)) > maxBytes)
    throw createUsageError(
      `To sample compressed or re-encoded text this machine must decode it, and there is more than ${formatSize(maxBytes)}.`,
      "Put a job with reducers: 0 before this one, with from(), or use a partitioner that takes no sample.",
    );
  const concurrency = Math.min(DECODE_CONCURRENCY, getMaxDecoderCount(workerCount));
  return mapFiles(inputs, concurrency, async (file) =>
    file.isNonSplittable ? materializeFile(file, inputCache, listener) : file,
  );
}

/** No task runs until a pipe has ended, so its size so far is the only progress. */
async function materializeFile(
  file: InputFile,
  inputCache: InputCache,
  listener: StageListener,
  isBinary?: boolean,
): Promise<InputFile> {
  const spool = inputCache.materialize(file, isBinary);
  const reportSize = async () => {
    for (; file.kind === "pipe" && !spool.hasEnded; await spool.changes.wait())
      listener.onProgress({ phase: "read", fraction: 0, bytes: spool.size });
  };
  await Promise.all([spool.finished, reportSize()]);
  return { path: file.path, size: spool.size, spool: spool.handle };
}

async function mapFiles(
  inputs: InputFiles,
  concurrency: number,
  mapFile: (file: InputFile, inputIndex: number) => Promise<InputFile>,
): Promise<InputFiles> {
  const results = inputs.map((files) => [...files]);
  const entries = inputs.flatMap((files, inputIndex) => files.map((file, index) => ({ file, inputIndex, index })));
  await forEachConcurrently(entries, concurrency, async ({ file, inputIndex, index }) => {
    results[inputIndex]![index] = await mapFile(file, inputIndex);
  });
  return results;
}
