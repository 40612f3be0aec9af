// What the path of a run's output implies: whether it is one file or a directory, and the codec of that file.
import { getFileType, getTableFamily } from "../formats/file-types.ts";
import type { OutputFormat } from "../formats/format.ts";
import { findCodecByPath, WRITABLE_CODEC_NAMES } from "../io/compression/codecs.ts";
import type { PlannedStage } from "../plan/stage-plan.ts";
import { STANDARD_STREAM } from "../storage/file-system.ts";
import type { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { hasTrailingSeparator } from "../storage/paths.ts";
import { createUsageError } from "../util/errors.ts";
import { formatPath } from "../util/formatting.ts";
import { needsCompaction } from "./compaction.ts";
import type { ResolvedOptions } from "./options.ts";

type OutputOptions = Pick<ResolvedOptions, "output" | "singleFile" | "maxFileSize" | "compress">;

export interface OutputTarget {
  readonly isSingleFile: boolean;
  readonly compress: string | undefined;
  /** True if the driver, not the tasks, applies `maxFileSize`: see compaction.ts. */
  readonly isCompacted?: boolean;
  /** Set if the output is not what its name suggests. */
  readonly note?: string;
}

export async function resolveOutputTarget(
  options: OutputOptions,
  stages: readonly PlannedStage[],
  fileSystems: FileSystemRegistry,
): Promise<OutputTarget> {
  const { output, singleFile, maxFileSize, compress } = options;
  if (!(await requestsSingleFile(options, fileSystems)))
    return { isSingleFile: false, compress, isCompacted: needsCompaction(stages.at(-1)!, maxFileSize) };
  const directoryReason = singleFile === "auto" ? getDirectoryReason(stages) : undefined;
  if (directoryReason !== undefined)
    return { isSingleFile: false, compress, note: `${formatPath(output)} is a directory, because ${directoryReason}.` };
  const format = stages.at(-1)!.job.output;
  return { isSingleFile: true, compress: resolveCodec(output, format, compress), note: checkExtension(output, format) };
}

/** Resolves `singleFile: "auto"`, as far as that is possible without the job. */
export async function requestsSingleFile(
  { output, singleFile, maxFileSize }: OutputOptions,
  fileSystems: FileSystemRegistry,
): Promise<boolean> {
  if (singleFile !== "auto") return singleFile;
  if (maxFileSize !== undefined || hasTrailingSeparator(output) || getFileType(output) === undefined) return false;
  return (await (await fileSystems.get(output)).stat(output))?.kind !== "directory";
}

function getDirectoryReason(stages: readonly PlannedStage[]): string | undefined {
  if (stages.at(-1)!.plan.shuffle?.isDynamic) return "the job writes a directory for each value of a column";
  return hasSideOutputs(stages) ? "the job has side outputs" : undefined;
}

export function hasSideOutputs(stages: readonly PlannedStage[]): boolean {
  return stages.some(({ plan }) => plan.output.sideOutputNames.length > 0);
}

/** Throws if a reader of `path` would expect another format. Returns a note if plain text has the name of a table. */
function checkExtension(path: string, { name, extension = "" }: OutputFormat): string | undefined {
  const [expected, actual] = [getTableFamily(path), getTableFamily(`part${extension}`)];
  if (expected === undefined || expected === actual) return undefined;
  if (actual !== undefined || expected === "Parquet") throw createFormatMismatchError(path, name);
  const isTabSeparated = name === "text()" && getFileType(path) === "tsv";
  return extension === "" || isTabSeparated
    ? undefined
    : `${formatPath(path)} is ${name}, the job's output format, and not ${expected}.`;
}

export function createFormatMismatchError(path: string, formatName: string): Error {
  return createUsageError(
    `The output format is ${formatName}, but the extension of ${formatPath(path)} implies ${getTableFamily(path)}.`,
    "Change the extension, and convert the result with mapshard convert.",
  );
}

/** Readers choose the codec of a text file by its extension, so the two must agree. */
function resolveCodec(path: string, format: OutputFormat, compress: string | undefined): string | undefined {
  const codecName = findCodecByPath(path)?.name;
  if (codecName && format.isBinary)
    throw createUsageError(
      `${format.name} compresses inside its files, so ${formatPath(path)} must not have the extension of ${codecName}.`,
      "Remove that extension, and set --compress.",
    );
  if (format.isBinary || path === STANDARD_STREAM) return compress;
  if (codecName && !WRITABLE_CODEC_NAMES.includes(codecName))
    throw createUsageError(`Cannot write ${formatPath(path)}: ${codecName} can only be read.`, "Use .gz or .zst.");
  if (compress !== undefined && compress !== codecName)
    throw createUsageError(
      `The extension of ${formatPath(path)} implies ${codecName ?? "no compression"}, not --compress ${compress}.`,
      "End the path in the codec's extension, such as .gz or .zst.",
    );
  return codecName;
}
