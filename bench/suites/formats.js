import { digestLines } from "../digest.js";
import { useDuckdb } from "../engines/duckdb.js";
import { useMapshard } from "../engines/mapshard.js";
import { gzipSales, parquetSales } from "../inputs/converted.js";
import { chineseSales, crlfSales, jsonSales, plainSales, quotedSales, smallSalesFiles } from "../inputs/formats.js";

/** Defines a workload that sums `amount` by `name` over `input`. */
const defineSumWorkload = (name, input, job, query = job) => ({
  name,
  input,
  implementations: [useMapshard(job), useDuckdb(query)],
  digest: digestLines,
  baseline: input === plainSales ? undefined : "csv",
});

export const formats = [
  defineSumWorkload("csv", plainSales, "sales-csv"),
  defineSumWorkload("csv-quoted", quotedSales, "sales-csv"),
  defineSumWorkload("csv-crlf", crlfSales, "sales-csv"),
  defineSumWorkload("csv-chinese", chineseSales, "sales-csv"),
  defineSumWorkload("jsonl", jsonSales, "sales-jsonl"),
  defineSumWorkload("gzip", gzipSales, "sales-csv"),
  defineSumWorkload("parquet", parquetSales, "sales-parquet"),
  defineSumWorkload("small-files", smallSalesFiles, "sales-csv", "sales-files"),
];
