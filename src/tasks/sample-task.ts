import type { AnyEmit } from "../plan/job-spec.ts";
import type { Split } from "../plan/split.ts";
import { FileHandleCache } from "../storage/file-utils.ts";
import { ByteSink } from "../util/bytes.ts";
import { toFailure } from "../util/errors.ts";
import { Counters } from "./counters.ts";
import { EmitGuard } from "./emit-guard.ts";
import { KeySampler, type KeySamplerResult } from "./key-sampler.ts";
import { SplitMapper } from "./split-mapper.ts";
import type { TaskContext } from "./task.ts";

const MAX_CONSECUTIVE_FAILURES = 16;

export interface SampleTask {
  /** Its ranges are sample ranges, which need not be adjacent. */
  readonly split: Split;
  /** The memory limit of the returned keys. */
  readonly maxKeyBytes: number;
  /** An approximate limit on the number of returned keys. */
  readonly maxKeyCount: number;
}

export interface SampleTaskResult extends KeySamplerResult {
  /** The number of records that were mapped. */
  readonly recordCount: number;
  readonly nonEmptyRangeCount: number;
}

/**
 * Maps sample ranges, and returns a weighted sample of the emitted keys. Values, counters, side outputs and errors are
 * discarded: the map tasks report any error.
 */
export async function runSampleTask(
  { split, maxKeyBytes, maxKeyCount }: SampleTask,
  context: TaskContext,
): Promise<SampleTaskResult> {
  const job = await context.loadJob();
  const counters = new Counters();
  const sampler = new KeySampler(maxKeyCount, maxKeyBytes, context.arena);
  const { writeKey } = job.key!.codec;
  const encodedKey = new ByteSink();
  const emit: AnyEmit = (key) => {
    encodedKey.length = 0;
    writeKey(encodedKey, key);
    sampler.add(encodedKey);
  };
  const sideWriters = Object.fromEntries(Object.keys(job.outputs).map((name) => [name, noop]));
  const files = new FileHandleCache(context.openInput);
  const sampleContext: TaskContext = {
    ...context,
    config: { ...context.config, maxBadRecords: 0 },
    openInput: files.open,
    reportProgress: noop,
    createOutput: () => ({ write: noop, close: noop }),
  };
  const mapper = new SampleRangeMapper(sampleContext, new EmitGuard({ cancellation: context.cancellation }), counters);
  await mapper.mapSplit(job, split, emit, sideWriters).catch(rethrowStorageError);
  await files.close();
  const recordCount = counters.getTotals().get("MAP_INPUT_RECORDS") ?? 0;
  return { ...sampler.finish(), recordCount, nonEmptyRangeCount: mapper.nonEmptyRangeCount };
}

function noop(): void {}

/** Ignoring a transient read error would change the sample, and so make the partitions nondeterministic. */
function rethrowStorageError(error: unknown): void {
  if (toFailure(error).isStorageError) throw error;
}

class SampleRangeMapper extends SplitMapper {
  nonEmptyRangeCount = 0;

  /** Verifying the first record boundary of thousands of ranges could read the entire input. */
  protected override async canSpeculate(): Promise<boolean> {
    return true;
  }

  /** Any error may be caused by a wrong speculative boundary, so the range is reopened after the record that failed. */
  protected override async mapRange(...[input, range, emit, ctx]: Parameters<SplitMapper["mapRange"]>): Promise<void> {
    const initialRecordCount = this.recordCount;
    let { start } = range;
    for (let failureCount = 0; failureCount < MAX_CONSECUTIVE_FAILURES && start <= range.end; failureCount++) {
      const { recordCount } = this;
      this.endOffset = undefined;
      try {
        await super.mapRange(input, { ...range, start }, emit, ctx);
        break;
      } catch (error) {
        rethrowStorageError(error);
        if (ctx.reader === undefined || ctx.reader.unit !== undefined) break;
        if (this.recordCount > recordCount + 1) failureCount = 0;
        start = Math.max(ctx.offset, start + 1);
      }
    }
    if (this.recordCount > initialRecordCount) this.nonEmptyRangeCount++;
  }
}
