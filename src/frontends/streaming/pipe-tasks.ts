// The map and reduce callbacks of a Streaming job, which pipe records through subprocesses.

import type { MapContext, ReduceContext } from "../../plan/callbacks.ts";
import type { AnyEmit, MapCallback, ReduceCallback, TaskCallbacks } from "../../plan/job-spec.ts";
import { SortBuffer } from "../../shuffle/sort-buffer.ts";
import type { SortedRun } from "../../shuffle/sorted-run.ts";
import type { Counters } from "../../tasks/counters.ts";
import type { SplitContext } from "../../tasks/split-mapper.ts";
import { emitAll, type Pair, type PairIterator } from "./pair.ts";
import type { PairTypes } from "./pair-types.ts";
import { RunLengthEncoder } from "./run-length-encoder.ts";
import type { LaunchSpec, ProgramSpec, StreamingSpec } from "./spec.ts";
import { type ConsumeOutput, Subprocess } from "./subprocess.ts";
import { TaskEnvironment } from "./task-environment.ts";

export function createMapCallbacks(spec: StreamingSpec, types: PairTypes): TaskCallbacks<MapCallback, MapContext> {
  if (spec.mapper === undefined) return { setup() {}, each: (pair, emit) => emit(pair, pair) };
  // A worker maps one split at a time, so its splits reuse one buffer.
  let memory: Buffer | undefined;
  return {
    setup(ctx) {
      memory ??= Buffer.allocUnsafeSlow(spec.mapMemoryBytes);
      return new PipeMapper(spec, types, memory, ctx as SplitContext);
    },
    each: (pair, emit, ctx) => (ctx.state as PipeMapper).write(pair as Pair, emit),
    cleanup: (emit, ctx) => (ctx.state as PipeMapper).finish(emit),
  };
}

/** Pipes one split through the mapper and then, if the job has them, run-length encoding and the combiner. */
class PipeMapper {
  private readonly environment: TaskEnvironment;
  private readonly mapper: Subprocess;
  private readonly encoder: RunLengthEncoder | undefined;
  private readonly combiner: PipeCombiner | undefined;

  constructor(spec: StreamingSpec, types: PairTypes, memory: Buffer, { split, counters }: SplitContext) {
    const { mapper, combiner, reducer, launch } = spec;
    const encoderBytes = combiner ? memory.length >> 1 : memory.length;
    this.environment = TaskEnvironment.forSplit(launch, split);
    this.mapper = new Subprocess(mapper!, this.environment, counters.count);
    // Only a combiner, a reducer or an aggregator decodes `repeatCount`.
    this.encoder = (combiner ?? reducer) && new RunLengthEncoder(this.mapper.output, memory.subarray(0, encoderBytes));
    this.combiner =
      combiner && new PipeCombiner(combiner, types, memory.subarray(encoderBytes), this.environment, counters);
  }

  write(pair: Pair, emit: AnyEmit): Promise<void> | undefined {
    return this.mapper.write(pair) ? this.flush(emit) : undefined;
  }

  async finish(emit: AnyEmit): Promise<void> {
    await this.mapper.finish(() => this.emitOutput(emit));
    this.encoder?.finish();
    await this.emitOutput(emit);
    await this.combiner?.drain(emit);
    this.environment.close();
  }

  private flush(emit: AnyEmit): Promise<void> {
    return this.mapper.flush(() => this.emitOutput(emit));
  }

  private emitOutput(emit: AnyEmit): unknown {
    const pairs: PairIterator = this.encoder ?? this.mapper.output;
    return this.combiner ? this.combiner.addPairs(pairs, emit) : emitAll(pairs, emit);
  }
}

/** Sorts the mapper's output, and runs the combiner program each time that the sort buffer is full. */
class PipeCombiner {
  private readonly buffer: SortBuffer;
  private readonly program: ProgramSpec;
  private readonly types: PairTypes;
  private readonly environment: TaskEnvironment;
  private readonly counters: Counters;
  /** Sum of the `repeatCount` of the buffered pairs. */
  private inputRecordCount = 0;

  constructor(
    program: ProgramSpec,
    types: PairTypes,
    memory: Buffer,
    environment: TaskEnvironment,
    counters: Counters,
  ) {
    this.buffer = new SortBuffer(memory);
    this.program = program;
    this.types = types;
    this.environment = environment;
    this.counters = counters;
  }

