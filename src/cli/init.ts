import { lstatSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Command } from "commander";
import { ENGINE_PATH } from "../bundler/job-script.ts";
import { toDiskError } from "../storage/local/disk.ts";
import { resolveLocalPath } from "../storage/paths.ts";
import { createUsageError } from "../util/errors.ts";
import { escapeControlCharacters, formatPath } from "../util/formatting.ts";

/** With Yarn's Plug'n'Play there is no `node_modules`, and packages resolve only in processes that `yarn` starts. */
const IS_PNP = process.versions.pnp !== undefined;
const NODE_COMMAND = IS_PNP ? "yarn node" : "node";

interface Template {
  readonly name: string;
  /** The content of each file, by name. */
  readonly files: Readonly<Record<string, string>>;
  /** The commands that run the example and its test. */
  readonly commands: readonly string[];
}

export function addInitCommand(program: Command): void {
  program
    .command("init")
    .description("create an example job or pipeline, its input and its test")
    .argument("[directory]", "the directory to write them to", ".")
    .option("--dataset", "write a Dataset script instead of a defineJob file")
    .addHelpText("after", "\nExamples:\n  mapshard init sales-job\n  mapshard init --dataset sales-pipeline")
    .action((path: string, options: { dataset?: boolean }) => {
      const template = options.dataset ? DATASET_TEMPLATE : JOB_TEMPLATE;
      const directory = resolveLocalPath(path, "The directory for init");
      try {
        const names = [...writeTemplateFiles(directory, template), ...linkMapshard(directory)];
        const location = directory === process.cwd() ? "" : ` in ${escapeControlCharacters(formatPath(directory))}`;
        process.stderr.write(
          `Wrote ${names.join(", ")}${location}.\n\nTo run the ${template.name} and its test${location && " there"}:\n` +
            template.commands.map((command) => `  ${command}\n`).join(""),
        );
      } catch (error) {
        throw toDiskError(error, "write to", directory);
      }
    });
}

/** Writes nothing if any of the files exists. Returns their names. */
function writeTemplateFiles(directory: string, { files }: Template): string[] {
  const names = Object.keys(files);
  const existingName = names.find((name) => lstatSync(join(directory, name), { throwIfNoEntry: false }));
  if (existingName !== undefined)
    throw createUsageError(
      `${formatPath(join(directory, existingName))} already exists.`,
      "Pass another directory: mapshard init DIRECTORY.",
    );
  mkdirSync(directory, { recursive: true });
  for (const name of names) writeFileSync(join(directory, name), files[name]!, { flag: "wx" });
  return names;
}

/** The bundler resolves `mapshard` for a job in any directory, but its test, npx and an editor need `node_modules`. */
function linkMapshard(directory: string): string[] {
  if (IS_PNP || isResolvableFrom(directory)) return [];
  const modulesDirectory = join(directory, "node_modules");
  mkdirSync(join(modulesDirectory, ".bin"), { recursive: true });
  symlinkSync(dirname(dirname(ENGINE_PATH)), join(modulesDirectory, "mapshard"), "junction");
  // npx resolves commands in `.bin`. Windows has no such links, and needs a global install for the command.
  if (process.platform !== "win32") symlinkSync("../mapshard/dist/cli.cjs", join(modulesDirectory, ".bin", "mapshard"));
  return ["node_modules/mapshard (a link to this copy)"];
}

function isResolvableFrom(directory: string): boolean {
  if (lstatSync(join(directory, "node_modules", "mapshard"), { throwIfNoEntry: false })) return true;
  return dirname(directory) !== directory && isResolvableFrom(dirname(directory));
}

const SALES_CSV = `day,region,product,amount
2024-03-01,north,tea,4.50
2024-03-01,south,rice,12.00
2024-03-02,north,salt,0.80
2024-03-02,east,tea,9.00
2024-03-03,south,"oil, olive",7.25
2024-03-03,north,rice,6.00
`;

const JOB_TEMPLATE: Template = {
  name: "job",
  commands: [`${IS_PNP ? "yarn" : "npx"} mapshard run job.ts sales.csv -o out`, `${NODE_COMMAND} --test job.test.mjs`],
  files: {
    "job.ts": `import { csv, defineJob, sum, t } from "mapshard";

// Fields match CSV columns by name. Omit the columns that the job does not use.
const Sale = t.record({ region: t.text, amount: t.decimal(2) });

export default defineJob({
  input: csv(Sale),
  // The types of the pairs that map emits.
  key: t.text,
  value: t.record({ sales: t.long, total: t.decimal(2) }),
  map(sale, emit) {
    emit(sale.region, { sales: 1, total: sale.amount });
  },
  combine: { sales: sum, total: sum },
  // Called once for each key, in key order.
  reduce(region, values, emit) {
    for (const { sales, total } of values) emit(region, [sales, total.toFixed(2)]);
  },
  // The number of part files.
  reducers: 1,
});
`,

    "sales.csv": SALES_CSV,

    "job.test.mjs": `import assert from "node:assert/strict";
import { test } from "node:test";
import { testJob } from "mapshard";

const job = new URL("./job.ts", import.meta.url);

test("sums each region's sales", async () => {
  const { parts } = await testJob(job, [
    { region: "south", amount: 0.1 },
    { region: "north", amount: 5 },
    { region: "south", amount: 0.2 },
  ]);
  assert.deepEqual(parts[0], [
    ["north", [1, "5.00"]],
    ["south", [2, "0.30"]],
  ]);
});
`,
  },
};

// Node loads an `.mts` file as an ES module whatever the `type` in package.json is, which top-level await requires.
const DATASET_TEMPLATE: Template = {
  name: "pipeline",
  commands: [`${NODE_COMMAND} pipeline.mts`, `${NODE_COMMAND} --test pipeline.test.mjs`],
  files: {
    "pipeline.mts": `import { agg, csv, Dataset, type Infer, t } from "mapshard";

// Fields match CSV columns by name. Omit the columns that the pipeline does not use.
const Sale = t.record({ region: t.text, amount: t.decimal(2) });

// Builds a plan. Nothing runs until an action, such as toArray or write.
export function summarizeSales(sales: Dataset<Infer<typeof Sale>>, minAmount: number) {
  return sales
    .filter((sale) => sale.amount >= minAmount)
    .groupBy("region")
    .aggregate({ sales: agg.count(), total: agg.sum("amount") })
    .sortBy("-total");
}

if (import.meta.main) {
  const sales = Dataset.read(process.argv[2] ?? "sales.csv", csv(Sale));
  console.log(await summarizeSales(sales, 1).toArray());
}
`,

    "sales.csv": SALES_CSV,

    "pipeline.test.mjs": `import assert from "node:assert/strict";
import { test } from "node:test";
import { Dataset } from "mapshard";
import { summarizeSales } from "./pipeline.mts";

test("sums each region's sales of at least minAmount", async () => {
  const sales = Dataset.from([
    { region: "south", amount: 2 },
    { region: "north", amount: 5 },
    { region: "south", amount: 4 },
    { region: "north", amount: 1 },
  ]);
  assert.deepEqual(await summarizeSales(sales, 2).toArray(), [
    { region: "south", sales: 2, total: 6 },
    { region: "north", sales: 1, total: 5 },
  ]);
});
`,
  },
};
