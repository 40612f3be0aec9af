// The scheduler's backend for `explain`: runs each stage on a sample of its input, and writes nothing to disk.
import type { JobScript } from "../../bundler/job-script.ts";
import type { Executor } from "../../executor/executor.ts";
import type { InputCache } from "../../io/input-cache.ts";
import type { InputFile, InputFiles, Split } from "../../plan/split.ts";
import type { PlannedStage, StagePlan } from "../../plan/stage-plan.ts";
import { planSampleRanges } from "../../planner/sample-ranges.ts";
import { isNonSplittable } from "../../scheduler/input-probe.ts";
import { LocalRunner } from "../../scheduler/local-runner.ts";
import type { Runner, Stage, StageOutput } from "../../scheduler/runner.ts";
import { FileOutputCommitter } from "../../storage/file-output-committer.ts";
import type { StagingFileSystem } from "../../storage/file-system.ts";
import type { FileSystemRegistry } from "../../storage/file-system-registry.ts";
import { readFileBytes } from "../../storage/file-utils.ts";
import { BAD_RECORDS } from "../../tasks/counters.ts";
import type { DryRunResult, DryRunTask } from "../../tasks/dry-run/dry-run-task.ts";
import type { SampleTask, SampleTaskResult } from "../../tasks/sample-task.ts";
import { createUsageError } from "../../util/errors.ts";
import { KB, MB, sumBy } from "../../util/numbers.ts";
import type { Explanation } from "./explanation.ts";

const SCRATCH_DIRECTORY = "memory://explain";

const MAX_UNSAMPLED_BYTES = 2 * MB;
const SAMPLE_BYTES = MB;
const SAMPLE_RANGE_COUNT = 256;
/** Each file adds this to the cost of reading an input, like Spark's `openCostInBytes`. */
const OPEN_COST_BYTES = SAMPLE_BYTES / SAMPLE_RANGE_COUNT;
/** If fewer ranges contain the start of a record, the stage runs again on a sample up to `MAX_SAMPLE_GROWTH` times as large. */
const MIN_NON_EMPTY_RANGES = 24;
const MAX_SAMPLE_GROWTH = 32;

/** For each input, the limits on the prefixes that are decoded from its non-splittable files. */
const MAX_PREFIX_BYTES = 8 * MB;
const MAX_PREFIX_FILES = 32;
/** Decoded after a prefix, to complete the last record that starts in it. */
const READ_AHEAD_BYTES = 256 * KB;

export interface DryRunRunnerOptions {
  readonly executor: Executor;
  readonly script: JobScript;
  readonly fileSystems: FileSystemRegistry;
  readonly inputCache: InputCache;
}

export interface DryRunStageResult
  extends Omit<DryRunResult, "partFiles">,
    StageOutput,
    Pick<Explanation, "coverage" | "input"> {}

export class DryRunRunner implements Runner<DryRunStageResult> {
  readonly maxDriverReadBytes = Infinity;
  private readonly options: DryRunRunnerOptions;
  /** Configures the executor, and runs the sample tasks of `byRange()` and `balanced()` as a real run does. */
  private readonly localRunner: LocalRunner;
  /** Holds the part files between stages. */
  private readonly memoryFileSystem: StagingFileSystem;
  /** By stage id: the files before `prepareInputs` replaced any, and whether that omitted some of their content. */
  private readonly stageInputs = new Map<number, { readonly files: InputFile[]; readonly isPrefix: boolean }>();
  /** The stages whose part files differ from those of a real run. */
  private readonly incompleteStageIds = new Set<number | undefined>();

  constructor(options: DryRunRunnerOptions) {
    this.options = options;
    this.memoryFileSystem = options.fileSystems.getStaging(SCRATCH_DIRECTORY);
    const committer = new FileOutputCommitter(this.memoryFileSystem, `${SCRATCH_DIRECTORY}/output`);
    this.localRunner = new LocalRunner({ ...options, committer, scratchDirectory: SCRATCH_DIRECTORY });
  }

  getOutputDirectory(plan: StagePlan): string {
    return this.localRunner.getOutputDirectory(plan);
  }

  sample(stage: Stage, tasks: readonly SampleTask[]): Promise<SampleTaskResult[]> {
    return this.localRunner.sample(stage, tasks);
  }

  async prepareInputs({ plan, job }: PlannedStage, inputs: InputFiles): Promise<InputFiles> {
    const prepared: (readonly InputFile[])[] = [];
    let isPrefix = false;
    for (const [index, files] of inputs.entries()) {
      const { isBinary, name } = job.inputs[index]!.format;
      if (plan.inputs[index]!.stageId !== undefined) prepared.push(await this.attachContent(files));
      else if (!isBinary) {
        const prefixes = await decodePrefixes(files, this.options.inputCache);
        prepared.push(prefixes.files);
        isPrefix ||= prefixes.isTruncated;
      } else if (files.every(({ kind }) => kind !== "pipe")) prepared.push(files);
      else throw createUsageError(`explain cannot sample ${name} from a pipe.`, "Save the input to a file first.");
    }
    this.stageInputs.set(plan.id, { files: inputs.flat(), isPrefix });
    return prepared;
  }

  prepareBroadcast(files: readonly InputFile[]): Promise<InputFile[]> {
    return this.attachContent(files);
  }

