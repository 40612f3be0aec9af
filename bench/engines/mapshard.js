import { existsSync, readFileSync } from "node:fs";
import { getJobPath, getRepositoryPath } from "../paths.js";

export const CLI = getRepositoryPath("dist", "cli.cjs");

const engine = {
  name: "mapshard",
  title: "mapshard",
  installHint: "Run `npm run build`.",
  getVersion: () =>
    existsSync(CLI) ? JSON.parse(readFileSync(getRepositoryPath("package.json"), "utf8")).version : undefined,
};

/** Runs the CLI with the arguments that `getArgs(input, output)` returns. */
export const useMapshardCommand = (getArgs, variant) => ({
  engine,
  variant,
  getCommand: (input, output) => [process.execPath, CLI, ...getArgs(input, output)],
});

/** Runs the job file `bench/jobs/mapshard/<job>.ts`. `variant` defaults to the text of `flags`. */
export function useMapshard(job, { flags = [], variant = flags.join(" ") || undefined } = {}) {
  const file = getJobPath("mapshard", `${job}.ts`);
  return useMapshardCommand((input, output) => ["run", file, input, "-o", output, "--quiet", ...flags], variant);
}

/** Runs the script `bench/jobs/dataset/<name>.ts` with Node, as a user would. */
export const usePipeline = (name) => ({
  engine,
  variant: "Dataset",
  getCommand: (input, output) => [process.execPath, getJobPath("dataset", `${name}.ts`), input, output],
});

const WIDE_JOB_FILE = getJobPath("mapshard", "wide.ts");

/** Runs Node with `getArgs(input, output)`, and selects the entry `job` of wide.ts through `WORKLOAD`. */
const useWideCommand = (job, getArgs) => ({
  engine,
  getCommand: (input, output) => ["env", `WORKLOAD=${job}`, process.execPath, ...getArgs(input, output)],
});

export const useWideJob = (job, flags = []) =>
  useWideCommand(job, (input, output) => [CLI, "run", WIDE_JOB_FILE, input, "-o", output, "--quiet", ...flags]);

export const useWideJobAsLibrary = (job) =>
  useWideCommand(job, (input, output) => [getJobPath("mapshard", "run-job.cjs"), WIDE_JOB_FILE, input, output]);
