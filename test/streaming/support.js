import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createTempDirectory, ROOT, readFiles, runCli } from "../support/jobs.js";

export const SCRIPT_DIRECTORY = join(ROOT, "test/streaming/scripts");
export const FIXTURE_DIRECTORY = join(ROOT, "test/fixtures/streaming");

/** For `skipIf`: whether `command` fails. */
export function isMissing(dependency, command, ...args) {
  const isAbsent = spawnSync(command, args, { input: "" }).status !== 0;
  if (isAbsent) console.warn(`Skipping the streaming tests that need ${dependency}: it is not installed.`);
  return isAbsent;
}

/** Creates a directory with `files` and the test scripts, without execute permission. */
export function createJobDirectory(files) {
  const scripts = readdirSync(SCRIPT_DIRECTORY).map((name) => [name, readFileSync(join(SCRIPT_DIRECTORY, name))]);
  return createTempDirectory({ ...Object.fromEntries(scripts), ...files });
}

/** Returns the content of each part file, decoded as Latin-1. */
export function readPartFiles(directory) {
  return Object.fromEntries(
    Object.entries(readFiles(directory, "latin1")).filter(([name]) => name.startsWith("part-")),
  );
}

/** Runs `mapshard streaming` from `in` to `out`. `files` is the content of one input file, or contents by path. */
export function runStreaming(files, ...args) {
  const directory = createJobDirectory(
    typeof files === "string" || Buffer.isBuffer(files) ? { "in/data": files } : files,
  );
  const command = ["streaming", "-input", "in", "-output", "out", "--json", "--quiet", ...args];
  const { status, stdout, stderr } = runCli(directory, command, { maxBuffer: Infinity, timeout: 100_000 });
  if (status !== 0) return { directory, status, stderr };
  return { directory, status, stderr, ...JSON.parse(stdout), parts: readPartFiles(join(directory, "out")) };
}
