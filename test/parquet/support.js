import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ByteSink } from "../../src/util/bytes.ts";
import { queryDuckDb } from "../support/formats.js";
import { createTempDirectory } from "../support/jobs.js";

export const getFixturePath = (name) => join(import.meta.dirname, "../fixtures/parquet", `${name}.parquet`);
export const readFixture = (name) => readFileSync(getFixturePath(name));

/** Returns the path of a file that DuckDB writes. */
export async function writeWithDuckDb(query, options = "", path = join(createTempDirectory(), "data.parquet")) {
  await queryDuckDb(`copy (${query}) to '${path}' (format parquet ${options})`);
  return path;
}

/** Returns the bytes that `format` writes for `records`. */
export async function writeRecords(format, records) {
  const sink = new ByteSink();
  const writer = await format.openWriter({ sink, startsFile: true });
  for (const record of records) writer.write(null, record);
  writer.finish();
  return sink.getWrittenBytes();
}
