// The driver of one run: lists the inputs, plans the job, sets up a runner and a committer, and commits the output.
import { basename } from "node:path";
import type { JobBundle } from "../bundler/bundle-job.ts";
import { toJobScript } from "../bundler/job-script.ts";
import type { Executor, MemoryBudget } from "../executor/executor.ts";
import { ThreadPoolExecutor } from "../executor/thread-pool-executor.ts";
import { tuneCompiler } from "../executor/v8-flags.ts";
import { InputCache } from "../io/input-cache.ts";
import type { JobSpec } from "../plan/job-spec.ts";
import type { PlannedStage } from "../plan/stage-plan.ts";
import { createPlan, listInputNames, validateOutputs } from "../planner/planner.ts";
import { BadRecordsFile } from "../scheduler/bad-records-file.ts";
import { type CompletedStage, JobScheduler } from "../scheduler/job-scheduler.ts";
import { LocalRunner } from "../scheduler/local-runner.ts";
import { type MemoryRequirements, planMemoryBudget } from "../scheduler/memory-budget.ts";
import type { JobRunner, StageResult } from "../scheduler/runner.ts";
import { FileOutputCommitter } from "../storage/file-output-committer.ts";
import { type FileStatus, STANDARD_STREAM } from "../storage/file-system.ts";
import { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { assertTmpOutsideOutput, ScratchDirectory } from "../storage/local/scratch-directory.ts";
import type { ObjectLocator } from "../storage/objects/remote-object.ts";
import type { CommitterOptions, OutputCommitter } from "../storage/output-committer.ts";
import { isInternalPath, JOB_FILE } from "../storage/output-layout.ts";
import { isObjectPath, isRemotePath } from "../storage/paths.ts";
import type { TableHeader } from "../types/header.ts";
import { isDebugging } from "../util/debugging.ts";
import { formatPath, pluralize } from "../util/formatting.ts";
import { setGcThreshold } from "../util/gc.ts";
import { formatSize, MB, sumBy } from "../util/numbers.ts";
import { runCancellable } from "./cancellation.ts";
import type { CheckpointContext, CheckpointRunner } from "./checkpoint/checkpoint-runner.ts";
import { compactPartFiles } from "./compaction.ts";
import { createDebugExecutor } from "./debug-executor.ts";
import { locateFailure } from "./error-location.ts";
import { assertUnchanged, type InputListing, listInputs, listNamedInputs } from "./input-listing.ts";
import { createStageResult, type JobResult, omitKeys, writeResult } from "./job-result.ts";
import { assertShippable, bundleJobFile, loadJob } from "./load-job.ts";
import { getInputRequirements, measureDecoderWindows, measureStageRequirements } from "./memory-requirements.ts";
import { renameFlagsInResult, rethrowWithOptionNames } from "./option-names.ts";
import { type Path, type ResolvedOptions, type RunOptions, resolveRunOptions } from "./options.ts";
import { hasSideOutputs, type OutputTarget, resolveOutputTarget } from "./output-target.ts";
import { downloadParamFiles } from "./param-files.ts";
import type { Profiler } from "./profile/profiler.ts";
import {
  ConcatenatingCommitter,
  LocalFileCommitter,
  RemoteFileCommitter,
  SingleFileCommitter,
  StdoutCommitter,
} from "./single-file-committers.ts";

const MAX_LISTED_HIDDEN_PATHS = 3;

/** Settings of a run that its caller, not its user, provides. */
export interface DriverOptions {
  /** Further files that the job reads, which `overwrite` must not remove. */
  readonly protectedPaths?: readonly string[];
  /** The job, if the caller has it already. Default: the default export of the bundle. */
  readonly job?: JobSpec;
  /** The files of each input, if the caller has listed them. The job need not read every input. Default: `input` is listed. */
  readonly inputs?: InputListing;
  /** True if `output` is in the caller's scratch directory, so that it needs no lock and no fsync. */
  readonly isOutputTemporary?: boolean;
  /** Receives what tasks write to standard output. Default: `onLog`. */
  readonly onStdout?: (text: string) => void;
  /** Default: a thread pool, for which V8 flags are set. */
  readonly createExecutor?: (budget: MemoryBudget, fileSystems: FileSystemRegistry) => Executor;
  /** Locates the remote objects of `inputs` in the process that listed them. Default: this process does. */
  readonly locateObject?: ObjectLocator;
  /** Default: `planMemoryBudget`. */
  readonly planBudget?: typeof planMemoryBudget;
  /** Awaited after the progress event of the commit, so that an abort in response to it still leaves no output. */
  readonly confirmCommit?: () => Promise<void>;
}

/** The result of a run with `isOutputTemporary`, whose caller decodes the `t.row`s in the output. */
export interface TemporaryJobResult extends JobResult {
  readonly rowHeader?: TableHeader;
}

/** `runJob` for a process that mapshard owns. */
export async function runJob(jobFile: Path, options: RunOptions, driverOptions?: DriverOptions): Promise<JobResult> {
  const run = runBundle(() => bundleJobFile(jobFile), options, driverOptions);
  return run.then(renameFlagsInResult, rethrowWithOptionNames);
}

/** Runs the job that `createBundle` returns. Once this resolves the output is durable; if it rejects there is none. */
export async function runBundle(
  createBundle: () => Promise<JobBundle>,
  runOptions: RunOptions,
  driverOptions: DriverOptions = {},
): Promise<JobResult> {
  const options = resolveRunOptions(runOptions);
  const driver =
    isDebugging() && !options.cluster
      ? new Driver({ ...options, workers: 1 }, { createExecutor: createDebugExecutor, ...driverOptions })
      : new Driver(options, driverOptions);
  return runCancellable(options.signal, driver, () => driver.run(createBundle));
}

/** What a run has set up by the time that its first stage starts. */
interface RunContext {
  readonly bundle: JobBundle;
  readonly stages: readonly PlannedStage[];
  readonly target: OutputTarget;
  readonly inputs: InputListing;
  readonly budget: MemoryBudget;
  readonly committer: OutputCommitter;
  readonly runner: JobRunner;
  readonly inputCache: InputCache;
}

class Driver implements AsyncDisposable {
  private readonly options: ResolvedOptions;
  private readonly driverOptions: DriverOptions;
  private readonly startedAt = new Date();
  private readonly fileSystems: FileSystemRegistry;
  /** Each stops one source of running work. */
  private readonly cancellers: (() => Promise<void>)[] = [];
  /** Disposed of once nothing runs, in reverse order. */
  private readonly resources = new AsyncDisposableStack();
  private executor: Executor | undefined;
  private checkpointRunner: CheckpointRunner | undefined;

  constructor(options: ResolvedOptions, driverOptions: DriverOptions) {
    this.options = options;
    this.driverOptions = driverOptions;
    this.fileSystems = new FileSystemRegistry({ locateObject: driverOptions.locateObject });
  }

  async run(createBundle: () => Promise<JobBundle>): Promise<JobResult> {
    const { options, fileSystems } = this;
    const inputs = this.driverOptions.inputs ?? (await listNamedInputs(options.input, fileSystems));
    fileSystems.pinVersions(inputs.files);
    options.signal?.throwIfAborted();
    const profiler = options.profilePath === undefined ? undefined : await this.startProfiler(options.profilePath);
    const executor = this.startExecutor(inputs.files, profiler);
    await fileSystems.prefetchMetadata(inputs.files);
    const bundle = await createBundle();
    if (options.cluster) assertShippable(bundle);
    const job = this.driverOptions.job ?? (await loadJob(bundle, options.onLog, options.signal));
    const input = this.driverOptions.inputs && new Map(listInputNames(job).map((name) => [name, [name]]));
    const stages = createPlan(job, { ...options, input: input ?? options.input });
    const target = await resolveOutputTarget(options, stages, fileSystems);
    await validateOutputs(stages, target.compress);
    const paramPaths = stages.flatMap(({ plan }) => plan.paramFiles.map(({ path }) => path));
    const paramFiles = (await listInputs(paramPaths, fileSystems)).files;
    const readFiles = [...inputs.files, ...paramFiles];
    await executor.setBudget(await this.planFinalBudget(stages, inputs));

    const scratchDirectory = this.createScratchDirectory();
    const readPaths = [...readFiles.map(({ path }) => path), ...(bundle.sourcePaths ?? [])];
    const committer = await this.setUpCommitter(stages, target, inputs, readPaths, scratchDirectory);
    const runner = await this.createRunner({
      executor,
      bundle,
      stages,
      inputs,
      paramFiles,
      committer,
      scratchDirectory,
    });
    const inputCache = new InputCache(fileSystems, scratchDirectory, options.encoding);
    this.cancellers.push(() => inputCache.close());
    options.signal?.throwIfAborted();

    // Each read of an object verifies its version, but a cluster's tasks pin their own.
    const unpinnedFiles = readFiles.filter(({ path }) => options.cluster || !isObjectPath(path));
    const localStages = await downloadParamFiles(stages, fileSystems, () => scratchDirectory);
    const context = {
      bundle,
      stages: localStages,
      target,
      inputs,
      budget: executor.budget,
      committer,
      runner,
      inputCache,
    };
    let { result, finalStage } = await this.runStages(context).catch(async (error) => {
      // An input that changed is the cause of any failure to read it.
      await assertUnchanged(unpinnedFiles, fileSystems);
      throw error;
    });
    // The workers exit while the commit waits for the disk.
    const workersExit = executor.terminateWorkers();
    await assertUnchanged(unpinnedFiles, fileSystems);
    await this.commit(context, result, finalStage);
    this.checkpointRunner?.clearCheckpoint();
    if (profiler) result = { ...result, profile: await workersExit.then(() => profiler.save(bundle, options.onLog)) };
    if (this.driverOptions.isOutputTemporary)
      return { ...result, rowHeader: finalStage.rowHeader } as TemporaryJobResult;
    return committer instanceof SingleFileCommitter ? { ...result, files: [committer.writtenFile!] } : result;
  }

  async cancel(): Promise<void> {
    await Promise.all(this.cancellers.map((cancel) => cancel()));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.cancel();
    // Closing the executor reset the threshold, but the clean-up may remove 100,000 files.
    setGcThreshold(this.executor?.budget.mainGcThresholdBytes ?? Infinity);
    await this.resources.disposeAsync().finally(() => setGcThreshold(Infinity));
  }

  private async startProfiler(path: string): Promise<Profiler> {
    return this.resources.use(new (await import("./profile/profiler.ts")).Profiler(path));
  }

  /** Workers start on a provisional budget, so that their start-up overlaps the bundling of the job. */
  private startExecutor(files: readonly FileStatus[], profiler: Profiler | undefined): Executor {
    const { fileSystems } = this;
    const { memory, workers, cluster, onLog } = this.options;
    const { planBudget = planMemoryBudget, createExecutor, onStdout = onLog } = this.driverOptions;
    const budget = planBudget(memory, workers, this.getInitialRequirements(files));
    const executor =
      createExecutor?.(budget, fileSystems) ??
      new ThreadPoolExecutor(budget, {
        fileSystems,
        onLog: (text, isStdout) => (isStdout ? onStdout : onLog)(text),
        profileWorker: profiler?.addWorker,
      });
    fileSystems.setCacheBytes(budget.readCacheBytes);
    this.executor = executor;
    this.cancellers.push(() => executor.close());
    const inputBytes = sumBy(files, ({ size }) => size);
    if (!createExecutor) tuneCompiler(inputBytes, budget);
    if (!cluster) executor.startWorkers(Math.ceil(inputBytes / MB) || 1);
    return executor;
  }

  private getInitialRequirements(files: readonly FileStatus[]): MemoryRequirements {
    const { encoding, output, checkpoint } = this.options;
    return {
      ...getInputRequirements(files, encoding),
      writesObjects: isObjectPath(output),
      usesCheckpoint: checkpoint !== undefined,
    };
  }

  private async planFinalBudget(stages: readonly PlannedStage[], inputs: InputListing): Promise<MemoryBudget> {
    const { memory, workers, cluster } = this.options;
    const { planBudget = planMemoryBudget } = this.driverOptions;
    return planBudget(memory, workers, {
      ...this.getInitialRequirements(inputs.files),
      ...(await measureStageRequirements(stages, inputs.filesByName, this.fileSystems)),
      decoderWindows: cluster ? [] : await measureDecoderWindows(inputs.files, this.fileSystems),
    });
  }

  private createScratchDirectory(): string {
    const { tmp, output } = this.options;
    assertTmpOutsideOutput(tmp, output);
    return this.resources.use(new ScratchDirectory(tmp)).path;
  }

  private async setUpCommitter(
    stages: readonly PlannedStage[],
    target: OutputTarget,
    inputs: InputListing,
    readPaths: readonly string[],
    scratchDirectory: string,
  ): Promise<OutputCommitter> {
    const { overwrite, signal, onLog } = this.options;
    const protectedPaths = [...readPaths, ...(this.driverOptions.protectedPaths ?? [])];
    const committer = await this.createCommitter(stages, target, {
      overwrite,
      protectedPaths,
      scratchDirectory,
      signal,
      onLog,
      replacesPartFiles: target.isCompacted,
      inputBytes: sumBy(inputs.files, ({ kind, size }) => (kind === "pipe" ? Infinity : size)),
    });
    this.resources.defer(() => committer.abortJob());
    await committer.setupJob();
    return committer;
  }

  private async createCommitter(
    stages: readonly PlannedStage[],
    { isSingleFile, compress }: OutputTarget,
    options: CommitterOptions,
  ): Promise<OutputCommitter> {
    const { fileSystems } = this;
    const { output, onLog } = this.options;
    if (this.driverOptions.isOutputTemporary) return new FileOutputCommitter(fileSystems.getStaging(output), output);
    if (output !== STANDARD_STREAM && !isSingleFile)
      return (await fileSystems.get(output)).createCommitter(output, options);
    const { job, plan } = stages.at(-1)!;
    const fileOptions = {
      ...options,
      format: job.output,
      hasSideOutputs: hasSideOutputs(stages),
      hasOnePartFile: plan.reducers === 1 && !plan.shuffle!.isDynamic,
      compress,
      onLog,
    };
    if (output === STANDARD_STREAM) return new StdoutCommitter(fileOptions);
    if (!isRemotePath(output)) return new LocalFileCommitter(output, fileOptions);
    const fileSystem = await fileSystems.get(output);
    if (!fileSystem.createObjectCommitter) return new RemoteFileCommitter(output, fileOptions, fileSystems);
    const { ObjectFileCommitter } = await import("./object-file-committer.ts");
    return new ObjectFileCommitter(output, fileOptions, fileSystems, fileSystem);
  }

  private async createRunner(run: Omit<CheckpointContext, "fileSystems" | "options">): Promise<JobRunner> {
    const { fileSystems, options } = this;
    const { cluster, signal } = options;
    const { executor, bundle, committer, scratchDirectory } = run;
    const context = { script: toJobScript(bundle), committer, fileSystems, scratchDirectory };
    if (options.checkpoint !== undefined) {
      const { createCheckpointRunner } = await import("./checkpoint/checkpoint-runner.ts");
      this.checkpointRunner = await createCheckpointRunner({ ...run, ...context, options }, this.resources);
      return this.checkpointRunner;
    }
    const localRunner = new LocalRunner({ ...context, executor });
    if (cluster === undefined) return localRunner;
    const { createClusterRunner } = await import("./cluster-runner.ts");
    const runner = await createClusterRunner({
      ...context,
      cluster,
      output: options.output,
      inputs: run.inputs.files,
      sampler: localRunner,
      signal,
    });
    this.cancellers.push(() => runner.cancel());
    return this.resources.use(runner);
  }

  private async runStages(
    context: RunContext,
  ): Promise<{ result: JobResult; finalStage: CompletedStage<StageResult> }> {
    const { options, fileSystems } = this;
    const { bundle, stages, target, inputs, budget, committer, runner, inputCache } = context;
    const compressesStream = committer instanceof ConcatenatingCommitter && committer.compressesOutput;
    const scheduler = new JobScheduler({
      stages,
      runner,
      inputFiles: inputs.filesByName,
      inputCache,
      fileSystems,
      options: {
        ...options,
        workerCount: budget.workerCount,
        compress: compressesStream ? undefined : target.compress,
        maxFileSize: target.isCompacted ? undefined : options.maxFileSize,
        concatenatesFiles: committer instanceof ConcatenatingCommitter,
      },
    });
    const badRecords = new BadRecordsFile({
      committer,
      fileSystems,
      openInput: (path) => inputCache.open(path),
      maxReadBytes: runner.maxDriverReadBytes,
      isIntermediate: scheduler.isIntermediate,
    });
    const runFields = { job: basename(bundle.path), workers: budget.workerCount, memory: options.memory };
    const results: JobResult[] = [];
    let finalStage!: CompletedStage<StageResult>;
    try {
      for await (finalStage of scheduler.runStages()) {
        let files = await badRecords.mergeLists(finalStage.outputDirectory, finalStage.result.files);
        if (target.isCompacted && finalStage.plan.isFinal) {
          // The copy needs the memory that the workers hold.
          await this.executor!.terminateWorkers();
          files = await compactPartFiles(files, finalStage, { ...options, committer, fileSystems });
        }
        results.push({ ...createStageResult(finalStage, runFields), files });
      }
    } catch (error) {
      await runner.cancel();
      throw await locateFailure(error, bundle, inputCache, runner.maxDriverReadBytes);
    }
    return { result: this.createRunResult(context, results, badRecords.getNotes()), finalStage };
  }

  /** The result of the final stage, with the input and the time of the entire run, and the results of the other stages. */
  private createRunResult(
    context: RunContext,
    stageResults: readonly JobResult[],
    notes: readonly string[],
  ): JobResult {
    const { inputs, inputCache } = context;
    const finalResult = stageResults.at(-1)!;
    const bytes = sumBy(inputs.files, ({ path, kind, size }) =>
      kind === "pipe" ? inputCache.getMaterialized(path)!.storedBytes : size,
    );
    const checkpoint = this.checkpointRunner?.getSummary();
    return {
      ...finalResult,
      input: { ...finalResult.input, files: inputs.files.length, bytes },
      startedAt: this.startedAt.toISOString(),
      seconds: (Date.now() - this.startedAt.getTime()) / 1000,
      notes: [...this.getNotes(context), ...finalResult.notes, ...notes, ...(checkpoint ? [checkpoint.summary] : [])],
      ...(checkpoint && { checkpoint }),
      ...(stageResults.length > 1 && { stages: stageResults.slice(0, -1) }),
    };
  }

  private getNotes({ budget, inputs, target }: RunContext): string[] {
    const { workers, memory } = this.options;
    const { workerCount, deficitBytes } = budget;
    const { filesByName } = inputs;
    const hiddenPaths = inputs.hiddenPaths.filter((path) => !isInternalPath(path));
    const unlistedCount = hiddenPaths.length - MAX_LISTED_HIDDEN_PATHS;
    const hiddenList =
      hiddenPaths.slice(0, MAX_LISTED_HIDDEN_PATHS).map(formatPath).join(", ") +
      (unlistedCount > 0 ? ` and ${unlistedCount} more` : "");
    return [
      workerCount < workers &&
        `${formatSize(memory)} of memory is enough for ${pluralize(workerCount, "worker")}, not ${workers}.`,
      deficitBytes > 0 && `Even one worker needs about ${formatSize(memory + deficitBytes)} to hold the input's pages.`,
      hiddenPaths.length > 0 && `Skipped ${hiddenList}: a name that starts with _ or . is not input.`,
      filesByName.values().some((files) => files.length === 0) && "An input has no files to read.",
      target.note,
    ].filter((note) => typeof note === "string");
  }

  /** The side outputs and metrics of each earlier stage are committed with the rest, under `_stage-N/`. */
  private async commit(context: RunContext, result: JobResult, finalStage: CompletedStage<StageResult>): Promise<void> {
    const { stages, committer, runner } = context;
    const { saveKeys, onProgress, signal } = this.options;
    const savedStages = result.stages?.map((stage) => (saveKeys ? stage : omitKeys(stage, false)));
    for (const [id, savedStage] of savedStages?.entries() ?? []) {
      const directoryName = `_stage-${id + 1}`;
      writeResult(committer.createFile(`${directoryName}/${JOB_FILE}`), savedStage);
      await runner.addSideOutputs(stages[id]!.plan, directoryName);
    }
    onProgress?.({ phase: "commit", fraction: 0, bytes: sumBy(result.files, ({ bytes }) => bytes) });
    await runner.deliverOutput?.();
    await this.driverOptions.confirmCommit?.();
    signal?.throwIfAborted();
    const savedResult = saveKeys || finalStage.plan.output.writesKeys ? result : omitKeys(result, true);
    writeResult(committer.createFile(JOB_FILE), { ...savedResult, stages: savedStages });
    if (committer instanceof ConcatenatingCommitter) committer.setFiles(result.files, finalStage.rowHeader);
    await committer.commitJob();
  }
}
