// Runs the query of an action: on the calling thread if its input is small or its closures cannot be copied, and
// otherwise in a driver process. Both paths run the same jobs on the same scheduler.
import { dirname } from "node:path";
import type { JobBundle } from "../bundler/bundle-job.ts";
import type { DriverChild } from "../driver/driver-child.ts";
import { DriverProcess } from "../driver/driver-process.ts";
import type { InputListing } from "../driver/input-listing.ts";
import type { JobResult } from "../driver/job-result.ts";
import { renameFlagsInResult } from "../driver/option-names.ts";
import { type RunOptions, resolveRunOptions } from "../driver/options.ts";
import { type DriverOptions, runBundle } from "../driver/run-job.ts";
import type { MemoryBudget } from "../executor/executor.ts";
import { InlineExecutor, type InlineOptions } from "../executor/inline-executor.ts";
import { type JobSpec, listJobs } from "../plan/job-spec.ts";
import { planMemoryBudget } from "../scheduler/memory-budget.ts";
import { DEFAULT_BLOCK_BYTES } from "../shuffle/run-writer.ts";
import { STANDARD_STREAM } from "../storage/file-system.ts";
import { KB, MB, sumBy } from "../util/numbers.ts";
import { rethrowActionError, writeLog } from "./action-context.ts";
import type { ActionOptions } from "./action-options.ts";
import { CancellationScope } from "./cancellation-points.ts";
import { UncopyableError } from "./capture/errors.ts";
import { captureSnapshot } from "./capture/snapshot.ts";
import { assertColumnsExist } from "./column-check.ts";
import { commandScope } from "./command-scope.ts";
import { acquireDriver, MAX_INLINE_INPUT_BYTES, usesOriginalCallbacks } from "./early-driver.ts";
import { type LogicalNode, listNodes } from "./logical-plan.ts";
import { type CompiledQuery, compileQuery, type Query } from "./planner/query-planner.ts";
import { resolveSources } from "./sources.ts";
import { createTemporaryDirectory, runBlockingCode, runUntilInterrupted } from "./temporary-files.ts";

/** The cost of opening a file, as a number of bytes read. */
const OPEN_COST_BYTES = KB;
/** Larger buffers would trigger garbage collections of the caller's heap. If the rows multiply, they spill to disk. */
const SMALL_RUN_ARENA_BYTES = 4 * MB;
const SMALL_RUN_BLOCK_STORE_BYTES = 2 * MB;
const SMALL_RUN_BLOCK_BYTES = DEFAULT_BLOCK_BYTES / 4;

/** For each `onLog`, the warnings that it has received, so that an action in a loop does not repeat them. */
const loggedWarnings = new WeakMap<object, Set<string>>();

export interface QueryOptions extends Omit<RunOptions, "input"> {
  /** True if `output` is directly inside a result of `createTemporaryDirectory`. */
  readonly isOutputTemporary?: boolean;
}

interface RunnerOptions extends QueryOptions {
  readonly idleChild: DriverChild | undefined;
}

type QueryIdentity = Pick<JobBundle, "fingerprints" | "actionId">;

export interface QueryResult {
  readonly result: JobResult;
  readonly compiled: CompiledQuery;
}

/** Runs `query`, which may have `source` nodes, and commits its rows to `options.output`. */
export async function runQuery(query: Query, options: QueryOptions): Promise<QueryResult> {
  await using idleChild = acquireDriver(query.root, options);
  using plan = await resolveSources(query.root, options);
  const resolvedQuery = { ...query, root: plan.root };
  const run = (signal: AbortSignal) =>
    options.checkpoint === undefined
      ? new QueryRunner(resolvedQuery, { ...options, signal, idleChild }).run()
      : runWithCheckpoint(resolvedQuery, { ...options, signal, idleChild });
  try {
    await assertColumnsExist(plan.root, options.signal);
    const { result, compiled } = await runUntilInterrupted(options.signal, run);
    return { result: commandScope.getStore() ? result : renameFlagsInResult(result), compiled };
  } catch (error) {
    options.signal?.throwIfAborted();
    rethrowActionError(error);
  }
}

