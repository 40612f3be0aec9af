// The physical plan: plain data that says which stages run, what each one reads, and how its tasks may be scheduled.
import type { JobSpec } from "./job-spec.ts";

/** What one input of a stage reads: the run's files under `inputName` ("" if unnamed), or an earlier stage's output. */
export type StageInput =
  | { readonly inputName: string; readonly stageId?: undefined }
  | { readonly stageId: number; readonly inputName?: undefined };

/** One map phase and, unless `reducers` is 0, one shuffle and one reduce phase. */
export interface StagePlan {
  /** Its index in the order of execution, which is topological. */
  readonly id: number;
  /** The index of its callbacks in `listJobs`. One job is several stages if it reads different files in each. */
  readonly jobId: number;
  readonly name?: string;
  /** True for the last stage, whose part files are the run's output. */
  readonly isFinal: boolean;
  readonly inputs: readonly StageInput[];
  /** For each of the job's broadcasts, the stage that writes it. */
  readonly broadcastStageIds: readonly number[];
  /** The earlier stages that no later one reads. Their part files are removed when this stage has finished. */
  readonly releasedStageIds: readonly number[];
  /** The job's params, as `serializeParams` returns them. */
  readonly params: Readonly<Record<string, unknown>>;
  readonly paramFiles: readonly ParamFile[];
  /** True if the output shows where the input was split. The splits are then Hadoop's: large, and of one file each. */
  readonly outputDependsOnSplits: boolean;
  readonly reducers: number;
  readonly partitioner: { readonly name: string; readonly called: boolean };
  /** Undefined for a map-only stage. */
  readonly shuffle?: ShufflePlan;
  readonly output: OutputPlan;
}

export interface ShufflePlan {
  /** True if the partitioner needs a sample of the keys before the map phase. */
  readonly isSampled: boolean;
  /** True under `byColumn`, which writes one part file for each value. */
  readonly isDynamic: boolean;
  /** True if `reduce` or `combine` reads a key's values together, so that one task must get all of them. */
  readonly groupsValues: boolean;
  /** True if `reduce` has `setup` or `cleanup`. */
  readonly isReducerStateful: boolean;
  /** True if several tasks can write key ranges of one part file, with no change to its bytes. */
  readonly canSplitPartitions: boolean;
}

export interface OutputPlan {
  readonly isBinary: boolean;
  /** True if the part files hold the shuffle's keys, so that metrics which name keys disclose nothing more. */
  readonly writesKeys: boolean;
  readonly sideOutputNames: readonly string[];
  /** The memory of one task's open writers, beyond the standard buffers. */
  readonly writerMemoryBytes: number;
}

/** A `t.file` in the params, at any depth. */
export interface ParamFile {
  /** The name of the param, then the field names and array indexes that lead to the path. */
  readonly keys: readonly string[];
  readonly path: string;
}

/** A stage's plan, with the driver's instance of the job that `plan.jobId` refers to. No task runs on that instance. */
export interface PlannedStage {
  readonly plan: StagePlan;
  readonly job: JobSpec;
}
