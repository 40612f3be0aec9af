// Reports a task's progress from inside its record loop, so that progress also advances while user code is slow.
import type { TaskContext } from "./task.ts";

const REPORT_INTERVAL_MS = 50;
/** A fast loop reads the clock once for this many records. */
const MAX_CHECK_STRIDE = 4096;
/** The stride after a callback has returned a promise, because any later one may be slow. */
const MAX_ASYNC_STRIDE = 8;

/** The loop only compares its count with `nextCheckCount`. The stride between checks doubles while no report is due. */
export class ProgressReporter {
  nextCheckCount = 1;
  private stride = 1;
  private lastReportTime = performance.now();
  private reportedRecordCount = 0;
  private readonly context: TaskContext;

  constructor(context: TaskContext) {
    this.context = context;
  }

  /** Sets the next check after the loop's `count`, and returns true if the caller should report. */
  checkIsDue(count: number): boolean {
    const isDue = performance.now() - this.lastReportTime >= REPORT_INTERVAL_MS;
    this.stride = isDue ? 1 : Math.min(2 * this.stride, MAX_CHECK_STRIDE);
    this.nextCheckCount = count + this.stride;
    return isDue;
  }

  /** Called with the loop's `count` whenever it awaits a callback. */
  shortenStride(count: number): void {
    this.nextCheckCount = Math.min(this.nextCheckCount, count + MAX_ASYNC_STRIDE);
  }

  /** `byteCount` is an increment, and `totalRecordCount` the total since the last `reset`. */
  report(byteCount: number, totalRecordCount: number): void {
    this.context.reportProgress(byteCount, totalRecordCount - this.reportedRecordCount);
    this.reportedRecordCount = totalRecordCount;
    this.lastReportTime = performance.now();
  }

  /** Call it when the counts start again from 0. */
  reset(): void {
    this.reportedRecordCount = 0;
    this.nextCheckCount = this.stride = 1;
  }
}
