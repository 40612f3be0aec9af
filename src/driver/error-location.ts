import type { JobBundle } from "../bundler/bundle-job.ts";
import { mapUserStackTrace } from "../bundler/stack-trace.ts";
import type { InputCache } from "../io/input-cache.ts";
import { LineCounter } from "../io/line-counter.ts";
import type { ReadableFile } from "../storage/file-system.ts";
import { MapshardError } from "../util/errors.ts";

/**
 * Adds a line number to a task's `error`, and maps its stack trace to the user's source files.
 * An error at an offset beyond `maxReadBytes` keeps only that offset.
 */
export async function locateFailure(
  error: unknown,
  bundle: JobBundle,
  inputs: Pick<InputCache, "open">,
  maxReadBytes = Infinity,
): Promise<unknown> {
  if (!(error instanceof MapshardError)) return error;
  const { details } = error;
  const { file, offset, unit } = details;
  const hasLine = file !== undefined && offset !== undefined && offset <= maxReadBytes && unit === undefined;
  const line = details.line ?? (hasLine ? await findLineNumber(file, offset, inputs) : undefined);
  return new MapshardError({ ...details, line, trace: mapUserStackTrace(details.trace, bundle) });
}

export function getLineNumber(file: ReadableFile, offset: number): Promise<number> {
  return new LineCounter(file, offset).getLineNumber(offset);
}

/** Returns undefined if `path` cannot be read again, since that error must not hide the one being located. */
async function findLineNumber(
  path: string,
  offset: number,
  inputs: Pick<InputCache, "open">,
): Promise<number | undefined> {
  try {
    const file = await inputs.open(path);
    return await getLineNumber(file, offset).finally(() => file.close());
  } catch {
    return undefined;
  }
}
