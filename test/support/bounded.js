import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect } from "vitest";
import { CLI, createProject, createTempDirectory, generateLines, readJson } from "./jobs.js";

const PEAK = join(import.meta.dirname, "peak.cjs");

/** The shell also stands between this process and the job, which would otherwise inherit its peak. */
const LIMITED = ["-c", 'ulimit -n 128 && "$@"; exit $?', "sh", process.execPath, "--require", PEAK, CLI];

/** Runs a command with at most 128 open files, and holds its peak memory to within 10% of `megabytes`. */
export function runBounded(megabytes, args, cwd = createTempDirectory()) {
  const flags = ["-o", "out", "--memory", `${megabytes}m`, "--quiet"];
  const { status, stderr } = spawnSync("sh", [...LIMITED, ...args, ...flags], { cwd, encoding: "utf8" });
  expect(status, stderr).toBe(0);
  const peak = Math.round(/^peak: (\d+)/m.exec(stderr)[1] / 1024);
  const result = { ...readJson(cwd, "out/_job.json"), output: join(cwd, "out") };
  console.log(`${expect.getState().currentTestName}: ${peak} MB of ${megabytes}, ${result.workers} workers`);
  expect(peak).toBeLessThanOrEqual(megabytes * 1.1);
  return result;
}

/** The same for `defineJob({ ...definition })`, whose input is `count` lines: 0, 1, 2… */
export function runBoundedDefinition(megabytes, definition, count, flags = ["--workers", "2"]) {
  const numbers = generateLines(count, String);
  const splits = ["--split-size", `${Math.ceil(numbers.length / 16)}`];
  return runBounded(megabytes, ["run", "job.ts", "in", ...splits, ...flags], createProject(definition, numbers));
}

/** A `map` that makes a thousand pairs of each input line, numbered `n`. */
export const createExpandingMap = (emit) =>
  `map(line, emit) { for (let n = line * 1000, end = n + 1000; n < end; n++) ${emit}; }`;