async function runWithCheckpoint(unidentifiedQuery: Query, options: RunnerOptions): Promise<QueryResult> {
  const { identifyQuery, runWithActionId } = await import("./plan-fingerprint.ts");
  const run = async (actionId?: string) => {
    const { query, fingerprints } = await identifyQuery(unidentifiedQuery);
    return new QueryRunner(query, options, { fingerprints, actionId }).run();
  };
  return options.isOutputTemporary ? runWithActionId(String(options.checkpoint), run) : run();
}

/** True if the plan, whose sources are scans, runs on the calling thread even though its closures can be copied. */
export function isSmallRun(root: LogicalNode, { workers = 1, runner }: ActionOptions): boolean {
  const { files } = listScanFiles(root);
  const costBytes = sumBy(files, ({ kind, size }) => (kind === "pipe" ? Infinity : size + OPEN_COST_BYTES));
  const isSmall = costBytes <= MAX_INLINE_INPUT_BYTES + OPEN_COST_BYTES;
  // A command has listeners for signals, which only an idle main thread can run.
  return isSmall && workers === 1 && runner === undefined && commandScope.getStore() === undefined;
}

/** True if `error` makes a run with `options` use the calling thread, as opposed to failing. */
export function causesFallback(error: unknown, { runner = "local" }: ActionOptions): error is UncopyableError {
  return error instanceof UncopyableError && runner === "local";
}

function listScanFiles(root: LogicalNode): InputListing {
  const scans = listNodes(root).filter((node) => node.kind === "scan");
  const filesByName = new Map(scans.map(({ inputName, files }) => [inputName, files]));
  const hiddenPaths = [...new Set(scans.flatMap(({ hiddenPaths = [] }) => hiddenPaths))];
  return { filesByName, files: [...filesByName.values()].flat(), hiddenPaths };
}

class QueryRunner {
  private readonly query: Query;
  private readonly options: RunOptions;
  private readonly driverOptions: Required<Pick<DriverOptions, "inputs" | "isOutputTemporary">>;
  private readonly identity: QueryIdentity | undefined;
  private readonly idleChild: DriverChild | undefined;
  private readonly command = commandScope.getStore();

  constructor(
    query: Query,
    { isOutputTemporary = false, idleChild, ...options }: RunnerOptions,
    identity?: QueryIdentity,
  ) {
    this.idleChild = idleChild;
    this.query = query;
    this.identity = identity;
    this.options = { ...options, input: [] };
    this.driverOptions = { inputs: listScanFiles(query.root), isOutputTemporary };
  }

  async run(): Promise<QueryResult> {
    const { query, options } = this;
    try {
      if (usesOriginalCallbacks(options)) return await this.runInline(query);
      if (!isSmallRun(query.root, options)) return await this.runOnWorkers();
      // Restoring the snapshot gives the callbacks read-only copies, as on workers, so behaviour is the same for any input size.
      return await this.runInline(await (await captureSnapshot(query)).restore());
    } catch (error) {
      if (!causesFallback(error, options)) throw error;
      this.warnOfFallback(error);
      return await this.runInline(query);
    }
  }

  private async runOnWorkers(): Promise<QueryResult> {
    const { query, options, driverOptions, command } = this;
    let compiled!: CompiledQuery;
    let bundleError: unknown;
    // It is called once the driver has started, so that it overlaps the start-up of the process and its workers.
    const createBundle = async () => {
      try {
        compiled = await compileQuery(query);
        const bundle = await (await captureSnapshot(query)).createBundle(options.runner ?? "local");
        return { ...bundle, ...this.identity, path: command?.modulePath ?? bundle.path };
      } catch (error) {
        bundleError = error;
        throw error;
      }
    };
    const run = command
      ? runBundle(createBundle, options, { ...command.driverOptions, ...driverOptions })
      : this.createDriverProcess().run({ name: "run", ...driverOptions }, createBundle, options, this.idleChild);
    // An error that has been through the driver process has lost its class.
    const result = await run.catch((error) => Promise.reject(bundleError ?? error));
    return { result, compiled };
  }

