import { escapeControlCharacters, formatPath, formatValue } from "./formatting.ts";

/** The details of a `MapshardError`. They are plain data, so they can be sent between threads and machines. */
export interface Failure {
  /** `usage`: invalid options or job definition (exit code 2). `job`: the job failed while running (exit code 1). */
  readonly kind: "usage" | "job";
  /** What went wrong, without its location. */
  readonly reason: string;
  /** A hint on how to fix it. */
  readonly remedy?: string;
  /** In a job with several stages, the stage that failed: `2 of 3`. */
  readonly stage?: string;
  /** The path of the input file. */
  readonly file?: string;
  /** The byte offset of the record in `file`, from which the driver computes `line`. */
  readonly offset?: number;
  /** For a format without lines: the unit of `offset`, which counts from 0. */
  readonly unit?: "byte" | "row";
  /** The line number of the record in `file`, from 1. */
  readonly line?: number;
  /** The input record as text, truncated if it is long. */
  readonly record?: string;
  /** The key that was being reduced, as text. */
  readonly key?: string;
  /** The stack frames in the job's own code. */
  readonly trace?: string;
  /** Whether the cause is a disk or a server, as opposed to the job or its input. */
  readonly isStorageError?: boolean;
}

/** The error that mapshard throws for an invalid or failed job. `message` is formatted from `details`. */
export class MapshardError extends Error {
  override readonly name = "MapshardError";
  readonly details: Failure;

  constructor(details: Failure, options?: ErrorOptions) {
    super(formatFailure(details), options);
    this.details = details;
  }
}

function formatFailure({ reason, remedy, stage, file, offset, unit, line, record, key, trace }: Failure): string {
  const offsetText = offset === undefined ? "" : unit === "row" ? ` row ${offset + 1}` : ` at byte ${offset}`;
  const position = line === undefined ? offsetText : ` line ${line}`;
  const cause = reason.split("\n").map(escapeControlCharacters).join("\n");
  const lines = [file === undefined ? cause : `${escapeControlCharacters(formatPath(file))}${position}: ${cause}`];
  if (stage !== undefined) lines.push(`  stage: ${stage}`);
  if (record !== undefined) lines.push(`  record: ${record}`);
  if (key !== undefined) lines.push(`  key: ${key}`);
  if (trace) lines.push(trace);
  if (remedy) lines.push(remedy);
  return lines.join("\n");
}

export function createUsageError(reason: string, hint?: string): MapshardError {
  return new MapshardError({ kind: "usage", reason, remedy: hint });
}

export function createJobError(reason: string, hint?: string, details?: Partial<Failure>): MapshardError {
  return new MapshardError({ kind: "job", reason, remedy: hint, ...details });
}

/** An input record that cannot be parsed. It fails the job, unless `--max-bad-records` allows skipping it. */
export class BadRecordError extends Error {
  readonly hint: string | undefined;

  constructor(reason: string, hint?: string) {
    super(reason);
    this.hint = hint;
  }
}

/** Converts any thrown value. The details of a `MapshardError` take precedence over those in `location`. */
export function toFailure(error: unknown, location: Partial<Failure> = {}): Failure {
  const frames = error instanceof Error ? error.stack?.match(/^ {4}at .*$/gm) : undefined;
  const defaults = { kind: "job" as const, trace: frames?.join("\n"), ...location };
  // The current record or key is not the cause of a storage error, whose reason has its own path.
  if (error instanceof MapshardError)
    return error.details.isStorageError ? error.details : { ...defaults, ...error.details };
  if (error instanceof BadRecordError) return { ...defaults, reason: error.message, remedy: error.hint };
  if (!(error instanceof Error)) return { ...defaults, reason: `The job threw ${formatValue(error)}.` };
  return { ...defaults, reason: error.cause instanceof Error ? `${error}\n  caused by ${error.cause}` : String(error) };
}

/** Wraps `error` with the file, record, key or stage in `location`, and keeps the original error as `cause`. */
export function addErrorLocation(error: unknown, location: Partial<Failure>): MapshardError {
  const cause = error instanceof MapshardError ? error.cause : error;
  return new MapshardError(toFailure(error, location), { cause });
}

/** Throws unless `object` has only `validNames`, so that a misspelled option is not ignored. `callee` receives it. */
export function checkFields(object: unknown, validNames: readonly string[], callee: string): Record<string, unknown> {
  if (typeof object !== "object" || object === null)
    throw createUsageError(`${callee} needs an object, not ${formatValue(object)}.`);
  const invalidName = Object.keys(object).find((name) => !validNames.includes(name));
  if (invalidName !== undefined) {
    const hint = `Its fields are ${validNames.join(", ")}.`;
    throw createUsageError(`${callee} has no field ${formatValue(invalidName)}.`, hint);
  }
  return object as Record<string, unknown>;
}
