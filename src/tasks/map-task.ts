// The map task: turns consecutive splits into runs or, in a job without reducers, each split into a part file.
import { bind, type Code, js } from "../codegen/code.ts";
import { memoizeByOwner } from "../codegen/specialization.ts";
import { type AnyEmit, getPairLimit, isGenerated } from "../plan/job-spec.ts";
import type { Split } from "../plan/split.ts";
import type { StoredRun } from "../shuffle/sorted-run.ts";
import { type Failure, toFailure } from "../util/errors.ts";
import { sumBy } from "../util/numbers.ts";
import type { BadRecordStats } from "./bad-records.ts";
import { BAD_RECORDS, Counters } from "./counters.ts";
import { EmitGuard } from "./emit-guard.ts";
import { MapCompiler, type MapSink } from "./map-compiler.ts";
import { MapOutputCollector } from "./map-output-collector.ts";
import { PartFileWriter, SideOutputWriters } from "./output-writer.ts";
import { type MapStartPosition, type SplitBoundaries, SplitMapper } from "./split-mapper.ts";
import { getPartFileName, type NextInput, type TaskContext, type TaskResult, type WrittenFile } from "./task.ts";

export interface MapTask extends MapStartPosition {
  /** For a job with a pair limit: that limit, less the pairs that earlier tasks are known to have emitted. */
  readonly maxPairCount?: number;
}

export interface MapTaskResult extends TaskResult, SplitBoundaries {
  /** In input order. */
  readonly runs: readonly StoredRun[];
  /** The number of emitted pairs for each partition, or for each of at most 128 equal groups of consecutive partitions. */
  readonly recordsByPartition: readonly number[];
  readonly badRecords: BadRecordStats;
  /** Returned instead of thrown, because it counts only if the scheduler confirms `startOffset`. */
  readonly failure?: Failure;
}

/** Each split gets a new instance of the job, so that the output does not depend on how splits are assigned to tasks. */
export async function runMapTask(
  task: MapTask,
  nextSplit: NextInput<Split>,
  context: TaskContext,
): Promise<MapTaskResult> {
  // The guard and its collector are cached for the next task, because V8 specializes the generated `emit` on their
  // identity. A task that fails does not return them.
  const idleGuards = memoizeByOwner(context, EmitGuard, (): EmitGuard[] => []);
  const guard = idleGuards.pop() ?? new EmitGuard(context);
  const counters = new Counters();
  const files: WrittenFile[] = [];
  const mapper = new SplitMapper(context, guard, counters, task);
  let collector: MapOutputCollector | undefined;
  let failure: Failure | undefined;
  let canEmitLate = true;
  try {
    for (let split = await nextSplit(); split !== undefined; split = await nextSplit()) {
      const job = await context.loadJob();
      canEmitLate = !isGenerated(job);
      const fileName = split.outputName ?? getPartFileName("m", split.index, job.output);
      if (context.config.reducers > 0)
        collector ??= await context.arena
          .getOrCreate(guard, () => new MapOutputCollector(job, context, guard))
          .open(job, task.maxPairCount);
      if (getPairLimit(job) !== undefined) mapper.pairLimit = collector;
      const sideOutputs = await new SideOutputWriters().open(job.outputs, fileName, context, guard);
      const writer = collector ? undefined : await new PartFileWriter(fileName, context, guard).open(job.output, job);
      const emit = writer?.emit ?? collector!.getEmit(job);
      const compiler =
        collector?.compiler ??
        memoizeByOwner(guard, EmitSink, () => new EmitSink(guard, context.config.profile)).open(emit);
      await mapper.mapSplit(job, split, emit, sideOutputs.write, compiler);
      files.push(...sideOutputs.close());
      if (job.coalescesFiles && split.index > 0 && writer?.recordCount === 0) writer.release();
      else for (const file of writer?.close() ?? []) files.push(file);
      counters.increment("MAP_OUTPUT_RECORDS", writer?.recordCount ?? 0);
      if (mapper.isAtPairLimit) break;
    }
    collector?.finish();
    files.push(...mapper.badRecords.close());
    if (canEmitLate) await context.waitForActiveHandles?.();
    guard.throwIfFailed();
    idleGuards.push(guard);
  } catch (error) {
    failure = toFailure(error);
  }
  const recordsByPartition = Array.from(collector?.recordsByPartition ?? []);
  counters.increment("MAP_OUTPUT_RECORDS", sumBy(recordsByPartition, Number));
  const { count, firstFailure } = mapper.badRecords;
  if (context.config.maxBadRecords) counters.increment(BAD_RECORDS, count);
  return {
    badRecords: { count, firstFailure },
    counters: counters.getTotals(),
    files,
    runs: collector?.runs ?? [],
    recordsByPartition,
    failure,
    startOffset: mapper.startOffset,
    endOffset: mapper.endOffset,
  };
}

/** The sink of the fused loop in a job without reducers: the `emit` of the current split's part file. */
class EmitSink implements MapSink {
  emit: AnyEmit | undefined = undefined;
  private readonly compiler: MapCompiler;

  constructor(guard: EmitGuard, isProfiled?: boolean) {
    this.compiler = new MapCompiler(this, {}, guard, isProfiled);
  }

  open(emit: AnyEmit): MapCompiler {
    this.emit = emit;
    return this.compiler;
  }

  generateWrite(): Code {
    return js`${bind(this, "sink")}.emit(key, value);`;
  }

  /** `emit` flushes its own buffer. */
  generateIsFull(): Code {
    return js`false`;
  }

  flush(): void {}
}
