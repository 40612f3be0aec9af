// Example records at each step of a job, as in Pig's ILLUSTRATE.
import type { JobSpec, ReduceCallback } from "../../plan/job-spec.ts";
import { formatValue } from "../../util/formatting.ts";
import { createNullTest } from "../join/sort-merge-join.ts";
import { createKeyEncoder, type MapOutputPair } from "./task-listener.ts";

const MAX_EXAMPLES_PER_STEP = 4;
const MAX_VALUES_PER_GROUP = 3;

/** Example records at each step, as JavaScript literals. From `partitioned` on, they trace the first emitted keys. */
export interface StepExamples {
  readonly read: { readonly input?: string; readonly record: string }[];
  readonly mapped: { readonly key: string; readonly value: string }[];
  /** `part` is the partition index or, with `byColumn`, `column=value`. */
  readonly partitioned: { readonly key: string; readonly part: number | string }[];
  /** `values` has the first of the key's `count` values, in the order in which `reduce` gets them. */
  readonly grouped: {
    readonly key: string;
    readonly part?: number;
    readonly values: string[];
    readonly count: number;
  }[];
  readonly reduced: { readonly key: string; readonly value: string }[];
}

interface TracedKey {
  readonly encodedKey: string;
  readonly partition: number;
  hasOutputExample: boolean;
}

export class ExampleCollector {
  private readonly examples: StepExamples = { read: [], mapped: [], partitioned: [], grouped: [], reduced: [] };
  /** Replaces `examples.reduced` if the traced keys produce no output. */
  private readonly firstOutputs: StepExamples["reduced"] = [];
  private readonly tracedKeys: TracedKey[] = [];
  private readonly encodeKey = createKeyEncoder();
  private readonly job: JobSpec;
  private readonly hasShuffle: boolean;
  private readonly maxExamplesPerInput: number;
  private input = { index: 0, recordCount: 0, pairCount: 0 };
  /** Defined while `reduce` processes a traced key. */
  private reducedKey: TracedKey | undefined;

  constructor(job: JobSpec, hasShuffle: boolean) {
    this.job = job;
    this.hasShuffle = hasShuffle;
    this.maxExamplesPerInput = Math.ceil(MAX_EXAMPLES_PER_STEP / job.inputs.length);
  }

  getExamples(): StepExamples {
    return this.examples.reduced.length > 0 ? this.examples : { ...this.examples, reduced: this.firstOutputs };
  }

  getTracedPartitions(): number[] {
    return [...new Set(this.tracedKeys.map(({ partition }) => partition))].sort((a, b) => a - b);
  }

  onRecord(record: unknown, inputIndex: number): void {
    if (inputIndex !== this.input.index) this.input = { index: inputIndex, recordCount: 0, pairCount: 0 };
    if (this.input.recordCount++ >= this.maxExamplesPerInput) return;
    const { name } = this.job.inputs[inputIndex]!;
    this.examples.read.push({ ...(name && { input: name }), record: formatValue(record) });
  }

  onMapOutput({ key, value, encodedKey, partition, partitionValue }: MapOutputPair): void {
    const { examples, tracedKeys, input, maxExamplesPerInput } = this;
    if (input.pairCount++ < maxExamplesPerInput)
      examples.mapped.push({ key: formatValue(key), value: this.formatMapValue(value) });
    if (!this.hasShuffle || tracedKeys.length >= maxExamplesPerInput * (input.index + 1)) return;
    if (tracedKeys.some((traced) => traced.encodedKey === encodedKey && traced.partition === partition)) return;
    tracedKeys.push({ encodedKey, partition, hasOutputExample: false });
    const { column } = this.job.partitioner;
    examples.partitioned.push({
      key: formatValue(key),
      part: column === undefined ? partition : `${column}=${formatValue(partitionValue)}`,
    });
  }

  /** Runs instead of the job's `reduce`, because a key's values can be iterated only once. */
  readonly collectGroup: ReduceCallback = (key, values, _emit, { partition }) => {
    const { examples, job } = this;
    if (examples.grouped.length === this.tracedKeys.length || !this.findTracedKey(key, partition)) return;
    const part = job.partitioner.column === undefined ? partition : undefined;
    const group = { key: formatValue(key), part, values: [] as string[], count: 0 };
    // A join reduces the records of a null key one at a time.
    const isNullJoinKey = job.joinInputs && createNullTest(job.key!)?.(key);
    for (const value of values) {
      if (group.count++ < MAX_VALUES_PER_GROUP) group.values.push(this.formatMapValue(value));
      if (isNullJoinKey) break;
    }
    examples.grouped.push(group);
  };

  onGroup(key: unknown, partition: number): void {
    this.reducedKey = this.findTracedKey(key, partition);
  }

  /** Keeps the first output of each traced key. */
  onOutput(key: unknown, value: unknown): void {
    const formatPair = () => ({ key: formatValue(key), value: formatValue(value) });
    if (this.firstOutputs.length < MAX_EXAMPLES_PER_STEP) this.firstOutputs.push(formatPair());
    const traced = this.job.reduce ? this.reducedKey : this.findTracedKey(key);
    if (traced === undefined || traced.hasOutputExample) return;
    traced.hasOutputExample = true;
    this.examples.reduced.push(formatPair());
  }

  /** Without `partition`, matches the key in any partition. */
  private findTracedKey(key: unknown, partition?: number): TracedKey | undefined {
    const encodedKey = this.encodeKey(this.job, key).getWrittenBytes().toString("latin1");
    return this.tracedKeys.find(
      (traced) => traced.encodedKey === encodedKey && traced.partition === (partition ?? traced.partition),
    );
  }

  /** A join's value is a tuple with an element for each input, of which exactly one is not null. */
  private formatMapValue(value: unknown): string {
    const { joinInputs } = this.job;
    if (joinInputs === undefined) return formatValue(value);
    const records = value as unknown[];
    const inputIndex = records.findIndex((record) => record !== null);
    return `${formatValue(joinInputs[inputIndex]!.name)}: ${formatValue(records[inputIndex])}`;
  }
}
