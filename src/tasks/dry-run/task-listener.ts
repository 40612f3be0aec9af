// Observes ordinary map and reduce tasks by wrapping the job's callbacks, so that their hot loops need no hooks.
import type { InputFormat, OutputFormat } from "../../formats/format.ts";
import { isLegalPartition, type PartitionFunction } from "../../partitioners/partitioner.ts";
import type { AnyEmit, JobInput, JobSpec, ReduceCallback } from "../../plan/job-spec.ts";
import { inferReadSchema } from "../../planner/analysis/projection-pushdown.ts";
import { ByteSink } from "../../util/bytes.ts";
import type { TaskContext } from "../task.ts";

/** A pair that `map` emitted, and its partition. */
export interface MapOutputPair {
  readonly key: unknown;
  readonly value: unknown;
  /** The key's bytes, as Latin-1. Empty in a map-only stage. */
  readonly encodedKey: string;
  /** Always 0 with `byColumn`. */
  readonly partition: number;
  /** With `byColumn`, the selected value. */
  readonly partitionValue?: unknown;
}

export interface MapTaskListener {
  /** Returns the format from which the task reads instead of `format`. */
  wrapInputFormat(format: InputFormat<unknown>): InputFormat<unknown>;
  /** Called before `map`. */
  onRecord?(record: unknown, inputIndex: number): void;
  /** Called after `emit` has accepted the pair. */
  onMapOutput(pair: MapOutputPair): void;
  /** Called before the task fails because of the index. */
  onIllegalPartition?(): void;
}

export interface ReduceTaskListener {
  /** Called before `reduce`, which is skipped for this key if the result is false. */
  onGroup(key: unknown, partition: number): boolean;
  /** Called after the pair has been written to a part file. */
  onOutput(key: unknown, value: unknown): void;
}

/** Returns the context for one map task that reports to `listener`. */
export function addMapListener(context: TaskContext, listener: MapTaskListener): TaskContext {
  const { reducers } = context.config;
  const encodeKey = createKeyEncoder();
  // The wrapped partition function sets these during `emit`, because calling user code twice could change its state.
  let getPartitionOfKey: Extract<PartitionFunction, { by: "key" }>["getPartition"] | undefined;
  let partition = 0;
  let partitionValue: unknown;

  const wrapPartitionFunction = (original: PartitionFunction): PartitionFunction => {
    if (original.by === "column")
      return { ...original, select: (key, value) => (partitionValue = original.select(key, value)) };
    if (original.by === "key") {
      getPartitionOfKey = original.getPartition;
      return original;
    }
    return {
      ...original,
      getPartition(key: unknown, value: unknown) {
        partition = original.getPartition(key, value, reducers);
        if (!isLegalPartition(partition, reducers)) listener.onIllegalPartition?.();
        return partition;
      },
    };
  };

  const wrapEmit =
    (job: JobSpec, emit: AnyEmit): AnyEmit =>
    (key, value) => {
      emit(key, value);
      const sink = reducers > 0 ? encodeKey(job, key) : undefined;
      // With `combine` the task calls a function by key later, and only once for each key.
      if (getPartitionOfKey) partition = getPartitionOfKey(sink!, sink!.length);
      const encodedKey = sink?.getWrittenBytes().toString("latin1") ?? "";
      listener.onMapOutput({ key, value, encodedKey, partition, partitionValue });
    };

  const wrapInput = (job: JobSpec, input: JobInput, inputIndex: number): JobInput => {
    const { name, format, map } = input;
    return {
      name,
      format: listener.wrapInputFormat(format.isBinary ? preserveColumnPruning(job, input) : format),
      map: {
        setup: map.setup,
        each(record, emit, ctx) {
          listener.onRecord?.(record, inputIndex);
          return map.each(record, wrapEmit(job, emit), ctx);
        },
        cleanup: map.cleanup && ((emit, ctx) => map.cleanup!(wrapEmit(job, emit), ctx)),
      },
    };
  };

  return transformJob(context, (job) => ({
    ...job,
    inputs: job.inputs.map((input, index) => wrapInput(job, input, index)),
    partitioner: {
      ...job.partitioner,
      createPartitionFunction: (request) => wrapPartitionFunction(job.partitioner.createPartitionFunction(request)),
    },
  }));
}

/** Returns the context for reduce tasks that report to `listener`. */
export function addReduceListener(context: TaskContext, listener: ReduceTaskListener): TaskContext {
  return transformJob(context, (job) => {
    const { reduce } = job;
    const each: ReduceCallback = (key, values, emit, ctx) =>
      listener.onGroup(key, ctx.partition) ? reduce!.each(key, values, emit, ctx) : undefined;
    return {
      ...job,
      acceptsKeySlice: undefined,
      reduce: reduce && { ...reduce, each },
      output: wrapOutputFormat(job.output, listener),
    };
  });
}

/** Returns a context that applies `transform` to each new instance of the job. */
export function transformJob(context: TaskContext, transform: (job: JobSpec) => JobSpec): TaskContext {
  return { ...context, loadJob: async () => transform(await context.loadJob()) };
}

/** Returns a function that encodes a key as the shuffle does. Its result is valid until the next call. */
export function createKeyEncoder(): (job: JobSpec, key: unknown) => ByteSink {
  const sink = new ByteSink();
  return (job, key) => {
    sink.readOffset = sink.length = 0;
    job.key!.codec.writeKey(sink, key);
    return sink;
  };
}

/** The wrapper of `map` appears to read every column, but a column that a real run never decodes must not fail here. */
function preserveColumnPruning(job: JobSpec, input: JobInput): InputFormat<unknown> {
  const { format } = input;
  return {
    ...format,
    openReader: async (request) =>
      format.openReader({ ...request, requiredColumns: (await inferReadSchema(job, input)).requiredColumns }),
  };
}

function wrapOutputFormat(format: OutputFormat, listener: ReduceTaskListener): OutputFormat {
  return {
    ...format,
    async openWriter(request) {
      const writer = await format.openWriter(request);
      const write = (key: unknown, value: unknown) => {
        writer.write(key, value);
        listener.onOutput(key, value);
      };
      return { ...writer, write };
    },
  };
}
