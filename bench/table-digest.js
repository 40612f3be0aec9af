// Compares query results that contain floating-point numbers, whose last digits depend on the order of summation.
import { DuckDBConnection, listValue, quotedIdentifier } from "@duckdb/node-api";
import { listDataFiles } from "./digest.js";

const RELATIVE_TOLERANCE = 1e-10;

/**
 * Returns a digest function for CSV files with a header, which ignores the order of rows. Cells are compared as text,
 * except in `floatColumns`. Each of those is summed with a weight that depends on the row's other cells.
 */
export const createTableDigest = (floatColumns) => async (output) => {
  const connection = await DuckDBConnection.create();
  try {
    const query = async (sql) =>
      (await connection.runAndReadAll(sql, { files: listValue(listDataFiles(output)) })).getRowsJS();
    const table = "read_csv($files, header = true, all_varchar = true, delim = ',', hive_partitioning = false)";
    const columns = (await query(`DESCRIBE FROM ${table}`)).map(([name]) => name);
    const textCells = columns.filter((name) => !floatColumns.includes(name)).map(quotedIdentifier);
    const floatCells = floatColumns.map((name) => `${quotedIdentifier(name)}::DOUBLE`);
    const rowHash = `hash(${["''", ...textCells, ...floatCells.map((cell) => `${cell} IS NULL`)]})`;
    const weightedSums = floatCells.map((cell) => `fsum(${cell} * (1 + ${rowHash} / 2 ** 64))`);
    const [[rowCount, hashSum, ...sums]] = await query(
      `SELECT ${["count(*)", `sum(${rowHash})`, ...weightedSums]} FROM ${table}`,
    );
    return { text: `${rowCount} rows of ${columns}, digest ${hashSum}`, sums };
  } finally {
    connection.closeSync();
  }
};

/** Compares two results of one digest function. */
export function areDigestsEqual(a, b) {
  if (typeof a !== "object") return a === b;
  const isClose = (x, y) => x === y || Math.abs(x - y) <= RELATIVE_TOLERANCE * Math.abs(x);
  return a.text === b.text && a.sums.every((sum, i) => isClose(sum, b.sums[i]));
}
