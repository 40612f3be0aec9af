import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createSortedDigest, digestDecodedLines, digestFiles, digestLines } from "../digest.js";
import { useDuckdb, useDuckdbQuery } from "../engines/duckdb.js";
import { useMapshardCommand, usePipeline } from "../engines/mapshard.js";
import { useGnuSort, useMiller, useMillerSplit } from "../engines/tools.js";
import { ordersAndCustomers } from "../inputs/commands.js";
import { parquetSales } from "../inputs/converted.js";
import { employees } from "../inputs/core.js";
import { jsonSales, plainSales } from "../inputs/formats.js";
import { getJobPath } from "../paths.js";

// The input has no header, because GNU sort would sort it as a row. Columns: 2 is name, 6 salary, 8 department.
const useCommandLine = (line) =>
  useMapshardCommand((input, output) => [...line.split(" "), input, "--no-header", "-o", output, "--quiet"]);
const CSV = "--csv --implicit-csv-header";
const ROWS = `${CSV} --headerless-csv-output`;

const joinJob = useMapshardCommand((input, output) => [
  ...["run", getJobPath("mapshard", "join.ts"), "-o", output, "--quiet"],
  ...["--input", `orders=${input}`, "--input", `customers=${join(dirname(input), "customers.csv")}`],
]);

const describeCommand = useMapshardCommand((input) => ["describe", input, "--json", "--quiet"]);

/** Compares each column's extremes. The distinct counts of both engines are estimates. */
function digestExtremes(output) {
  const json = JSON.parse(readFileSync(output, "utf8"));
  return (json.columns ?? json).map((column) => [column.name ?? column.column_name, column.min, column.max]).join(" ");
}

/** `reader` is DuckDB's table function for `input`. Both engines detect the types. */
const defineDescribeWorkload = (format, input, reader) => ({
  name: `describe-${format}`,
  input,
  implementations: [
    {
      ...describeCommand,
      getCommand: (path, output) => ["sh", "-c", 'exec "$@" > "$0"', output, ...describeCommand.getCommand(path)],
    },
    useDuckdbQuery(`COPY (FROM (SUMMARIZE FROM ${reader}($input))) TO $output (FORMAT json, ARRAY true)`),
  ],
  digest: digestExtremes,
});

const defineConvertWorkload = (format, input, reader, to) => ({
  name: `${format}-to-${to}`,
  input,
  implementations: [
    useMapshardCommand((path, output) => ["convert", path, "--to", to, "--single-file", "-o", output, "--quiet"]),
    useDuckdbQuery(`COPY (FROM ${reader}($input)) TO $output (FORMAT ${to})`),
  ],
  digest: digestDecodedLines,
});

export const commands = [
  {
    name: "split",
    input: employees,
    implementations: [useCommandLine("split --by 8"), useDuckdb("split"), useMillerSplit(ROWS, 8)],
    digest: digestFiles,
  },
  {
    name: "sort-text",
    input: employees,
    implementations: [
      useCommandLine("sort --by 2"),
      useDuckdb("sort-text"),
      useMiller(`${ROWS} sort -f 2`),
      useGnuSort("-k2,2"),
    ],
    digest: createSortedDigest((fields) => fields[1]),
  },
  {
    name: "sort-number",
    input: employees,
    implementations: [
      useCommandLine("sort --by 6:desc"),
      useDuckdb("sort-number"),
      useMiller(`${ROWS} sort -nr 6`),
      useGnuSort("-k6,6nr"),
    ],
    digest: createSortedDigest((fields) => -fields[5]),
  },
  {
    name: "count",
    input: employees,
    implementations: [
      useCommandLine("count --by 2 --sum 6 --max 6"),
      useDuckdb("count"),
      useMiller(`${CSV} stats1 -a count,sum,max -f 6 -g 2 then rename 6_count,count`),
    ],
    digest: digestLines,
  },
  {
    name: "count-json",
    input: jsonSales,
    implementations: [
      useMapshardCommand((input, output) => [
        "count",
        input,
        "--by",
        "name",
        "--sum",
        "amount",
        "-o",
        output,
        "--quiet",
      ]),
      useDuckdb("count-json"),
      useMiller("--ijsonl --ocsv stats1 -a count,sum -f amount -g name then rename amount_count,count"),
    ],
    digest: digestLines,
  },
  defineDescribeWorkload("csv", plainSales, "read_csv"),
  defineDescribeWorkload("jsonl", jsonSales, "read_json"),
  defineDescribeWorkload("parquet", parquetSales, "read_parquet"),
  defineConvertWorkload("csv", plainSales, "read_csv", "parquet"),
  defineConvertWorkload("jsonl", jsonSales, "read_json", "parquet"),
  defineConvertWorkload("parquet", parquetSales, "read_parquet", "csv"),
  {
    name: "join",
    input: ordersAndCustomers,
    implementations: [joinJob, usePipeline("join"), useDuckdb("join")],
    digest: digestLines,
  },
];
