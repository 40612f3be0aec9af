// `run` and `explain` for a job file without inputs, whose default export may be a `Dataset`. Only for a process that
// mapshard owns. Node imports such a file as it would a script, so its top level runs once, and its closures are captured.
import { readFileSync } from "node:fs";
import {
  createRequire,
  type LoadHookSync,
  type ResolveHookSync,
  registerHooks,
  setSourceMapsSupport,
} from "node:module";
import { basename, dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { JobBundle } from "../bundler/bundle-job.ts";
import { ENGINE_PATH } from "../bundler/job-script.ts";
import { getNodeResolver } from "../bundler/module-runtime.ts";
import { explainBundle } from "../driver/explain/explain-job.ts";
import type { Explanation } from "../driver/explain/explanation.ts";
import type { JobResult } from "../driver/job-result.ts";
import { loadModule } from "../driver/load-job.ts";
import {
  type ExplainOptions,
  type ResolvedOptions,
  type RunOptions,
  resolveExplainOptions,
  resolveRunOptions,
} from "../driver/options.ts";
import { requestsSingleFile } from "../driver/output-target.ts";
import { type DriverOptions, runBundle } from "../driver/run-job.ts";
import { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { createUsageError } from "../util/errors.ts";
import { formatPath } from "../util/formatting.ts";
import { addClosureContext } from "./capture/error-context.ts";
import { commandScope } from "./command-scope.ts";
import { Dataset } from "./dataset.ts";

/** What the bundler appends to a relative specifier that names no file. */
const IMPLICIT_SUFFIXES = [".ts", ".tsx", ".js", "/index.ts", "/index.js"];

/** Like `runBundle`, but writes a `Dataset` as its `write`, or with `singleFile` its `writeFile`, does. */
export async function runModule(
  createBundle: () => Promise<JobBundle>,
  options: RunOptions,
  driverOptions: DriverOptions = {},
): Promise<JobResult> {
  const resolvedOptions = resolveRunOptions(options);
  const bundle = await createBundle();
  const dataset = await importDataset(bundle, resolvedOptions);
  if (dataset === undefined) return runBundle(async () => bundle, options, driverOptions);
  const {
    input: _input,
    params: _params,
    reducers: _reducers,
    output,
    singleFile: _singleFile,
    ...writeOptions
  } = options;
  const method = (await requestsSingleFile(resolvedOptions, new FileSystemRegistry())) ? "writeFile" : "write";
  const context = { modulePath: bundle.path, driverOptions: { ...driverOptions, protectedPaths: bundle.sourcePaths } };
  return commandScope.run(context, () => dataset[method](output, undefined, writeOptions));
}

/** Like `explainBundle`, but only plans a `Dataset`. */
export async function explainModule(
  createBundle: () => Promise<JobBundle>,
  options: ExplainOptions,
): Promise<Explanation> {
  const resolvedOptions = resolveExplainOptions(options);
  const bundle = await createBundle();
  const dataset = await importDataset(bundle, resolvedOptions);
  if (dataset === undefined) return explainBundle(async () => bundle, options);
  const { encoding, signal } = options;
  const context = { modulePath: bundle.path, driverOptions: {} };
  return {
    version: 1,
    job: basename(bundle.path),
    ok: true,
    plan: await commandScope.run(context, () => dataset.explain({ encoding, signal, onLog() {} })),
    reducers: 0,
    partitioner: { name: "", called: false },
    input: { files: 0, bytes: 0 },
    coverage: "start",
    read: { records: 0, bytes: 0, places: 0 },
    maps: [],
    steps: { read: [], mapped: [], partitioned: [], grouped: [], reduced: [] },
    partitions: [],
    findings: [],
    notes: [],
  };
}

/** Returns undefined if the module exports something else. */
async function importDataset(
  { path, code, callerPaths }: JobBundle,
  { params, reducers, onLog, signal }: Pick<ResolvedOptions, "params" | "reducers" | "onLog" | "signal">,
): Promise<Dataset<unknown> | undefined> {
  if (!/\bDataset\b/.test(code)) return undefined;
  setSourceMapsSupport(true);
  registerHooks({ resolve: resolveLikeBundler, load: loadLikeBundler });
  const script = { path, code: "", isSnapshot: true, callerPaths };
  const importDefault = async () =>
    ((await getNodeResolver(path).import(pathToFileURL(path).href)) as { default?: { default?: unknown } }).default;
  const exported = await loadModule(script, importDefault, onLog, signal).catch((error) => {
    throw addClosureContext(error);
  });
  // `transformSync` has left a thread, which would hold memory that the budget does not count.
  await loadEsbuild().stop();
  // Node gives a compiled CommonJS module's `exports` as its default export.
  const dataset = [exported, exported?.default].find((candidate) => candidate instanceof Dataset);
  if (dataset && reducers !== undefined)
    throw createUsageError(
      `${formatPath(path)} exports a Dataset, which does not take --reducers.`,
      "Call partitionBy.",
    );
  if (dataset && Object.keys(params).length > 0)
    throw createUsageError(`${formatPath(path)} exports a Dataset, which has no params.`, "Read process.env instead.");
  return dataset;
}

/** A job file gets the running copy of mapshard, may omit an extension, and imports JSON without an attribute. */
const resolveLikeBundler: ResolveHookSync = (specifier, context, resolveNext) => {
  if (specifier === "mapshard")
    return { url: pathToFileURL(join(dirname(ENGINE_PATH), "index.js")).href, shortCircuit: true };
  const alternatives = specifier.startsWith(".")
    ? [specifier.replace(/\.([cm]?)js$/, ".$1ts"), ...IMPLICIT_SUFFIXES.map((suffix) => specifier + suffix)]
    : [];
  let firstError: unknown;
  for (const candidate of [specifier, ...alternatives]) {
    try {
      const resolved = resolveNext(candidate, context);
      return resolved.url.endsWith(".json") ? { ...resolved, importAttributes: { type: "json" } } : resolved;
    } catch (error) {
      firstError ??= error;
    }
  }
  throw firstError;
};

const loadEsbuild = (): typeof import("esbuild") => createRequire(ENGINE_PATH)("esbuild");

/** Node only strips types, but a job file may have an `enum`, or import a type without `type`. */
const loadLikeBundler: LoadHookSync = (url, context, loadNext) => {
  if (!/^file:.*\.(m?ts|tsx)$/.test(url)) return loadNext(url, context);
  const path = fileURLToPath(url);
  const loader = path.endsWith("x") ? "tsx" : "ts";
  const { code } = loadEsbuild().transformSync(readFileSync(path), {
    loader,
    target: "node26",
    sourcefile: url,
    sourcemap: "inline",
  });
  return { format: "module", source: code, shortCircuit: true };
};
