// Validates the results of map tasks in input order: split boundaries, the bad-record limit, and failures.
// Local and cluster runs both use it, so they accept the same results and report the same error.

import { type BadRecordStats, checkBadRecordLimit, mergeBadRecordStats } from "../tasks/bad-records.ts";
import type { MapTaskResult } from "../tasks/map-task.ts";
import { type SplitBoundaries, STOPPED_END_OFFSET } from "../tasks/split-mapper.ts";
import { type Failure, MapshardError } from "../util/errors.ts";

export interface SpeculativeBoundaries extends SplitBoundaries {
  /** True if the task started in mid-file without knowing where the previous task ended. */
  readonly isSpeculative: boolean;
  readonly hasFailed?: boolean;
}

/**
 * A speculative start is valid only if it is the `endOffset` of the `previous` task in input order. After a task that
 * stopped at the pair limit no pair is used, so any start will do unless it may have caused a failure.
 */
export function hasValidStart(task: SpeculativeBoundaries, previous: SplitBoundaries | undefined): boolean {
  if (!task.isSpeculative) return true;
  return previous?.endOffset === STOPPED_END_OFFSET ? !task.hasFailed : task.startOffset === previous?.endOffset;
}

/** Validates the tasks of consecutive splits. */
export class MapValidator {
  /** Includes those of a task that failed. */
  badRecords: BadRecordStats = { count: 0 };
  /** Once this is set, no more results may be added. */
  failure: Failure | undefined;
  private previous: SplitBoundaries | undefined;

  /** Returns false if `result` has an invalid start. Its failure and bad records then do not count. */
  add(result: SpeculativeBoundaries & Pick<MapTaskResult, "badRecords" | "failure">): boolean {
    if (!hasValidStart(result, this.previous)) return false;
    this.badRecords = mergeBadRecordStats(this.badRecords, result.badRecords);
    this.failure = result.failure;
    this.previous = { endOffset: result.endOffset };
    return true;
  }
}

/** Throws the first error in a prefix of the input. `validators` cover that prefix, in order. */
export function throwFirstMapError(
  validators: readonly MapValidator[],
  config: Parameters<typeof checkBadRecordLimit>[1],
): void {
  checkBadRecordLimit(validators.map(({ badRecords }) => badRecords).reduce(mergeBadRecordStats), config);
  const { failure } = validators.at(-1)!;
  if (failure) throw new MapshardError(failure);
}
