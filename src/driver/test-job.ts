// `testJob`: the scheduler of every run, with an inline executor and a file system in memory.
import { dirname } from "node:path";
import type { Named } from "../api/define-join.ts";
import type { JobBundle } from "../bundler/bundle-job.ts";
import { ENGINE_PATH } from "../bundler/job-script.ts";
import { mapUserStackTrace } from "../bundler/stack-trace.ts";
import { InputCache } from "../io/input-cache.ts";
import { Job } from "../plan/job-spec.ts";
import type { PlannedStage } from "../plan/stage-plan.ts";
import { createPlan, listInputNames } from "../planner/planner.ts";
import { JobScheduler } from "../scheduler/job-scheduler.ts";
import { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { MemoryFileSystem } from "../storage/memory/memory-file-system.ts";
import { validateMaxBadRecords } from "../tasks/bad-records.ts";
import type { StageMetrics } from "../tasks/stage-metrics.ts";
import { t } from "../types/t.ts";
import type { Infer } from "../types/type.ts";
import { addErrorLocation, checkFields, createUsageError, MapshardError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { getLineNumber } from "./error-location.ts";
import { bundleJobFile, evaluateJob } from "./load-job.ts";
import { rethrowWithOptionNames } from "./option-names.ts";
import type { Path } from "./options.ts";
import { createArrayInputFormat, fillAbsentFields } from "./test-formats.ts";
import { TestRunner, type TestStageResult } from "./test-runner.ts";

/** Records as `map` receives them, or the content of a file for the job's own format to read. */
type InputData<Record> = readonly Record[] | { readonly text: string | Uint8Array };

/** The input of `testJob`. A chain takes that of its first stage, and a join one for each input name. */
export type TestInput<Input> = [Input] extends [Named<infer Records>]
  ? { readonly [Name in keyof Records]: InputData<Records[Name]> }
  : InputData<Input>;

export interface TestOptions<Params = unknown> {
  /** The number of partitions of the last stage. Default: the job's `reducers`. */
  readonly reducers?: number;
  /** The number of bad records to skip before the job fails. They are counted as `BAD_RECORDS`. Default: 0. */
  readonly maxBadRecords?: number;
  /** The job's params by name, each as a value or as its text. */
  readonly params?: { readonly [Name in keyof Params]?: Infer<Params[Name]> | string };
}

export interface TestResult<Key, Value> extends Omit<StageMetrics, "files"> {
  /** The pairs of each part file, in the order of the file names. */
  readonly parts: [Key, Value][][];
  /** The pairs of each side output, by name. */
  readonly outputs: Record<string, [unknown, unknown][]>;
  /** The text of each file that a run would write, by name. */
  readonly files: Record<string, string>;
  /** In a chain, the results of the stages before the last. */
  readonly stages?: readonly Omit<TestResult<unknown, unknown>, "files">[];
}

/**
 * Runs a job on the calling thread and in memory, with the same tasks as `runJob`.
 * All tasks share one instance of the job's module.
 *
 * @param job What `defineJob` or `defineJoin` returns, or the file that exports it.
 * @throws {MapshardError} If the input or the options are invalid, or the job fails.
 */
export async function testJob<Input, Key, Value, Params>(
  job: Job<Input, Key, Value, Params> | Path,
  input: TestInput<NoInfer<Input>>,
  options: TestOptions<NoInfer<Params>> = {},
): Promise<TestResult<Key, Value>> {
  return runTest(job, input, options).catch(rethrowWithOptionNames) as Promise<TestResult<Key, Value>>;
}

/** One input of the test. Its file is empty if it has `records`. */
interface TestFile {
  readonly path: string;
  readonly content: Buffer;
  readonly records: readonly unknown[] | undefined;
}

async function runTest(job: Job | Path, input: unknown, options: TestOptions): Promise<TestResult<unknown, unknown>> {
  if (!(job instanceof Job || job instanceof URL || typeof job === "string"))
    throw createUsageError(`testJob needs what defineJob returns, or a job's file, not ${formatValue(job)}.`);
  checkFields(options, ["reducers", "maxBadRecords", "params"], "testJob's options");
  const bundle = job instanceof Job ? undefined : await bundleJobFile(job);
  const root = job instanceof Job ? job.spec : await evaluateJob(bundle!);
  const { reducers, maxBadRecords, params } = options;
  validateMaxBadRecords(maxBadRecords);
  const testFiles = createTestFiles(listInputNames(root), input);
  const mapByName = <Value>(getValue: (file: TestFile) => Value) =>
    new Map(Array.from(testFiles, ([name, file]) => [name, [getValue(file)]]));
  const stages = createPlan(root, { reducers, params: params ?? {}, input: mapByName(({ path }) => path) });

  const fileSystem = new MemoryFileSystem(testFiles.values().map(({ path, content }) => [path, content] as const));
  const fileSystems = new FileSystemRegistry({ defaultFileSystem: fileSystem });
  const inputCache = new InputCache(fileSystems, "", undefined);
  await using runner = new TestRunner(fileSystem, fileSystems);
  const scheduler = new JobScheduler({
    stages: stages.map((stage) => adaptStage(stage, testFiles)),
    runner,
    inputFiles: mapByName(({ path, content }) => ({ path, size: content.length })),
    inputCache,
    fileSystems,
    options: { maxBadRecords, splitSize: Infinity, onLog() {} },
  });
  const results: TestStageResult[] = [];
  try {
    for await (const { result } of scheduler.runStages()) results.push(result);
  } catch (error) {
    throw await locateError(error, [...testFiles.values()], inputCache, bundle);
  }
  const toStageResult = ({ counters, partitions, findings, parts, outputs }: TestStageResult) => ({
    counters,
    partitions,
    findings,
    parts,
    outputs,
  });
  const finalResult = results.pop()!;
  return {
    ...toStageResult(finalResult),
    files: finalResult.readFiles(),
    ...(results.length > 0 && { stages: results.map(toStageResult) }),
  };
}

/** Returns the file of each input name. A job with one unnamed input has the name "". */
function createTestFiles(names: readonly string[], input: unknown): Map<string, TestFile> {
  const inputsByName = names[0] ? checkFields(input, names, "testJob's input") : { "": input };
  const createFile = (name: string): TestFile => {
    const data = inputsByName[name];
    const path = name || "input";
    if (Array.isArray(data)) return { path, content: Buffer.alloc(0), records: data };
    const { text } = (data ?? {}) as { text?: unknown };
    if (typeof text === "string" || text instanceof Uint8Array)
      return { path, content: Buffer.from(text), records: undefined };
    throw createUsageError(
      `testJob needs an array of records or { text }${name && ` for ${name}`}, not ${formatValue(data)}.`,
    );
  };
  return new Map(names.map((name) => [name, createFile(name)]));
}

/** Makes each input that was given as an array read that array, and leaves key sampling to `TestRunner`. */
function adaptStage({ plan, job }: PlannedStage, testFiles: ReadonlyMap<string, TestFile>): PlannedStage {
  const inputs = job.inputs.map((input, index) => {
    const { inputName } = plan.inputs[index]!;
    const records = inputName === undefined ? undefined : testFiles.get(inputName)!.records;
    if (records === undefined) return input;
    const recordType = input.format.record;
    if (recordType === t.row && records.length > 0) {
      throw createUsageError(
        "testJob cannot take an array for csv(t.row), whose rows come only from CSV text.",
        'Give testJob { text: "city,amount\\nOslo,1\\n" }.',
      );
    }
    return { ...input, format: createArrayInputFormat(records.map((record) => fillAbsentFields(recordType, record))) };
  });
  return { plan: { ...plan, shuffle: plan.shuffle && { ...plan.shuffle, isSampled: false } }, job: { ...job, inputs } };
}

/** Adds the line of the failed record, which for an array is its index plus 1, and keeps only the user's stack frames. */
async function locateError(
  error: unknown,
  testFiles: readonly TestFile[],
  inputCache: InputCache,
  bundle: JobBundle | undefined,
): Promise<MapshardError> {
  const { details, cause } = addErrorLocation(error, {});
  const { file, offset, unit } = details;
  const testFile = testFiles.find(({ path }) => path === file);
  let line: number | undefined;
  if (testFile && offset !== undefined && !unit)
    line = testFile.records ? offset + 1 : await getLineNumber(await inputCache.open(testFile.path), offset);
  const trace = bundle
    ? mapUserStackTrace(details.trace, bundle)
    : details.trace?.split("\n").filter(isUserFrame).join("\n");
  return new MapshardError({ ...details, line, trace }, { cause });
}

/** For a job that was imported, and so has no source map that identifies its frames. */
function isUserFrame(frame: string): boolean {
  return /[\\/]/.test(frame) && !frame.includes(dirname(ENGINE_PATH)) && !/\(node:|node_modules/.test(frame);
}
