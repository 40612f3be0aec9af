import { validateDefinition } from "../../api/validate-definition.ts";
import type { RemedyOverrides } from "../../diagnostics/finding.ts";
import { Job } from "../../plan/job-spec.ts";
import { createInputFormat, createOutputFormat } from "./formats.ts";
import type { Pair } from "./pair.ts";
import { createPairTypes } from "./pair-types.ts";
import { createStreamingPartitioner } from "./partitioners.ts";
import { createMapCallbacks, createReduceCallbacks } from "./pipe-tasks.ts";
import type { StreamingSpec } from "./spec.ts";
import { createAggregateReducer, DISTINCT_VALUE_SORT_FIELD } from "./value-aggregators.ts";

const FEWER_REDUCERS_HINT = "Reduce -numReduceTasks, or partition by more key fields.";
const HINTS: RemedyOverrides = {
  "unused-partitioner": "Set -numReduceTasks to 2 or more, or remove -partitioner.",
  "empty-parts": FEWER_REDUCERS_HINT,
  "shared-part": `A hash can assign several keys to one partition while another is empty. ${FEWER_REDUCERS_HINT}`,
  "hot-key": "Add a -combiner, if there is none. If the key represents a missing value, filter it out in the mapper.",
  "hash-collisions": "Try a prime number for -numReduceTasks.",
  "uneven-parts": "Partition by more key fields, or try a prime number for -numReduceTasks.",
};

let cachedJob: { json: string; job: Job } | undefined;

/**
 * Returns the job for a `StreamingSpec` in JSON. The job script calls this for each split. Task state is in `ctx.state`,
 * so each thread caches one instance, for which V8 optimizes the codecs once.
 */
export function streamingJob(json: string): Job {
  if (cachedJob?.json !== json) cachedJob = { json, job: buildJob(JSON.parse(json)) };
  return cachedJob.job;
}

function buildJob(spec: StreamingSpec): Job {
  const types = createPairTypes(spec.comparator);
  const baseSpec = validateDefinition({
    input: createInputFormat(spec),
    key: types.key,
    value: types.value,
    map: createMapCallbacks(spec, types),
    reducers: spec.reducers,
    reduce: createReduce(spec),
    independentKeys: typeof spec.reducer !== "object",
    output: createOutputFormat(spec),
  });
  const sortBy = spec.reducer === "aggregate" ? [DISTINCT_VALUE_SORT_FIELD] : [];
  return new Job({
    ...baseSpec,
    partitioner: createStreamingPartitioner(spec.partitioner),
    sortBy,
    getMultiplicity: (pair) => (pair as Pair).repeatCount,
    hints: HINTS,
  });
}

function createReduce({ reducer, launch, maxUniqueValues }: StreamingSpec): unknown {
  return reducer === "aggregate"
    ? createAggregateReducer(maxUniqueValues)
    : reducer && createReduceCallbacks(reducer, launch);
}
