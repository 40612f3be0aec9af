import type { Job } from "../../plan/job-spec.ts";
import { createCountJob } from "./count.ts";
import { createSortJob } from "./sort.ts";
import { type BuiltinJobSpec, listColumnNames } from "./spec.ts";
import { createSplitJob } from "./split.ts";
import { createTextTable } from "./text-table.ts";

export async function createBuiltinJob(spec: BuiltinJobSpec): Promise<Job> {
  const { command, csv, parquetType } = spec;
  const names = listColumnNames(spec);
  const table = parquetType
    ? (await import("./parquet-table.ts")).createParquetTable(parquetType, names, command === "sort")
    : createTextTable(names, csv, command !== "count");
  if (spec.command === "split") return createSplitJob(spec, table);
  return spec.command === "sort" ? createSortJob(spec, table) : createCountJob(spec, table);
}
