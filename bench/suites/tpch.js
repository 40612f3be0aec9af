import { readFileSync } from "node:fs";
import { useDuckdbQuery } from "../engines/duckdb.js";
import { csvTables, parquetTables, tpchGenerator } from "../inputs/tpch.js";
import { getJobPath } from "../paths.js";
import { defineQuery } from "./define-query.js";

const Q1_FLOAT_COLUMNS = [
  "sum_qty",
  "sum_base_price",
  "sum_disc_price",
  "sum_charge",
  "avg_qty",
  "avg_price",
  "avg_disc",
];

function defineTpchQuery(query, format, tables, floatColumns) {
  const workload = defineQuery("tpch", query, {
    name: `tpch-${query}-${format}`,
    input: format === "csv" ? csvTables : parquetTables,
    files: tables.map((table) => `${table}.${format}`),
    generator: tpchGenerator,
    floatColumns,
  });
  // The SQL files name tables, so that each serves both formats.
  const views = tables.map(
    (table) => `${table} AS NOT MATERIALIZED (FROM read_${format}($input || '/${table}.${format}'))`,
  );
  const sql = readFileSync(getJobPath("duckdb", "tpch", `${query}.sql`), "utf8");
  const duckdb = useDuckdbQuery(`COPY (WITH ${views} ${sql}) TO $output (FORMAT csv)`);
  const implementations = workload.implementations.map((each) => (each.engine === duckdb.engine ? duckdb : each));
  return { ...workload, implementations };
}

export const tpch = [
  defineTpchQuery("q1", "parquet", ["lineitem"], Q1_FLOAT_COLUMNS),
  defineTpchQuery("q3", "parquet", ["lineitem", "orders", "customer"], ["revenue"]),
  defineTpchQuery("q5", "parquet", ["lineitem", "orders", "customer", "supplier", "nation", "region"], ["revenue"]),
  defineTpchQuery("q6", "parquet", ["lineitem"], ["revenue"]),
  defineTpchQuery("q12", "parquet", ["lineitem", "orders"]),
  defineTpchQuery("q14", "parquet", ["lineitem", "part"], ["promo_revenue"]),
  defineTpchQuery("q18", "parquet", ["lineitem", "orders", "customer"], ["o_totalprice", "quantity"]),
  defineTpchQuery("q1", "csv", ["lineitem"], Q1_FLOAT_COLUMNS),
  defineTpchQuery("q12", "csv", ["lineitem", "orders"]),
];
