import { DuckDBInstance } from "@duckdb/node-api";
import { readOutput } from "mapshard";

/** The rows of the last statement, as JSON values. */
export async function queryDuckDb(sql) {
  const instance = await DuckDBInstance.create(":memory:", { threads: "1", autoinstall_known_extensions: "false" });
  const connection = await instance.connect();
  try {
    return (await connection.runAndReadAll(sql)).getRowObjectsJson();
  } finally {
    connection.closeSync();
    instance.closeSync();
  }
}

export async function readAllRecords(path, format) {
  const records = [];
  for await (const record of readOutput(path, format)) records.push(record);
  return records;
}

/** Reads the records of `bytes` in splits of `splitSize`. Each reader finds its own start, without a `resumeOffset`. */
export async function readRecordsInSplits(format, bytes, splitSize = bytes.length || 1) {
  const file = { size: bytes.length, read: async (into, at) => bytes.subarray(at).copy(into), close() {} };
  const records = [];
  for (let start = 0; start === 0 || start < bytes.length; start += splitSize) {
    const end = Math.min(start + splitSize, bytes.length);
    const reader = await format.openReader({ path: "input", file, start, end, buffer: Buffer.alloc(4096) });
    while (await reader.fill())
      for (let record = reader.next(); record !== undefined; record = reader.next()) records.push(record);
  }
  return records;
}

/** The source code of a record type with a field of every type. */
export const ALL_TYPES_SOURCE = `t.record({ int: t.int, long: t.long, bigint: t.bigint, float: t.float, double: t.double,
  decimal: t.decimal(2), boolean: t.boolean, date: t.date, timestamp: t.timestamp, text: t.text, bytes: t.bytes,
  maybe: t.text.optional(), list: t.array(t.long.optional()), inner: t.record({ day: t.date, tags: t.array(t.text) }),
  pair: t.tuple(t.int, t.text), json: t.json() })`;

/** Returns a record of `ALL_TYPES_SOURCE`, derived from the integer `n`. */
export const createAllTypesRecord = (n) => ({
  int: n % 2 ? -n : n,
  long: n * 2 ** 33 - 1,
  bigint: BigInt(n) - 2n ** 63n,
  float: n / 4,
  double: n / 3,
  decimal: (n - 5) / 100,
  boolean: n % 3 === 0,
  date: `19${60 + (n % 40)}-02-28`,
  timestamp: 1e12 + n,
  text: n % 5 === 0 ? "" : `\ufeff北京\0😀${n}`,
  bytes: Uint8Array.of(n, 255),
  maybe: n % 2 ? null : "é",
  list: [n, null, 7].slice(n % 4),
  inner: { day: "2024-02-29", tags: ["a", "b"].slice(n % 3) },
  pair: [n, "x"],
  json: n % 7 ? { n: [n] } : null,
});

export const createNumberLines = (count) => Array.from({ length: count }, (_, n) => `${n}\n`).join("");

/** The definition of a job that writes `createAllTypesRecord(n)` for the number on each line. */
export const createAllTypesJob = (output, otherFields = "reducers: 0") =>
  `output: ${output}, key: t.int, value: ${ALL_TYPES_SOURCE}, ${otherFields}, map: (line, emit) => emit(+line, (${createAllTypesRecord})(+line))`;
