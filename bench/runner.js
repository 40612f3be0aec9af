import { createReadStream, mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import { setImmediate } from "node:timers/promises";
import { measureCommand } from "./measure.js";
import { getCachePath } from "./paths.js";
import { areDigestsEqual } from "./table-digest.js";

/**
 * @typedef {object} Workload
 * @property {string} name
 * @property {(options: { scale: number, seed: number }) => string | Promise<string>} [input] Returns the input path.
 * @property {import("./engines/engine.js").Engine} [generator] The tool that `input` runs, which `--setup` installs.
 * @property {string[]} [files] The files that the workload reads, if `input` is a directory. Default: all.
 * @property {import("./engines/engine.js").Implementation[]} implementations
 * @property {(output: string) => unknown} [digest] From digest.js or table-digest.js. Omitted only if there is no output.
 * @property {string} [baseline] Name of a workload. mapshard's time is also reported as a multiple of its time there.
 * @property {boolean} [startup] Measures only start-up. Excluded from the geometric means and the chart.
 */

/** Runs each implementation once per round, so that a temporary slowdown of the machine affects all engines alike. */
export async function runWorkloads(workloads, options) {
  const measurements = [];
  for (const workload of workloads) {
    measurements.push({
      workload,
      input: await workload.input?.(options),
      runs: workload.implementations.map(() => []),
    });
  }
  mkdirSync(getCachePath(), { recursive: true });
  const tempDirectory = mkdtempSync(getCachePath("run-"));
  process.once("exit", () => rmSync(tempDirectory, { recursive: true, force: true }));

  for (let round = 1; round <= options.runs; round++) {
    for (const measurement of measurements) {
      if (measurement.input) for (const file of listInputFiles(measurement)) await warmPageCache(file);
      for (const [i, implementation] of measurement.workload.implementations.entries()) {
        const run = await measureImplementation(measurement, implementation, join(tempDirectory, "work"));
        measurement.runs[i].push(run);
        options.log(
          `[${round}/${options.runs}] ${measurement.workload.name}: ${formatLabel(implementation)} ${run.seconds.toFixed(2)} s`,
        );
        await setImmediate(); // Lets the SIGINT handler run.
      }
    }
  }
  return measurements.map(summarizeRuns);
}

const listInputFiles = ({ workload, input }) =>
  statSync(input).isDirectory() ? (workload.files ?? readdirSync(input)).map((name) => join(input, name)) : [input];

const warmPageCache = (path) => finished(createReadStream(path, { highWaterMark: 1 << 20 }).resume());

const formatLabel = ({ engine, variant }) => (variant ? `${engine.title} (${variant})` : engine.title);

async function measureImplementation(measurement, implementation, workingDirectory) {
  const output = join(workingDirectory, "out");
  mkdirSync(workingDirectory);
  try {
    const run = measureCommand(implementation.getCommand(measurement.input, output), workingDirectory);
    const digest = await measurement.workload.digest?.(output);
    measurement.first ??= { implementation, digest };
    if (!areDigestsEqual(digest, measurement.first.digest)) {
      throw new Error(
        `Outputs differ: it wrote ${JSON.stringify(digest)}; ${formatLabel(measurement.first.implementation)} wrote ${JSON.stringify(measurement.first.digest)}.`,
      );
    }
    return run;
  } catch (cause) {
    throw new Error(`${measurement.workload.name}: ${formatLabel(implementation)} failed: ${cause.message}`, { cause });
  } finally {
    // Also discards dirty pages, whose writeback would delay the next engine.
    rmSync(workingDirectory, { recursive: true, force: true });
  }
}

function summarizeRuns({ workload, input, first, runs }) {
  return {
    name: workload.name,
    baseline: workload.baseline,
    startup: workload.startup,
    inputBytes: input && listInputFiles({ workload, input }).reduce((bytes, file) => bytes + statSync(file).size, 0),
    digest: first.digest,
    implementations: workload.implementations.map(({ engine, variant }, i) => ({
      engine: engine.name,
      variant,
      ...runs[i].reduce((best, run) => (run.seconds < best.seconds ? run : best)),
      peakBytes: Math.max(...runs[i].map((run) => run.peakBytes)),
      runs: runs[i],
    })),
  };
}
