// Skipping bad records: each map task counts them against `maxBadRecords`, and writes them to a log of its own.

import type { RecordReader } from "../formats/format.ts";
import type { Split } from "../plan/split.ts";
import type { WritableFile } from "../storage/output-committer.ts";
import { BAD_RECORD_LOG_DIRECTORY } from "../storage/output-layout.ts";
import { ByteSink } from "../util/bytes.ts";
import { type BadRecordError, createUsageError, type Failure, MapshardError, toFailure } from "../util/errors.ts";
import { formatExcerpt, formatValue, pluralize } from "../util/formatting.ts";
import { KB, MB } from "../util/numbers.ts";
import type { TaskConfig, TaskContext, WrittenFile } from "./task.ts";

const FLUSH_THRESHOLD_BYTES = 64 * KB;
/** Each call of `readRawRecords` decodes pages again, so its offsets are batched. */
const MIN_BATCH_RECORDS = 16_384;
const MAX_BATCH_CHARACTERS = MB;

/** One entry of a log. It is stored as the length of its JSON (uint32, big-endian), then the JSON. */
export interface BadRecordEntry extends RecordLocation {
  readonly reason: string;
}

/** An input record. For a row that no single record produced, only its `file` may be known. */
export interface RecordLocation extends Pick<Failure, "offset" | "unit"> {
  readonly file: string;
  /** The complete text. Undefined if it has yet to be read by `readRawRecords`, or if there is no `offset`. */
  readonly record?: string;
}

/** Reads the records of `file` at `offsets`, which ascend. */
export type RawRecordReader = (file: string, offsets: readonly number[]) => AsyncIterable<string>;

export function toErrorLocation({ file, offset, unit, record }: RecordLocation): Partial<Failure> {
  return { file, offset, unit, record: record ? formatExcerpt(record) : offset === undefined ? undefined : "" };
}

/** For a range of the input. */
export interface BadRecordStats {
  readonly count: number;
  readonly firstFailure?: Failure;
}

export function mergeBadRecordStats(earlier: BadRecordStats, later: BadRecordStats): BadRecordStats {
  return { count: earlier.count + later.count, firstFailure: earlier.firstFailure ?? later.firstFailure };
}

export function validateMaxBadRecords(maxBadRecords: number | undefined = 0): void {
  if (maxBadRecords !== Infinity && !(Number.isInteger(maxBadRecords) && maxBadRecords >= 0))
    throw createUsageError(`maxBadRecords must be a non-negative integer, not ${formatValue(maxBadRecords)}.`);
}

/** Throws if the limit is exceeded. It reports the first bad record, which does not depend on task boundaries. */
export function checkBadRecordLimit(
  { count, firstFailure }: BadRecordStats,
  config: Omit<TaskConfig, "blockSize">,
): void {
  const { maxBadRecords = 0, priorBadRecordCount = 0 } = config;
  if (firstFailure === undefined || count + priorBadRecordCount <= maxBadRecords) return;
  const hint =
    maxBadRecords === 0
      ? "To skip such records and save them, pass --max-bad-records N."
      : `This is the first of more than ${pluralize(maxBadRecords, "bad record")}, the limit set by --max-bad-records.`;
  throw new MapshardError({
    ...firstFailure,
    remedy: firstFailure.remedy ? `${firstFailure.remedy}\n${hint}` : hint,
  });
}

/** Fills in `failure.record` if `reader.getRawRecord` returned an empty string. */
export async function addRawRecord(failure: Failure, reader: RecordReader<unknown> | undefined): Promise<Failure> {
  if (!reader?.readRawRecords || failure.unit !== reader.unit) return failure;
  return completeFailure(failure, (_file, offsets) => reader.readRawRecords!(offsets));
}

export async function completeFailure(failure: Failure, readRawRecords: RawRecordReader): Promise<Failure> {
  const { file, record: text, offset, isStorageError } = failure;
  if (text !== "" || offset === undefined || isStorageError) return failure;
  const [record = ""] = await Array.fromAsync(readRawRecords(file!, [offset]));
  return { ...failure, record: formatExcerpt(record) };
}