  private createDriverProcess(): DriverProcess<JobResult> {
    const { options, driverOptions } = this;
    const keepsStdout = options.onLog === undefined && options.output !== STANDARD_STREAM;
    return new DriverProcess({
      ...resolveRunOptions(options),
      // The process inherits each descriptor that these paths name.
      input: new Map([["", driverOptions.inputs.files.map(({ path }) => path)]]),
      onStdout: keepsStdout ? writeToStdout : undefined,
    });
  }

  private async runInline(query: Query): Promise<QueryResult> {
    const { options, command } = this;
    const compiled = await compileQuery(query);
    const jobs = listJobs(compiled.job);
    // The driver's scratch directory must be inside one that is removed if the process exits.
    using directory = this.driverOptions.isOutputTemporary ? undefined : createTemporaryDirectory(options);
    const tmp = directory?.path ?? dirname(options.output as string);
    using scope = new CancellationScope(options.signal);
    let currentJob = compiled.job;
    const executorOptions: InlineOptions = {
      loadJob({ config }) {
        currentJob = jobs[config.jobId!]!;
        return currentJob;
      },
      allowsOpenHandles: true,
      cancellation: {
        yieldToEventLoop: () => scope.yieldToEventLoop(),
        awaitCallback: (pending) => scope.awaitCallback(pending),
        // Node drops a SIGINT that arrives just as an interruptible call returns, which a loop that awaits does at once.
        runLoop: (loop) => (hasAsyncCalls(currentJob) ? loop() : runBlockingCode(loop)),
      },
    };
    const result = await runBundle(
      async () => ({
        path: command?.modulePath ?? process.argv[1] ?? "dataset",
        code: "",
        isSnapshot: true,
        ...this.identity,
      }),
      { ...options, workers: 1, tmp },
      {
        ...command?.driverOptions,
        ...this.driverOptions,
        job: compiled.job,
        planBudget: (...parameters) => adaptBudget(planMemoryBudget(...parameters), isSmallRun(query.root, {})),
        createExecutor: (budget, fileSystems) => new InlineExecutor(budget, { ...executorOptions, fileSystems }),
      },
    );
    return { result, compiled };
  }

  private warnOfFallback({ details: { reason, remedy } }: UncopyableError): void {
    const { options } = this;
    const warnings = loggedWarnings.getOrInsert(options.onLog ?? writeLog, new Set());
    if (options.workers === 1 || warnings.has(reason)) return;
    warnings.add(reason);
    writeLog(`mapshard: using only the calling thread. ${reason}\n${remedy}\n`, options);
  }
}

function hasAsyncCalls({ inputs }: JobSpec): boolean {
  return inputs.some(({ compiled }) => compiled?.isRepeatable === false);
}

/** Like `console.log`, it ignores an error, such as that of a pipe which `head` has closed. */
function writeToStdout(text: string): void {
  const { stdout } = process;
  stdout.write(text, (error) => error && stdout.listenerCount("error") === 0 && stdout.once("error", () => {}));
}

/** Forcing a garbage collection needs a V8 flag, so collections are left to V8. */
function adaptBudget(budget: MemoryBudget, isSmall: boolean): MemoryBudget {
  return {
    ...budget,
    ...(isSmall && {
      arenaBytes: Math.min(budget.arenaBytes, SMALL_RUN_ARENA_BYTES),
      blockStoreBytes: Math.min(budget.blockStoreBytes, SMALL_RUN_BLOCK_STORE_BYTES),
      blockSize: Math.min(budget.blockSize, SMALL_RUN_BLOCK_BYTES),
    }),
    gcThresholdBytes: Infinity,
    mainGcThresholdBytes: Infinity,
  };
}
