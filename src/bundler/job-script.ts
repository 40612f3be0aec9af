// A job's script: the form in which its code reaches workers and clusters, and its evaluation there.
import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { compileFunction } from "node:vm";
import { Job, type JobSpec, listJobs } from "../plan/job-spec.ts";
import { createUsageError } from "../util/errors.ts";
import { formatPath, formatValue } from "../util/formatting.ts";
import { ModuleRuntime, RUNTIME_NAME } from "./module-runtime.ts";

/** A job file and all that it imports. */
export interface JobScript {
  /** The body of an async function that is given a `ModuleRuntime`, and sets its `jobExports`. */
  readonly code: string;
  /** The job file. */
  readonly path: string;
  /** The driver's `process.argv`, so that the job's code sees the same on every worker. */
  readonly argv?: readonly string[];
  /** Binary data for `code`, which reads it from its `ModuleRuntime`. */
  readonly data?: Uint8Array;
  /**
   * True for the script of a `Dataset`. A worker evaluates it once, for all stages. Its stack traces stay unmapped until
   * they reach the calling process.
   */
  readonly isSnapshot?: boolean;
}

/** Returns the fields of a bundle that workers need. */
export function toJobScript({ code, path, argv, data, isSnapshot }: JobScript): JobScript {
  return { code, path, argv, data, isSnapshot };
}

/** The entry of the built package. */
export const ENGINE_PATH = join(import.meta.dirname, "engine.cjs");

/** The specifier by which the scripts of the built-in commands load the engine, on any machine. */
const ENGINE_SPECIFIER = "mapshard:engine";

/** In a script, it evaluates to the exports of engine.ts. */
export const ENGINE_EXPRESSION = `${RUNTIME_NAME}.loadHostModule("${ENGINE_SPECIFIER}")`;

/** The script of a built-in command, which calls a factory in the engine with `spec`. */
export function createBuiltInScript(
  command: string,
  factoryName: "createBuiltinJob" | "streamingJob",
  spec: unknown,
): JobScript {
  const code = `${RUNTIME_NAME}.jobExports = { default: await ${ENGINE_EXPRESSION}.${factoryName}(${JSON.stringify(spec)}) };`;
  return { code, path: resolve(command) };
}

/** The script's name in stack traces. */
export const SCRIPT_NAME = "mapshard:job";

/**
 * Compiles `script` once. Each call of the result evaluates it again, so that tasks share no module state, and resolves
 * to the job with the index `jobId` in `listJobs`. Default: the exported job.
 */
export function compileScript({ code, path, data }: JobScript, jobId?: number): () => Promise<JobSpec> {
  // Not every debugger adds a line offset to a source map, so `code` starts on the first line.
  const body = `"use strict"; return (async () => { ${code}\n})();`;
  const evaluate = compileFunction(body, [RUNTIME_NAME, "require"], { filename: SCRIPT_NAME });
  return async () => {
    const runtime = new ModuleRuntime(loadHostModule, data);
    await evaluate(runtime, runtime.createRequire(path));
    const exported = runtime.jobExports as { default?: { default?: unknown } };
    // Node gives a compiled CommonJS module's `exports` as its default export.
    const job = [exported.default, exported.default?.default].find((candidate) => candidate instanceof Job);
    if (job) return jobId === undefined ? job.spec : listJobs(job.spec)[jobId]!;
    if (exported.default?.constructor?.name === "Dataset")
      throw createUsageError(
        `${formatPath(path)} exports a Dataset, which names its own inputs.`,
        "Run it without inputs, and pass the paths to Dataset.read.",
      );
    throw createUsageError(
      `${formatPath(path)} does not export a job.`,
      "End it with: export default defineJob({ … });",
    );
  };
}

/** One object for all evaluations, so that V8 treats the exports as constants. */
const libraries = new WeakMap<object, object>();

export function loadHostModule(specifier: string): unknown {
  if (!specifier.startsWith("mapshard")) return process.getBuiltinModule(specifier);
  const engine = createRequire(ENGINE_PATH)(ENGINE_PATH);
  return specifier === ENGINE_SPECIFIER ? engine : libraries.getOrInsertComputed(engine.library, rejectUnknownExports);
}

/** The properties that bundlers and `await` read on any module. */
const PROBED_NAMES = ["__esModule", "default", "then"];

/** In CommonJS a name that is not exported is undefined, so `combine: avg` would silently mean no `combine`. */
function rejectUnknownExports(exported: object): object {
  const fallback = new Proxy(Object.prototype, {
    get(inherited, name) {
      if (typeof name === "symbol" || name in inherited || PROBED_NAMES.includes(name))
        return Reflect.get(inherited, name);
      throw createUsageError(
        `mapshard does not export ${formatValue(name)}.`,
        `It exports ${Object.keys(exported).join(", ")}.`,
      );
    },
  });
  // Only a miss reaches the proxy, so the real names stay fast.
  return Object.setPrototypeOf({ ...exported }, fallback);
}
