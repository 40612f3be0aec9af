import { createReadStream, createWriteStream, renameSync, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { plainSales } from "./formats.js";

/** Defines an input that `convert(from, to)` derives from `input` on first use. */
const convertInput = (input, suffix, convert) => async (options) => {
  const source = await input(options);
  const path = source + suffix;
  if (statSync(path, { throwIfNoEntry: false })?.mtimeMs >= statSync(source).mtimeMs) return path;
  options.log(`generating ${path}`);
  const tempPath = `${path}.${process.pid}`;
  await convert(source, tempPath);
  renameSync(tempPath, path);
  return path;
};

export const compressInput = (input, suffix, createCompressor) =>
  convertInput(input, suffix, (from, to) =>
    pipeline(createReadStream(from), createCompressor(), createWriteStream(to, { flush: true })),
  );

export const gzipSales = compressInput(plainSales, ".gz", createGzip);

/** Written with DuckDB's default Parquet settings. */
export const parquetSales = convertInput(plainSales, ".parquet", async (from, to) => {
  const { DuckDBConnection } = await import("@duckdb/node-api");
  const connection = await DuckDBConnection.create();
  await connection.run("COPY (FROM read_csv($from)) TO $to (FORMAT parquet)", { from, to });
  connection.closeSync();
});
