import type { InputFormat, ReadRequest, RecordReader } from "../../formats/format.ts";
import { type FileRange, getSplitBytes, type Split } from "../../plan/split.ts";
import { BadRecordError, type Failure, toFailure } from "../../util/errors.ts";
import { sumBy } from "../../util/numbers.ts";

/** The budget of a dry run's map task. A `map` that would exceed it gets fewer records from each range. */
const MAX_MAP_MS = 2500;
const MAX_PAIR_COUNT = 600_000;
/** The fraction of the budget that the first ranges may use beyond their proportional share. */
const BUDGET_SLACK_FRACTION = 0.3;

/** Limits the records that one map task reads. After a range has used its share of the budget, the rest are only counted. */
export class RecordSampler {
  /** For each range that has been opened, the number of records that were mapped. */
  readonly mappedCounts: number[] = [];
  skippedCount = 0;
  /** The caller increments it for each emitted pair. */
  pairCount = 0;
  /** The total size of the ranges that have been opened. */
  byteCount = 0;
  /** The first parse error in a range whose first record boundary is speculative. It does not fail the task. */
  speculativeFailure: Failure | undefined;
  /** A reader's request is not used for sizes, because for a decoded file it covers all of the content. */
  private readonly ranges: readonly FileRange[];
  private readonly totalBytes: number;
  private readonly areSampleRanges: boolean;
  private readonly replayedCounts: readonly number[] | undefined;
  private readonly startTime = performance.now();

  /**
   * @param areSampleRanges Whether the ranges of `splits` have gaps between them.
   * @param replayedCounts The `mappedCounts` of an earlier task, to map exactly the same records.
   */
  constructor(splits: readonly Split[], areSampleRanges: boolean, replayedCounts?: readonly number[]) {
    this.ranges = splits.flatMap((split) => split.ranges);
    this.totalBytes = sumBy(splits, getSplitBytes);
    this.areSampleRanges = areSampleRanges;
    this.replayedCounts = replayedCounts;
  }

  get mappedCount(): number {
    return sumBy(this.mappedCounts, Number);
  }

  readonly wrapInputFormat = (format: InputFormat<unknown>): InputFormat<unknown> => ({
    ...format,
    openReader: (request) => this.openReader(format, request),
  });

  private async openReader(format: InputFormat<unknown>, request: ReadRequest): Promise<RecordReader<unknown>> {
    const reader = await format.openReader(
      this.areSampleRanges ? { ...request, resumeOffset: undefined, requiresExactStart: false } : request,
    );
    const rangeIndex = this.mappedCounts.push(0) - 1;
    const { start, end, path } = this.ranges[rangeIndex]!;
    const isSpeculative = this.areSampleRanges && start > 0 && reader.startOffset !== undefined;
    this.byteCount += end - start;
    let isOverBudget = false;
    const handleReadError = (error: unknown): false => {
      if (!isSpeculative) throw error;
      this.speculativeFailure ??= toFailure(error, { file: path, offset: reader.offset, unit: reader.unit });
      return false;
    };
    const next = (): unknown => {
      for (;;) {
        try {
          const record = reader.next();
          if (record === undefined) return undefined;
          isOverBudget ||= this.hasReachedLimit(rangeIndex);
          if (!isOverBudget) {
            this.mappedCounts[rangeIndex]!++;
            return record;
          }
          this.skippedCount++;
        } catch (error) {
          if (!(error instanceof BadRecordError)) throw error;
          handleReadError(error);
        }
      }
    };
    return {
      startOffset: reader.startOffset,
      unit: reader.unit,
      get offset() {
        return reader.offset;
      },
      getRawRecord: () => reader.getRawRecord(),
      readRawRecords: reader.readRawRecords?.bind(reader),
      fill: () => reader.fill().catch(handleReadError),
      next,
    };
  }

  /** Every range contributes at least one record. */
  private hasReachedLimit(rangeIndex: number): boolean {
    const mappedCount = this.mappedCounts[rangeIndex]!;
    if (this.replayedCounts) return mappedCount === this.replayedCounts[rangeIndex];
    const fraction = BUDGET_SLACK_FRACTION + this.byteCount / this.totalBytes;
    return (
      mappedCount > 0 &&
      (this.pairCount > MAX_PAIR_COUNT * fraction || performance.now() - this.startTime > MAX_MAP_MS * fraction)
    );
  }
}
