// The runner of `testJob`: a `LocalRunner` on one inline worker, which also records the pairs that each stage writes.
import type { MemoryBudget } from "../executor/executor.ts";
import { InlineExecutor } from "../executor/inline-executor.ts";
import { needsKeySample } from "../partitioners/partitioner.ts";
import type { AnyEmit, JobSpec, MapCallback } from "../plan/job-spec.ts";
import type { InputFiles } from "../plan/split.ts";
import type { PlannedStage, StagePlan } from "../plan/stage-plan.ts";
import { planSplits } from "../planner/splits.ts";
import { planKeyRanges } from "../scheduler/key-sampling.ts";
import { LocalRunner } from "../scheduler/local-runner.ts";
import type { Runner, Stage, StageResult } from "../scheduler/runner.ts";
import { DEFAULT_BLOCK_BYTES } from "../shuffle/run-writer.ts";
import { FileOutputCommitter } from "../storage/file-output-committer.ts";
import type { FileSystemRegistry } from "../storage/file-system-registry.ts";
import type { MemoryFileSystem } from "../storage/memory/memory-file-system.ts";
import { BAD_RECORD_LOG_DIRECTORY, isPartFile } from "../storage/output-layout.ts";
import { MAP_COUNTERS, sumCounters } from "../tasks/counters.ts";
import type { SampleTask, SampleTaskResult } from "../tasks/sample-task.ts";
import { MB } from "../util/numbers.ts";
import { createArrayInputFormat, createRecordingOutputFormat, type PairList } from "./test-formats.ts";

/** Nothing spills, and no garbage collection is forced. */
const TEST_BUDGET: MemoryBudget = {
  workerCount: 1,
  youngGenerationBytes: Infinity,
  arenaBytes: MB,
  gcThresholdBytes: Infinity,
  mainGcThresholdBytes: Infinity,
  isLowMemory: false,
  blockStoreBytes: Infinity,
  blockSize: DEFAULT_BLOCK_BYTES,
  maxDenseIndexEntries: Infinity,
  deficitBytes: 0,
};

/** No input name has a colon, so these paths differ from those of the inputs. */
const OUTPUT_DIRECTORY = "test:output";
const SCRATCH_DIRECTORY = "test:scratch";

export interface TestStageResult extends StageResult {
  /** In the order of the file names. */
  readonly parts: PairList[];
  readonly outputs: Record<string, PairList>;
  /** Returns the text of each file by name. Only for the final stage, whose files are not removed. */
  readFiles(): Record<string, string>;
}

/** A stage's result, with the path of each of its files by name. */
type LocatedResult = StageResult & { readonly paths: ReadonlyMap<string, string> };

export class TestRunner implements Runner<TestStageResult>, AsyncDisposable {
  readonly maxDriverReadBytes = Infinity;
  private readonly fileSystem: MemoryFileSystem;
  private readonly localRunner: LocalRunner;
  /** The job of the running tasks. */
  private job!: JobSpec;

  /** `fileSystem` is the default file system of `fileSystems`. */
  constructor(fileSystem: MemoryFileSystem, fileSystems: FileSystemRegistry) {
    this.fileSystem = fileSystem;
    this.localRunner = new LocalRunner({
      executor: new InlineExecutor(TEST_BUDGET, { fileSystems, loadJob: () => this.job }),
      committer: new FileOutputCommitter(fileSystem, OUTPUT_DIRECTORY),
      fileSystems,
      scratchDirectory: SCRATCH_DIRECTORY,
    });
  }

  getOutputDirectory(plan: StagePlan): string {
    return this.localRunner.getOutputDirectory(plan);
  }

  /** Each file is one split, so none needs a probe. */
  async prepareInputs(_stage: PlannedStage, files: InputFiles): Promise<InputFiles> {
    return files;
  }

  sample(stage: Stage, tasks: readonly SampleTask[]): Promise<SampleTaskResult[]> {
    this.job = stage.job;
    return this.localRunner.sample(stage, tasks);
  }

