// Compiles the logical plan into stages, and validates a run's inputs and params against all of them before the first.
import { validateReducers } from "../api/validate-definition.ts";
import { isPartitionerCalled, needsKeySample } from "../partitioners/partitioner.ts";
import type { ParamTypes } from "../plan/callbacks.ts";
import { isStateful, type JobSpec, listJobs } from "../plan/job-spec.ts";
import type { OutputPlan, PlannedStage, ShufflePlan, StageInput } from "../plan/stage-plan.ts";
import { createUsageError } from "../util/errors.ts";
import { sumBy } from "../util/numbers.ts";
import { findParamFiles, resolveParams, serializeParams } from "./params.ts";
import { outputDependsOnSplits } from "./splits.ts";

export interface PlanOptions {
  /** The paths of each input, by name ("" if unnamed). */
  readonly input: ReadonlyMap<string, readonly string[]>;
  /** Overrides the final stage's `reducers`. */
  readonly reducers?: number;
  readonly params: Readonly<Record<string, unknown>>;
}

interface StageNode {
  readonly job: JobSpec;
  readonly inputs: readonly StageInput[];
  readonly broadcastStageIds: readonly number[];
}

/** Returns the stages of the DAG that ends in `root`, in the order of execution. */
export function createPlan(root: JobSpec, options: PlanOptions): PlannedStage[] {
  validateInputNames(listInputNames(root), options.input);
  const jobs = listJobs(root);
  const nodes = buildStageGraph(root, (inputName) => JSON.stringify(options.input.get(inputName)));
  validateSideOutputNames(root, nodes.length);
  const paramValues = resolveParams(mergeParamTypes(jobs), options.params);
  const lastReaderIds = new Map(nodes.flatMap((node, id) => listUpstreamIds(node).map((stageId) => [stageId, id])));
  return nodes.map((node, id) => {
    const { job, inputs, broadcastStageIds } = node;
    const isFinal = job === root;
    const reducers = (isFinal ? options.reducers : undefined) ?? job.reducers;
    validateReducers(job, reducers);
    const params = serializeParams(job.params, paramValues);
    return {
      job,
      plan: {
        id,
        jobId: jobs.indexOf(job),
        name: job.name,
        isFinal,
        inputs,
        broadcastStageIds,
        releasedStageIds: listUpstreamIds(node).filter((stageId) => lastReaderIds.get(stageId) === id),
        params,
        paramFiles: findParamFiles(job.params, params),
        outputDependsOnSplits: outputDependsOnSplits(job, reducers),
        reducers,
        partitioner: { name: job.partitioner.name, called: isPartitionerCalled(job.partitioner, reducers) },
        shuffle: reducers > 0 ? planShuffle(job, reducers) : undefined,
        output: planOutput(job),
      },
    };
  });
}

/** The names under which a run of `root` must be given files. A job with one unnamed input has `[""]`. */
export function listInputNames(root: JobSpec): string[] {
  const inputs = buildStageGraph(root, (inputName) => inputName).flatMap((node) => node.inputs);
  return [...new Set(inputs.flatMap(({ inputName }) => inputName ?? []))];
}

/** Rejects an output format that could not be written, before any input is read. `codec` applies to the final stage. */
export async function validateOutputs(stages: readonly PlannedStage[], codec: string | undefined): Promise<void> {
  for (const { job, plan } of stages)
    for (const format of [job.output, ...Object.values(job.outputs)])
      await format.validateOutput?.(plan.isFinal ? codec : undefined);
}

/**
 * Makes one stage of each job and distinct list of inputs, so a job that several others read runs once. An unnamed
 * input reads the files of the nearest join input downstream. Names with the same `getInputKey` have the same files.
 */
