import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import { InvalidArgumentError, Option, program } from "commander";
import { renderChart } from "./report/chart.js";
import { renderTables } from "./report/tables.js";
import { runWorkloads } from "./runner.js";
import { suites } from "./suites/index.js";

const log = (line) => console.error(line);
const parseList = (text) => text.split(",");
const listEngines = (workloads) => [
  ...new Set(workloads.flatMap((workload) => workload.implementations.map((implementation) => implementation.engine))),
];

const createNumberParser = (isValid, expected) => (text) => {
  if (!isValid(Number(text))) throw new InvalidArgumentError(`Expected ${expected}.`);
  return Number(text);
};
const parsePositiveInteger = createNumberParser((n) => Number.isInteger(n) && n > 0, "a positive integer");
const parsePositiveNumber = createNumberParser((n) => Number.isFinite(n) && n > 0, "a positive number");

/** Returns the `items` whose name is in `names`, or all of them if `names` is undefined. */
function selectByName(items, names, kind) {
  const validNames = items.map((item) => item.name);
  const invalidName = names?.find((name) => !validNames.includes(name));
  if (invalidName !== undefined)
    program.error(`Unknown ${kind} "${invalidName}". Expected one of: ${validNames.join(", ")}.`);
  return items.filter((item) => names?.includes(item.name) ?? true);
}

function selectWorkloads({ suite, only }) {
  const selected = selectByName(suites[suite], only, "workload");
  return suites[suite].filter(
    (workload) => selected.includes(workload) || selected.some(({ baseline }) => baseline === workload.name),
  );
}

function detectEngines(engines) {
  return engines.flatMap((engine) => {
    const version = engine.getVersion();
    if (!version) log(`skipping ${engine.title}: not installed. ${engine.installHint}`);
    return version ? [{ name: engine.name, title: engine.title, version }] : [];
  });
}

async function runBenchmark(options) {
  const selected = selectWorkloads(options);
  const engines = detectEngines(selectByName(listEngines(selected), options.engines, "engine"));
  const workloads = selected
    .map((workload) => ({
      ...workload,
      implementations: workload.implementations.filter(({ engine }) => engines.some((e) => e.name === engine.name)),
    }))
    .filter((workload) => workload.implementations.length > 0);
  if (workloads.length === 0) throw new Error("None of the selected engines is installed.");
  for (const { name, implementations, digest } of workloads) {
    if (digest && implementations.length === 1)
      log(`${name}: only one engine is selected, so its output is not verified.`);
  }

  const { suite, scale, seed, runs } = options;
  const machine = {
    cpu: cpus()[0].model,
    cores: availableParallelism(),
    memoryBytes: totalmem(),
    node: process.version,
  };
  const results = await runWorkloads(workloads, { scale, seed, runs, log });
  return { date: new Date().toISOString(), machine, suite, scale, seed, runs, engines, workloads: results };
}

function installEngines(options) {
  const workloads = Object.values(suites).flat();
  const generators = new Set(workloads.flatMap(({ generator }) => generator ?? []));
  for (const engine of selectByName([...listEngines(workloads), ...generators], options.engines, "engine")) {
    if (!engine.install) continue;
    log(`installing ${engine.title}`);
    try {
      engine.install();
    } catch (error) {
      log(`${engine.title} was not installed: ${error.message}`);
      process.exitCode = 1;
    }
  }
}

async function main(options) {
  if (options.setup) return installEngines(options);
  if (options.generate) {
    for (const { input } of selectWorkloads(options)) if (input) console.log(await input({ ...options, log }));
    return;
  }
  const results = options.from ? JSON.parse(readFileSync(options.from, "utf8")) : await runBenchmark(options);
  console.log(renderTables(results));
  if (options.json) writeFileSync(options.json, `${JSON.stringify(results, null, 2)}\n`);
  if (options.chart) writeFileSync(options.chart, renderChart(results));
}

process.once("SIGINT", () => process.exit(130));

await program
  .name("npm run bench --")
  .description("Times mapshard and other engines on the same inputs, and checks that their outputs agree.")
  .addOption(new Option("--suite <name>", "the group of workloads").choices(Object.keys(suites)).default("core"))
  .option("--only <workloads>", "only these workloads, comma-separated", parseList)
  .option("--engines <engines>", "only these engines, comma-separated", parseList)
  .option("--scale <factor>", "multiplies each input's row count", parsePositiveNumber, 1)
  .option("--seed <n>", "seeds the inputs", parsePositiveInteger, 1)
  .option("--runs <n>", "runs of each engine; the fastest is reported", parsePositiveInteger, 3)
  .option("--json <file>", "save the results")
  .option("--chart <file>", "draw the results as an SVG")
  .option("--from <file>", "report saved results, and run nothing")
  .option("--generate", "write the inputs and print their paths, and run nothing")
  .option("--setup", "install the optional engines, and run nothing")
  .addHelpText("after", "\nInputs and engines are cached in .cache/bench, or in $MAPSHARD_BENCH_DIR.")
  .action(main)
  .parseAsync()
  .catch((error) => program.error(error.message));