  async runStage(stage: Stage): Promise<TestStageResult> {
    const pairsByFile = new Map<string, PairList>();
    const sideOutputs = Object.entries(stage.job.outputs);
    const job: JobSpec = {
      ...stage.job,
      output: createRecordingOutputFormat(stage.job.output, pairsByFile),
      outputs: Object.fromEntries(
        sideOutputs.map(([name, format]) => [name, createRecordingOutputFormat(format, pairsByFile)]),
      ),
    };
    const { paths, ...result } = await (needsKeySample(job.partitioner, stage.plan.reducers)
      ? this.runSampledStage({ ...stage, job })
      : this.runTasks({ ...stage, job }));
    const listPairs = (isIncluded: (fileName: string) => boolean) =>
      [...pairsByFile.keys()]
        .filter(isIncluded)
        .sort()
        .map((fileName) => pairsByFile.get(fileName)!);
    const readFile = (name: string) => this.fileSystem.readFile(paths.get(name)!).toString();
    const outputFiles = result.files.filter(({ name }) => !name.startsWith(BAD_RECORD_LOG_DIRECTORY));
    return {
      ...result,
      parts: listPairs(isPartFile),
      outputs: Object.fromEntries(
        sideOutputs.map(([name]) => [name, listPairs((fileName) => fileName.startsWith(`_${name}/`)).flat()]),
      ),
      readFiles: () => Object.fromEntries(outputFiles.map(({ name }) => [name, readFile(name)])),
    };
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.localRunner.cancel();
  }

  private async runTasks(stage: Stage): Promise<LocatedResult> {
    this.job = stage.job;
    const result = await this.localRunner.runStage(stage);
    return { ...result, paths: new Map(result.files.map(({ name }) => [name, `${stage.outputDirectory}/${name}`])) };
  }

  /**
   * All tasks share one instance of the job, whose `map` must see each record once. So a map-only pass collects the
   * pairs, and the sample and the shuffle read those.
   */
  private async runSampledStage(stage: Stage): Promise<LocatedResult> {
    const { plan, job, config } = stage;
    const pairs: PairList = [];
    const write: AnyEmit = (key, value) => void pairs.push([job.key!.codec.copy(key), job.value!.codec.copy(value)]);
    const mapResult = await this.runTasks({
      ...stage,
      plan: { ...plan, isFinal: false, reducers: 0, shuffle: undefined },
      job: { ...job, output: { name: "pairs", isConcatenable: false, openWriter: () => ({ write }) } },
      config: { ...config, reducers: 0 },
      outputDirectory: `${SCRATCH_DIRECTORY}/map-${plan.id}`,
    });

    const each: MapCallback = (pair, emit) => emit(...(pair as PairList[number]));
    const replayJob = { ...job, inputs: [{ format: createArrayInputFormat(pairs), map: { each } }] };
    const path = `${SCRATCH_DIRECTORY}/pairs`;
    await this.fileSystem.write(path, new Uint8Array(0));
    const inputs = [[{ path, size: 0 }]];
    const replayStage = { ...stage, job: replayJob, inputs, splits: planSplits(replayJob, plan.reducers, inputs) };
    const keyRanges = await planKeyRanges(job, plan.reducers, inputs, (tasks) => this.sample(replayStage, tasks));
    const result = await this.runTasks({ ...replayStage, config: { ...config, keyRanges } });

    // The map counters of the replay would count each pair again.
    const reduceCounters = Object.entries(result.counters).filter(
      ([name]) => !MAP_COUNTERS.some((each) => each === name),
    );
    const files = [...result.files, ...mapResult.files.filter(({ name }) => !isPartFile(name))];
    return {
      ...result,
      counters: sumCounters([new Map(Object.entries(mapResult.counters)), new Map(reduceCounters)], plan.reducers),
      files,
      paths: new Map([...mapResult.paths, ...result.paths]),
    };
  }
}
