// `describe` and `convert`, which infer the types of a table. Their code is loaded when one of them runs.
import { resolve } from "node:path";
import { type Command, Option } from "commander";
import type { ActionOptions } from "../dataset/action-options.ts";
import type { OutputType } from "../dataset/describe/convert.ts";
import type { CsvOptions } from "../formats/csv/options.ts";
import { addDateOrderFlag, addDialectFlags, addNumberFlags, runWithCsvOptions } from "./csv-flags.ts";
import { addInputFlags, addResourceFlags, addRunFlags, collectNames, type RunFlags } from "./flags.ts";
import { runInTerminal, runWithProgress } from "./terminal-run.ts";

interface TableFlags extends Omit<CsvOptions, "columns"> {
  readonly columns?: string[];
}

interface DescribeFlags extends TableFlags, ActionOptions {
  readonly schema?: boolean;
  readonly json?: boolean;
  readonly quiet?: boolean;
}

interface ConvertFlags extends TableFlags, RunFlags {
  readonly to?: OutputType;
}

export function addDescribeCommand(program: Command): void {
  const command = program
    .command("describe")
    .description("print each column's type, nulls, distinct count, minimum, maximum and examples")
    .addOption(
      new Option("--schema", "print the t.record and the format that read every row, as TypeScript").conflicts([
        "json",
        "columns",
      ]),
    )
    .option("--json", "print the description as JSON")
    .addHelpText("after", "\nExample:\n  mapshard describe sales.csv --schema > sales.ts");
  addResourceFlags(addInputFlags(addTableFlags(command))).option("--quiet", "print no progress");
  command.action((files: string[], flags: DescribeFlags) =>
    runWithCsvOptions(flags, async (csv, { columns, schema, json, quiet, ...options }) => {
      const { describeFiles } = await import("../dataset/describe/describe.ts");
      const { formatDeclaration, formatDescription, formatDescriptionJson } = await import("./description.ts");
      const format = schema ? formatDeclaration : json ? formatDescriptionJson : formatDescription;
      const description = await runWithProgress(quiet, (controls) =>
        runActions("describe", () => describeFiles(files, csv, { ...options, ...controls }, columns)),
      );
      if (description) process.stdout.write(await format(description));
    }),
  );
}

export function addConvertCommand(program: Command): void {
  const command = program
    .command("convert")
    .description("convert among CSV, JSON Lines and Parquet, with types that lose nothing")
    .addOption(
      new Option("--to <format>", "the output format (default: by the extension; jsonl for -o -)").choices([
        "csv",
        "tsv",
        "jsonl",
        "parquet",
      ]),
    )
    .option("--no-guard-formulas", "in CSV output, put no apostrophe before text such as =A1")
    .addHelpText("after", "\nExample:\n  mapshard convert events.jsonl.gz --columns id,repo.name -o events.parquet");
  addRunFlags(addTableFlags(command)).action((files: string[], flags: ConvertFlags) =>
    runWithCsvOptions(flags, (csv, { columns, to, guardFormulas, ...runFlags }) =>
      runInTerminal(runFlags, async (options) => {
        const { convertFiles } = await import("../dataset/describe/convert.ts");
        const convertOptions = { ...options, output: runFlags.output, columns, to, guardFormulas };
        return runActions("convert", () => convertFiles(files, csv, convertOptions));
      }),
    ),
  );
}

/** Calls `run` so that the actions of a `Dataset` use this process, and name flags in their errors. */
async function runActions<Result>(commandName: string, run: () => Promise<Result>): Promise<Result> {
  const { commandScope } = await import("../dataset/command-scope.ts");
  return commandScope.run({ modulePath: resolve(commandName), driverOptions: {} }, run);
}

function addTableFlags(command: Command): Command {
  command
    .argument("<files...>", "CSV, JSON Lines or Parquet: files, directories and globs, or - for standard input")
    .option("--columns <columns>", "comma-separated; a nested field is repo.name (default: all)", collectNames);
  return addDateOrderFlag(addNumberFlags(addDialectFlags(command), true));
}