  async runStage(stage: Stage): Promise<DryRunStageResult> {
    const { plan, outputDirectory } = stage;
    const { files, isPrefix } = this.stageInputs.get(plan.id)!;
    const upstreamIds = [...plan.inputs.map(({ stageId }) => stageId), ...plan.broadcastStageIds];
    const isDerived = upstreamIds.some((stageId) => this.incompleteStageIds.has(stageId));
    const { partFiles, ...result } = await this.runOnSample(stage, isPrefix, isDerived);
    if (!result.isOutputComplete) this.incompleteStageIds.add(plan.id);
    for (const [name, content] of partFiles) await this.memoryFileSystem.write(`${outputDirectory}/${name}`, content);
    return {
      ...result,
      coverage: isDerived ? "derived" : isPrefix ? "start" : result.isSample ? "sample" : "all",
      input: { files: files.length, bytes: sumBy(files, ({ size }) => size) },
      files: Array.from(partFiles, ([name, { length }]) => ({ name, bytes: length, records: 0 })),
      counters: { [BAD_RECORDS]: result.badRecordCount },
    };
  }

  /** A worker thread cannot open this thread's memory file system, so the content is sent with the splits. */
  private attachContent(files: readonly InputFile[]): Promise<InputFile[]> {
    return Promise.all(
      files.map(async (file) => ({ ...file, spool: await readFileBytes(this.memoryFileSystem, file.path) })),
    );
  }

  private async runOnSample(stage: Stage, isPrefix: boolean, isDerived: boolean): Promise<DryRunResult> {
    this.localRunner.configureExecutor(stage);
    const createTask = (growth: number): DryRunTask => ({
      ...planSample(stage, isPrefix, growth),
      isPrefix,
      isDerived,
      keepsOutput: !stage.plan.isFinal,
    });
    const { runTask } = this.options.executor;
    const task = createTask(1);
    const result = await runTask({ kind: "dryRun", task });
    const nonEmptyRangeCount = result.read.places;
    if (result.failure || !task.hasSampleRanges || nonEmptyRangeCount >= MIN_NON_EMPTY_RANGES) return result;
    // The records are long, or are stored in blocks.
    const growth = Math.min((2 * MIN_NON_EMPTY_RANGES) / nonEmptyRangeCount, MAX_SAMPLE_GROWTH);
    return runTask({ kind: "dryRun", task: createTask(growth) });
  }
}

/** Returns the stage's own splits for a small input, and sample ranges otherwise. `growth` multiplies both size limits. */
function planSample(
  { inputs, splits }: Stage,
  isPrefix: boolean,
  growth: number,
): Pick<DryRunTask, "splits" | "hasSampleRanges" | "inputBytes"> {
  const inputBytes = sumBy(inputs.flat(), (file) => file.size);
  const costBytes = inputBytes + inputs.flat().length * OPEN_COST_BYTES;
  if (costBytes <= MAX_UNSAMPLED_BYTES * growth && !isPrefix) return { splits, hasSampleRanges: false, inputBytes };
  const sampleBytes = Math.max(inputBytes * Math.min((SAMPLE_BYTES * growth) / costBytes, 1), SAMPLE_RANGE_COUNT);
  const rangeSplits = planSampleRanges(inputs, SAMPLE_RANGE_COUNT, sampleBytes);
  const sampleSplits = inputs.flatMap((files, inputIndex) => {
    const inputSplits = rangeSplits.filter((split) => split.input === inputIndex);
    return [...planHeadSplit(files, inputIndex, inputSplits[0]), ...inputSplits];
  });
  return { splits: sampleSplits.map((split, index) => ({ ...split, index })), hasSampleRanges: true, inputBytes };
}

/** The first records of each input are always read: they are the examples, and the ranges could miss a small input. */
function planHeadSplit(files: readonly InputFile[], inputIndex: number, nextSplit: Split | undefined): Split[] {
  const file = files.find(({ size }) => size > 0);
  if (file === undefined) return [];
  const { path, spool, size } = file;
  const nextRange = nextSplit?.ranges[0];
  const end = Math.min(size, OPEN_COST_BYTES, nextRange?.path === path ? nextRange.start : Infinity);
  return end > 0 ? [{ index: 0, input: inputIndex, ranges: [{ path, spool, start: 0, end }] }] : [];
}

/** Replaces non-splittable files with decoded prefixes in memory. `isTruncated` is true if that omits any content. */
async function decodePrefixes(
  files: readonly InputFile[],
  inputCache: InputCache,
): Promise<{ files: InputFile[]; isTruncated: boolean }> {
  const nonSplittable: InputFile[] = [];
  for (const file of files)
    if (file.kind === "pipe" || (await isNonSplittable(file, inputCache))) nonSplittable.push(file);
  const stride = Math.ceil(nonSplittable.length / MAX_PREFIX_FILES);
  const selected = nonSplittable.filter((_, index) => index % stride === 0);
  const prefixBytes = Math.floor(MAX_PREFIX_BYTES / selected.length);
  const replacements = new Map<InputFile, InputFile[]>(nonSplittable.map((file) => [file, []]));
  let isTruncated = stride > 1;
  for (const file of selected) {
    const spool = await inputCache.cachePrefix(file, prefixBytes + READ_AHEAD_BYTES);
    const isComplete = spool.length < prefixBytes + READ_AHEAD_BYTES;
    replacements.set(file, [{ path: file.path, size: isComplete ? spool.length : prefixBytes, spool }]);
    isTruncated ||= !isComplete;
  }
  return { files: files.flatMap((file) => replacements.get(file) ?? file), isTruncated };
}