/** Counts and logs the bad records of one map task. */
export class BadRecordLog implements BadRecordStats {
  count = 0;
  firstFailure: Failure | undefined;
  private name: string | undefined;
  private file: WritableFile | undefined;
  private byteCount = 0;
  /** Entries are written in sorted batches, since a `map` that buffers records reports them late. */
  private readonly pending: BadRecordEntry[] = [];
  private pendingCharacterCount = 0;
  /** True if a pending entry has no `record`. */
  private needsRawRecords = false;
  private readonly sink = new ByteSink();
  private readonly context: TaskContext;

  constructor(context: TaskContext) {
    this.context = context;
  }

  /** A log is named after its task's first split, so that names sort in input order. */
  startSplit({ index, ranges }: Split): void {
    const [split, start] = [index, ranges[0]!.start].map((number) => String(number).padStart(16, "0"));
    this.name ??= `${BAD_RECORD_LOG_DIRECTORY}/${split}-${start}`;
  }

  /** Throws if this record exceeds `maxBadRecords`. */
  add(error: BadRecordError, location: RecordLocation): void {
    this.firstFailure ??= toFailure(error, toErrorLocation(location));
    this.count++;
    checkBadRecordLimit(this, this.context.config);
    this.pending.push({ ...location, reason: error.message });
    this.pendingCharacterCount += error.message.length + (location.record?.length ?? 0);
    this.needsRawRecords ||= location.record === undefined;
    if (!this.needsRawRecords && this.pendingCharacterCount >= MAX_BATCH_CHARACTERS)
      for (const entry of this.takePending().flat()) this.writeEntry(entry);
  }

  /** Must be called after each `fill` of the reader has been mapped, and at the end of the split. */
  async writePending(readRawRecords: RawRecordReader, isRangeEnd: boolean): Promise<void> {
    if (this.pending.length < (isRangeEnd ? 1 : MIN_BATCH_RECORDS)) return;
    await this.completeFirstFailure(readRawRecords);
    for (const entries of this.takePending()) {
      const incompleteEntries = entries.filter(({ record }) => record === undefined);
      for (const entry of entries) if (entry.record !== undefined) this.writeEntry(entry);
      if (incompleteEntries.length === 0) continue;
      const offsets = incompleteEntries.map(({ offset }) => offset!);
      let index = 0;
      for await (const record of readRawRecords(entries[0]!.file, offsets))
        this.writeEntry({ ...incompleteEntries[index++]!, record });
    }
  }

  /** The scheduler reports `firstFailure` if the job exceeds its limit, even when this task has failed. */
  async completeFirstFailure(readRawRecords: RawRecordReader): Promise<void> {
    this.firstFailure &&= await completeFailure(this.firstFailure, readRawRecords);
  }

  /** Returns the pending entries of each file, by offset. */
  private takePending(): BadRecordEntry[][] {
    this.pendingCharacterCount = 0;
    this.needsRawRecords = false;
    const groups = Map.groupBy(this.pending.splice(0), ({ file }) => file).values();
    return Array.from(groups, (entries) => entries.sort((a, b) => (a.offset ?? 0) - (b.offset ?? 0)));
  }

  private writeEntry(entry: BadRecordEntry): void {
    const { sink } = this;
    const json = Buffer.from(JSON.stringify(entry));
    sink.reserve(4);
    sink.view.setUint32(sink.length, json.length);
    sink.length += 4;
    sink.writeBytes(json);
    if (sink.length >= FLUSH_THRESHOLD_BYTES) this.flush();
  }

  close(): WrittenFile[] {
    if (this.count === 0) return [];
    this.flush().close();
    return [{ name: this.name!, bytes: this.byteCount, records: this.count }];
  }

  private flush(): WritableFile {
    this.file ??= this.context.createOutput(this.name!);
    this.file.write(this.sink.getWrittenBytes());
    this.byteCount += this.sink.length;
    this.sink.length = 0;
    return this.file;
  }
}
