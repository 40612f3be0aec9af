import type { InputFormat } from "../formats/format.ts";
import { createIntermediateFormat } from "../formats/intermediate.ts";
import type { Pair } from "../formats/text.ts";
import { Job, type JobSpec } from "../plan/job-spec.ts";
import { dynamicType } from "../types/dynamic.ts";
import { createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";

/** A job's input: files in some format or, where `Upstream` is a job, the pairs that this job emits. */
export interface Source<Record, Upstream = undefined> extends InputFormat<Record> {
  readonly upstream?: Upstream;
}

/** The type of a chain: it takes the input of its first job, and the params of all its jobs. */
export type Chained<Upstream, Input, Key, Value, Params> =
  Upstream extends Job<infer FirstInput, unknown, unknown, infer UpstreamParams>
    ? Job<FirstInput, Key, Value, UpstreamParams & Params>
    : Job<Input, Key, Value, Params>;

/** Every `from(job)` gives the same source, so that the planner finds one upstream node. */
const sources = new WeakMap<Job, Source<unknown, Job>>();

/**
 * An input that reads the pairs which `job` emits, as `{ key, value }` records in the order of its partitions. `job`
 * runs first, and only once however many other jobs read it.
 *
 * @example
 * defineJob({ input: from(totals), key: t.long.desc(), value: t.text, map: ({ key, value }, emit) => emit(value, key) });
 */
export function from<Input, Key, Value, Params>(
  job: Job<Input, Key, Value, Params>,
): InputFormat<Pair<Key, Value>> & { readonly upstream: Job<Input, Key, Value, Params> };
export function from(job: Job): Source<unknown, Job> {
  if (!(job instanceof Job))
    throw createUsageError(
      `from() needs what defineJob or defineJoin returns, not ${formatValue(job)}.`,
      "Import the job itself.",
    );
  return sources.getOrInsertComputed(job, ({ spec }) => {
    const mapOutput = spec.reduce ? undefined : spec;
    const output = createIntermediateFormat(
      spec.output.key ?? mapOutput?.key ?? dynamicType,
      spec.output.value ?? mapOutput?.value ?? dynamicType,
    );
    return { ...output, upstream: new Job({ ...spec, output }) };
  });
}

/** The job that `format` reads, if it came from `from`. */
export function getUpstream(format: InputFormat<unknown>): JobSpec | undefined {
  return (format as Source<unknown, Job>).upstream?.spec;
}
