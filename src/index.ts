/// <reference types="node" preserve="true" />

export { type Combiner, first, last, max, min, sum } from "./aggregate/combiners.ts";
export { defineJob } from "./api/define-job.ts";
export { defineJoin, type Named, type Side } from "./api/define-join.ts";
export {
  balanced,
  byColumn,
  byHash,
  byList,
  byRange,
  csv,
  jsonl,
  lines,
  parquet,
  sequenceFile,
  text,
  words,
} from "./api/factories.ts";
export { from, type Source } from "./api/from.ts";
export type { ActionOptions, WriteFileOptions, WriteOptions } from "./dataset/action-options.ts";
export { type Aggregator, agg } from "./dataset/aggregators.ts";
export { createPerWorker, createPerWorkerAsync } from "./dataset/capture/factories.ts";
export { type CachedDataset, Dataset, type GroupedDataset } from "./dataset/dataset.ts";
export type { Finding } from "./diagnostics/finding.ts";
export type { ClusterOptions } from "./driver/cluster-options.ts";
export { explainJob, runJob } from "./driver/driver-process.ts";
export type { Explanation } from "./driver/explain/explanation.ts";
export type { JobResult, ProfileSummary } from "./driver/job-result.ts";
export type { ExplainOptions, RunOptions } from "./driver/options.ts";
export { readOutput } from "./driver/read-output.ts";
export { type TestInput, type TestOptions, type TestResult, testJob } from "./driver/test-job.ts";
export type { CsvOptions } from "./formats/csv/options.ts";
export type { InputFormat, OutputFormat } from "./formats/format.ts";
export type { SequenceFileOptions } from "./formats/sequence-file/sequence-file.ts";
export type { Pair, TextOptions } from "./formats/text.ts";
export type { Partitioner } from "./partitioners/partitioner.ts";
export type { Emit, MapContext, ReduceContext, Values } from "./plan/callbacks.ts";
export type { Job } from "./plan/job-spec.ts";
export type { Progress } from "./scheduler/progress.ts";
export type { PartitionFigures } from "./tasks/stage-metrics.ts";
export type { Row } from "./types/row.ts";
export { type RecordType, t } from "./types/t.ts";
export type { Infer, Type } from "./types/type.ts";
export { type Failure, MapshardError } from "./util/errors.ts";