  async addPairs(pairs: PairIterator, emit: AnyEmit): Promise<void> {
    while (this.fillBuffer(pairs)) await this.drain(emit);
  }

  async drain(emit: AnyEmit): Promise<void> {
    const { buffer, counters } = this;
    if (buffer.count === 0) return;
    const subprocess = new Subprocess(this.program, this.environment, counters.count);
    let outputRecordCount = 0;
    const consume: ConsumeOutput = () => {
      outputRecordCount += emitAll(subprocess.output, emit);
    };
    for (const sorted = buffer.sort(); this.writeSorted(sorted, subprocess);) await subprocess.flush(consume);
    await subprocess.finish(consume);
    counters.increment("COMBINE_INPUT_RECORDS", this.inputRecordCount);
    counters.increment("COMBINE_OUTPUT_RECORDS", outputRecordCount);
    // The map task counts the combiner's output, but Hadoop's MAP_OUTPUT_RECORDS is the mapper's output.
    counters.increment("MAP_OUTPUT_RECORDS", this.inputRecordCount - outputRecordCount);
    buffer.clear();
    this.inputRecordCount = 0;
  }

  /** Returns true if the buffer is full, or false if `pairs` is exhausted. */
  private fillBuffer(pairs: PairIterator): boolean {
    const { buffer } = this;
    const { writeKey } = this.types.key.codec;
    const { writeValue } = this.types.value.codec;
    for (let pair = pairs.next(); pair !== undefined; pair = pairs.next()) {
      const start = buffer.begin();
      writeKey(buffer.sink, pair);
      const keyEnd = buffer.sink.length;
      writeValue(buffer.sink, pair);
      this.inputRecordCount += pair.repeatCount;
      buffer.finish(start, keyEnd);
      if (buffer.isFull) return true;
    }
    return false;
  }

  /** Returns true if `subprocess` must be flushed, or false if `sorted` is exhausted. */
  private writeSorted(sorted: SortedRun, subprocess: Subprocess): boolean {
    const { readKey } = this.types.key.codec;
    const { readValue } = this.types.value.codec;
    for (let record = sorted.next(); record !== undefined; record = sorted.next()) {
      record.readOffset = record.keyStart;
      if (!record.hasSameKey) readKey(record);
      record.readOffset = record.valueStart;
      if (subprocess.write(readValue(record) as Pair)) return true;
    }
    return false;
  }
}

export function createReduceCallbacks(
  program: ProgramSpec,
  launch: LaunchSpec,
): TaskCallbacks<ReduceCallback, ReduceContext> {
  return {
    setup: (ctx) => new PipeReducer(program, launch, ctx),
    each: (_key, values, emit, ctx) =>
      (ctx.state as PipeReducer).write(values[Symbol.iterator]() as Iterator<Pair>, emit),
    cleanup: (emit, ctx) => (ctx.state as PipeReducer).finish(emit),
  };
}

/** Pipes one partition through the reducer. As in Hadoop, if it has no input its output and counters are discarded. */
class PipeReducer {
  private readonly environment: TaskEnvironment;
  private readonly reducer: Subprocess;
  private hasInput = false;

  constructor(program: ProgramSpec, launch: LaunchSpec, { partition, count }: ReduceContext) {
    this.environment = TaskEnvironment.forPartition(launch, partition);
    this.reducer = new Subprocess(program, this.environment, (name, amount) => this.hasInput && count(name, amount));
  }

  /** `pairs` stays valid until the returned promise settles, so a key of any size is written one batch at a time. */
  write(pairs: Iterator<Pair>, emit: AnyEmit): Promise<void> | undefined {
    this.hasInput = true;
    return this.fillBatch(pairs) ? this.writeRemaining(pairs, emit) : undefined;
  }

  async finish(emit: AnyEmit): Promise<void> {
    await this.reducer.finish(() => emitAll(this.reducer.output, this.hasInput ? emit : () => {}));
    this.environment.close();
  }

  /** Returns true if the reducer must be flushed, or false if `pairs` is exhausted. */
  private fillBatch(pairs: Iterator<Pair>): boolean {
    const { reducer } = this;
    for (;;) {
      const { done, value } = pairs.next();
      if (done) return false;
      if (reducer.write(value)) return true;
    }
  }

  private async writeRemaining(pairs: Iterator<Pair>, emit: AnyEmit): Promise<void> {
    do await this.reducer.flush(() => emitAll(this.reducer.output, emit));
    while (this.fillBatch(pairs));
  }
}