function buildStageGraph(root: JobSpec, getInputKey: (inputName: string) => string): StageNode[] {
  const nodes: StageNode[] = [];
  const caches = new Map<JobSpec, { idsByName: Map<string, number>; idsByInputs: Map<string, number> }>();
  const addStage = (job: JobSpec, inheritedName: string): number => {
    const { idsByName, idsByInputs } = caches.getOrInsert(job, { idsByName: new Map(), idsByInputs: new Map() });
    return idsByName.getOrInsertComputed(inheritedName, () => {
      const inputs = job.inputs.map(
        ({ name = inheritedName, upstream }): StageInput =>
          upstream ? { stageId: addStage(upstream, name) } : { inputName: name },
      );
      const broadcastStageIds = job.broadcasts?.map((broadcast) => addStage(broadcast.job, inheritedName)) ?? [];
      const inputKeys = inputs.map(({ stageId, inputName }) => stageId ?? getInputKey(inputName));
      const inputsKey = JSON.stringify([inputKeys, broadcastStageIds]);
      return idsByInputs.getOrInsertComputed(inputsKey, () => nodes.push({ job, inputs, broadcastStageIds }) - 1);
    });
  };
  addStage(root, "");
  return nodes;
}

function listUpstreamIds({ inputs, broadcastStageIds }: StageNode): number[] {
  return [...new Set([...inputs.flatMap(({ stageId }) => stageId ?? []), ...broadcastStageIds])];
}

function planShuffle(job: JobSpec, reducers: number): ShufflePlan {
  const { partitioner, reduce, combine, independentKeys, output, outputs } = job;
  const isReducerStateful = reduce !== undefined && isStateful(reduce);
  const isReducerSplittable = !reduce || (independentKeys && !isReducerStateful && Object.keys(outputs).length === 0);
  return {
    isSampled: needsKeySample(partitioner, reducers),
    isDynamic: partitioner.column !== undefined,
    groupsValues: reduce !== undefined || combine !== undefined,
    isReducerStateful,
    canSplitPartitions: isReducerSplittable && output.isConcatenable && output.alternateFormat === undefined,
  };
}

function planOutput({ reduce, output, outputs }: JobSpec): OutputPlan {
  return {
    isBinary: output.isBinary === true,
    writesKeys: reduce === undefined && !output.omitsKey,
    sideOutputNames: Object.keys(outputs),
    writerMemoryBytes: sumBy([output, ...Object.values(outputs)], (format) => format.writerMemoryBytes ?? 0),
  };
}

function validateInputNames(expectedNames: readonly string[], input: PlanOptions["input"]): void {
  const actualNames = [...input.keys()].filter((name) => input.get(name)!.length > 0);
  const usage = expectedNames[0]
    ? `Give ${expectedNames.map((name) => `--input ${name}=PATH`).join(" ")}.`
    : "Give its files, directories or globs after the job file.";
  const unexpected = actualNames.find((name) => !expectedNames.includes(name));
  if (unexpected !== undefined) {
    const reason = unexpected ? `The job has no input called ${unexpected}.` : "The job's inputs have names.";
    throw createUsageError(reason, usage);
  }
  const missing = expectedNames.find((name) => !actualNames.includes(name));
  if (missing !== undefined)
    throw createUsageError(`The job needs ${missing ? `the input ${missing}` : "an input"}.`, usage);
}

/** The output holds each earlier stage's files in `_stage-N`, beside the final stage's side outputs. */
function validateSideOutputNames({ outputs }: JobSpec, stageCount: number): void {
  for (const name of Object.keys(outputs)) {
    const stageNumber = Number(/^stage-([1-9]\d*)$/i.exec(name)?.[1]);
    if (stageNumber < stageCount)
      throw createUsageError(
        `A side output of this chain cannot be called "${name}": _${name} holds the files of stage ${stageNumber}.`,
        "Rename the side output.",
      );
  }
}

/** A param has one value for the entire run, so jobs that declare the same name must give it the same type. */
function mergeParamTypes(jobs: readonly JobSpec[]): ParamTypes {
  const types = new Map<string, ParamTypes[string]>();
  for (const [name, type] of jobs.flatMap(({ params }) => Object.entries(params))) {
    const previousType = types.get(name) ?? type;
    if (previousType.name !== type.name)
      throw createUsageError(
        `The param ${name} is ${previousType.name} in one stage and ${type.name} in another.`,
        "Stages share their params: give it one type, or two names.",
      );
    types.set(name, type);
  }
  return Object.fromEntries(types);
}
