// Random tables, and the sources that read them.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";

/** "\uff5e" sorts after "😀" in UTF-16, and before it in UTF-8. */
const TEXTS = [
  "a",
  "b",
  "ab",
  "B",
  "1",
  "é",
  "日本",
  "\uff5e",
  "😀",
  'q"q',
  "x,y",
  "two\nlines",
  "a much longer text than the others",
];
const BIGINTS = [0n, 1n, 2n, -3n, 2n ** 53n + 1n, 2n ** 53n + 2n, -(2n ** 60n)];
/** Floats are multiples of 1/4, so that their sums are exact in any order. */
const VALUE_GENERATORS = {
  int: (random) => random.below(random.pick([3, 8, 200])) - 1,
  float: (random) => (random.below(random.pick([12, 4000])) - 4) / 4,
  text: (random) => random.pick(TEXTS),
  bigint: (random) => random.pick(BIGINTS),
  boolean: (random) => random.chance(0.5),
  date: (random) => new Date(random.below(4) * 1e9),
  mixed: (random) => random.pick([0, -0, 1, 1n, "1", 1.5, 2, 2n, NaN, Infinity, "", "a", true, new Date(1), undefined]),
};
const TYPE_SOURCES = { int: "t.int", float: "t.double", text: "t.text", bigint: "t.bigint", boolean: "t.boolean" };
const TYPED_KINDS = Object.keys(TYPE_SOURCES);
const KINDS_BY_FORMAT = {
  array: Object.keys(VALUE_GENERATORS),
  untypedJsonl: ["int", "float", "text", "boolean"],
  jsonl: TYPED_KINDS,
  csv: TYPED_KINDS,
  parquet: TYPED_KINDS,
};
/** Names that need quotes, or that every object inherits. */
const UNUSUAL_NAMES = ["a b", "constructor", "größe", "0"];

/** `columns` is a Map from name to kind. Tables tend to share names, so that they can be joined and united. */
export function generateTable(random, maxRowCount, format = random.pick(Object.keys(KINDS_BY_FORMAT))) {
  const columns = new Map([["int1", "int"]]);
  for (let count = random.between(1, 5); count > 0; count--) {
    const kind = random.pick(KINDS_BY_FORMAT[format]);
    columns.set(random.chance(0.1) ? random.pick(UNUSUAL_NAMES) : `${kind}${random.between(1, 2)}`, kind);
  }
  const nullableNames = new Set(columns.keys().filter(() => random.chance(0.4)));
  const hasMixedShapes = (format === "array" || format === "untypedJsonl") && random.chance(0.5);
  const generateField = ([name, kind]) => {
    if (!nullableNames.has(name) || random.chance(0.75)) return [[name, VALUE_GENERATORS[kind](random)]];
    return hasMixedShapes && name !== "constructor" && random.chance(0.5) ? [] : [[name, null]];
  };
  const rowCount = random.chance(0.06) ? 0 : random.scaled(2, maxRowCount);
  const rows = random.list(rowCount, () => Object.fromEntries([...columns].flatMap(generateField)));
  return { format, columns, nullableNames, rows };
}

const toJson = (row) =>
  JSON.stringify(row, (_, value) => (typeof value === "bigint" ? JSON.rawJSON(`${value}`) : value));
const toCsvCell = (value) => (typeof value === "string" ? `"${value.replaceAll('"', '""')}"` : `${value ?? ""}`);

/** Writes `table` below `directory`, and returns the code of its source. That of an array reads `arrays[name]`. */
export async function writeTable(
  { Dataset, parquet, t },
  random,
  { format, columns, nullableNames, rows },
  directory,
  name,
) {
  if (format === "array") return `Dataset.from(arrays.${name})`;
  const fields = Array.from(
    columns,
    ([column, kind]) =>
      `${JSON.stringify(column)}: ${TYPE_SOURCES[kind]}${nullableNames.has(column) ? ".optional()" : ""}`,
  );
  const type = `t.record({ ${fields.join(", ")} })`;
  const splitIndex = random.chance(0.3) ? random.between(0, rows.length) : undefined;
  const paths = [];
  for (const [index, fileRows] of (splitIndex === undefined
    ? [rows]
    : [rows.slice(0, splitIndex), rows.slice(splitIndex)]
  ).entries()) {
    const path = join(directory, `${name}-${index}`);
    if (format === "parquet") {
      await Dataset.from(fileRows).write(path, parquet(new Function("t", `return ${type}`)(t)), { workers: 1 });
      paths.push(path);
      continue;
    }
    const names = [...columns.keys()];
    const lines =
      format === "csv"
        ? [names.join(), ...fileRows.map((row) => names.map((column) => toCsvCell(row[column])).join())]
        : fileRows.map(toJson);
    const text = lines.map((line) => `${line}\n`).join("");
    const isCompressed = random.chance(0.1);
    paths.push(`${path}.${format === "csv" ? "csv" : "jsonl"}${isCompressed ? ".gz" : ""}`);
    writeFileSync(paths.at(-1), isCompressed ? gzipSync(text) : text);
  }
  return `Dataset.read(${JSON.stringify(paths)}${format === "untypedJsonl" ? "" : `, ${format}(${type})`})`;
}
