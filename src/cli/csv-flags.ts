// The flags that stand for options of `csv()`.
import type { Command } from "commander";
import { type CsvOptions, validateCsvOptions } from "../formats/csv/options.ts";
import { MapshardError } from "../util/errors.ts";
import { collectNames, parseInteger } from "./flags.ts";

export function addDialectFlags(command: Command): Command {
  return command
    .option("--no-header", "the first row is data, and the columns are named 1, 2, 3 and so on")
    .option("--delimiter <character>", "or tab, or whitespace (default: detected among , ; tab and |)", parseDelimiter)
    .option("--quote <character>", 'or false for none (default: ")', (text) => text !== "false" && text)
    .option("--escape <character>", "the character that escapes a quote or delimiter (default: none)")
    .option("--skip <n>", "the number of lines to skip at the start of each file (default: 0)", parseInteger)
    .option("--keep-total", "read totals and subtotals as rows (default: they are skipped)");
}

/** `areDetected` is for a command that infers what is not set. */
export function addNumberFlags(command: Command, areDetected = false): Command {
  const formatDefault = (value: string) => `(default: ${areDetected ? "detected" : value})`;
  return command
    .option("--decimal <separator>", `the decimal separator: . or , ${formatDefault(".")}`)
    .option("--thousands <separator>", `the thousands separator ${formatDefault("none")}`)
    .option(
      "--nulls <words>",
      `values to read as null, such as NA; comma-separated ${formatDefault("none")}`,
      collectNames,
    );
}

export function addDateOrderFlag(command: Command): Command {
  return command.option("--date-order <order>", "the field order of a date such as 01/02/03: dmy, mdy or ymd");
}

/** Calls `run` with the options of `csv()` and the other flags. Its errors name flags in place of those options. */
export async function runWithCsvOptions<Flags extends Omit<CsvOptions, "columns">>(
  flags: Flags,
  run: (
    csv: CsvOptions,
    otherFlags: Omit<Flags, Exclude<keyof CsvOptions, "columns" | "guardFormulas">>,
  ) => Promise<void>,
): Promise<void> {
  const { header, delimiter, quote, escape: escapes, skip, keepTotal, ...nonDialectFlags } = flags;
  const { decimal, thousands, nulls, dateOrder, ...otherFlags } = nonDialectFlags;
  const csv = { header, delimiter, quote, escape: escapes, skip, decimal, thousands, nulls, dateOrder, keepTotal };
  try {
    validateCsvOptions(csv);
    await run(csv, otherFlags as never);
  } catch (error) {
    throw error instanceof MapshardError ? renameCsvOptions(error) : error;
  }
}

function renameCsvOptions({ details }: MapshardError): MapshardError {
  const toFlag = (_: string, name: string) => `--${name.replace(/[A-Z]/g, "-$&").toLowerCase()}`;
  const replaceNames = (text: string) => text.replace(/(?:csv's|its) (\w+) option/g, toFlag);
  // The reason of an error in a file may quote the file's content.
  const reason = details.file === undefined ? replaceNames(details.reason) : details.reason;
  return new MapshardError({ ...details, reason, remedy: details.remedy && replaceNames(details.remedy) });
}

function parseDelimiter(text: string): string {
  return text === "tab" || text === "\\t" ? "\t" : text;
}
