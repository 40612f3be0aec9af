// Runs a small job repeatedly, with a fault injected at its first storage call, then at its second, and so on.
import { cpSync, existsSync, mkdirSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect } from "vitest";
import { shrinkHeap } from "../../src/util/gc.ts";
import { runJobInProcess } from "../guarantees/support.js";
import { createJobSource, createTempDirectory, MIN_MEMORY, readFiles, readJson, runCli } from "./jobs.js";

const { armFault } = createRequire(import.meta.url)("./faults.cjs");

const WORDS = "pear fig apple kiwi date lime fig\n";
const COUNT = `input: words(), key: t.text, value: t.int, reducers: 2, combine: sum,
  map(word, emit, ctx) { ctx.count("words"); emit(word, 1); }`;
const OLD_FILES = { "part-r-00000": "old\n", "part-r-00004": "older\n", _SUCCESS: "" };

export const SCENARIOS = {
  "a first run": { job: COUNT },
  "an overwrite": { job: COUNT, oldFiles: OLD_FILES },
  "a spilling job": { job: COUNT, memory: MIN_MEMORY, isSpilling: true },
  "a sampled job": { job: `${COUNT}, partition: byRange()`, inputs: { "words.gz": gzipSync(WORDS) } },
  "a map-only job that skips a record": {
    job: `input: words(), reducers: 0, map: (word, emit, ctx) => (word === "kiwi" ? ctx.skip("odd") : emit(word, 1))`,
    maxBadRecords: 1,
  },
  "a chain from gzip to byColumn": {
    job: `input: from(defineJob({ ${COUNT}, reducers: 1, outputs: { notes: text() },
        reduce(word, counts, emit, ctx) { ctx.write.notes(word, 0); for (const count of counts) emit(word, count); } })),
      key: t.int, value: t.text, partition: byColumn("count"), map: ({ key, value }, emit) => emit(value, key)`,
    inputs: { "words.gz": gzipSync(WORDS) },
    workers: 2,
  },
};

/**
 * Checks the output, the input and the clean-up after each run. `scenario` is a key of `SCENARIOS`, and `fault` one of
 * `FAULTS` in faults.cjs. Returns the number of calls at which the fault was injected, and of runs that failed.
 */
export async function sweepFault(scenario, fault) {
  const project = new Project(SCENARIOS[scenario]);
  const expected = await project.runWithoutFault();
  const preventsCleanUp = fault === "SIGKILL" || fault === "a persistent I/O error";
  const counts = { callCount: 0, failureCount: 0 };
  for (let callNumber = 1; ; callNumber++) {
    project.resetOutput();
    const plan = { fault, directory: project.diskDirectory, callNumber };
    const { isReached, failure } = await (fault.startsWith("SIG")
      ? project.runWithSignal(plan)
      : project.runWithFault(plan));
    if (!isReached) return counts;
    const label = `call ${callNumber}: ${failure}`;
    const { oldOutput } = project;
    const allowed = !failure ? [expected] : preventsCleanUp ? [oldOutput, undefined, expected] : [oldOutput];
    expect(allowed, label).toContainEqual(project.readOutput());
    expect(readFiles(project.options.input, "latin1"), label).toEqual(project.inputs);
    if (failure && !preventsCleanUp) expect(project.listOrphanFiles(), label).toEqual([]);

    if (project.listOrphanFiles().length > 0) {
      // Even a run that is then rejected restores the backup of an interrupted overwrite.
      if (oldOutput && !project.readOutput())
        await expect(project.run({ overwrite: false }), label).rejects.toThrow(/exists/);
      await project.run({ overwrite: true });
      expect([project.readOutput(), project.listOrphanFiles()], label).toEqual([expected, []]);
    }
    counts.callCount++;
    if (failure) counts.failureCount++;
  }
}

/** A job file, and `diskDirectory`, under which faults are injected: it contains `in`, `out` and `tmp`. */
class Project {
  constructor({ job, oldFiles, isSpilling, inputs = { words: WORDS }, memory = "1g", workers = 1, maxBadRecords = 0 }) {
    const addPrefix = (prefix, files) => Object.entries(files ?? {}).map(([name, text]) => [`${prefix}/${name}`, text]);
    const source = createJobSource(`export default defineJob({ ${job} });`);
    const files = [["job.ts", source], ...addPrefix("disk/in", inputs), ...addPrefix("old", oldFiles)];
    this.directory = realpathSync(createTempDirectory(Object.fromEntries(files)));
    this.diskDirectory = join(this.directory, "disk");
    const [input, output, tmp] = ["in", "out", "tmp"].map((name) => join(this.diskDirectory, name));
    this.options = { input, output, tmp, memory, workers, maxBadRecords, overwrite: oldFiles !== undefined };
    this.inputs = readFiles(input, "latin1");
    this.oldOutput = oldFiles && { files: oldFiles };
    this.isSpilling = isSpilling === true;
    mkdirSync(tmp);
  }

  run(options) {
    return runJobInProcess(join(this.directory, "job.ts"), { ...this.options, ...options });
  }

  async runWithoutFault() {
    const { shuffle } = await this.run();
    expect(shuffle.spilledBytes > 0).toBe(this.isSpilling);
    return this.readOutput();
  }

  resetOutput() {
    rmSync(this.options.output, { recursive: true, force: true });
    if (this.oldOutput) cpSync(join(this.directory, "old"), this.options.output, { recursive: true });
  }

  readOutput() {
    const { output } = this.options;
    if (!existsSync(output)) return undefined;
    const files = Object.entries(readFiles(output)).filter(([name]) => !name.endsWith("_job.json"));
    const counters = existsSync(join(output, "_job.json")) ? readJson(output, "_job.json").counters : undefined;
    return { files: Object.fromEntries(files), counters };
  }

  listOrphanFiles() {
    const siblings = readdirSync(this.diskDirectory).filter((name) => !["in", "out", "tmp"].includes(name));
    return [...siblings, ...readdirSync(this.options.tmp)];
  }

  async runWithFault(plan) {
    const disarm = armFault(plan);
    const failure = await this.run().then(
      () => undefined,
      (error) => error,
    );
    const isReached = disarm();
    if (failure) {
      const label = `call ${plan.callNumber}: ${failure.stack}`;
      expect(failure.details?.remedy, label).toMatch(/^(Free some space|Check the (disk|permissions))/);
      expect(failure.message, label).toContain(this.diskDirectory);
    }
    return { isReached, failure };
  }

  runWithSignal(plan) {
    // Each run in this process reserves address space until it is collected. Beyond the size of RAM, `fork` fails.
    shrinkHeap();
    const { input, overwrite, maxBadRecords, ...rest } = this.options;
    const flags = Object.entries({ ...rest, "max-bad-records": maxBadRecords }).map(
      ([name, value]) => `--${name}=${value}`,
    );
    const args = ["run", "job.ts", input, ...flags, ...(overwrite ? ["--overwrite"] : []), "--quiet"];
    const { status, stderr } = runCli(this.directory, args, { env: { ...process.env, FAULT: JSON.stringify(plan) } });
    expect([0, plan.fault === "SIGKILL" ? null : 130], `call ${plan.callNumber}: ${stderr}`).toContain(status);
    return { isReached: !stderr.includes("not reached"), failure: status !== 0 && `exit status ${status}` };
  }
}
