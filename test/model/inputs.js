// Writes rows as an input file, in a random dialect of its format.
// Each writer returns the file's content, and the expected records with their offsets.
import { parquetWriteBuffer } from "hyparquet-writer";
import { shuffleArray } from "./random.js";
import { formatField, formatJson } from "./text-form.js";

/** `write` returns a row's text, and its record if it has one. */
function writeTextFile(random, rows, separators, write, head = []) {
  const records = [];
  const chunks = head.map((line) => line + separators[0]);
  let offset = Buffer.byteLength(chunks.join(""));
  for (const [index, row] of rows.entries()) {
    const [text, record] = write(row);
    const isUnterminated = index === rows.length - 1 && text !== "" && random.chance(0.2);
    chunks.push(text + (isUnterminated ? "" : random.pick(separators)));
    if (record !== undefined) records.push({ record, offset });
    offset += Buffer.byteLength(chunks.at(-1));
  }
  return { content: Buffer.from(chunks.join("")), records };
}

const pickLineBreaks = (random) => random.pick([["\n"], ["\n"], ["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]]);
const isOmitted = (type, value) => value === null || (type.fallback !== undefined && value === type.fallback);
const formatSigned = (format, type, value) => (Object.is(value, -0) ? "-0" : format(type, value));

function csv(random, { row: { fields }, header, delimiter }, rows) {
  const columns =
    header && random.chance(0.5) ? shuffleArray(random, [...fields, ["extra", { kind: "text" }]]) : fields;
  const quoting = random.pick([0, 0, 0.02, 0.5]);
  const quoteField = (text) =>
    /["\r\n]/.test(text) || text.includes(delimiter) || (!header && text[0] === " ") || (text && random.chance(quoting))
      ? `"${text.replaceAll('"', '""')}"`
      : text;
  const write = (row) => {
    const cell = ([name, type]) =>
      name === "extra" ? "s" : isOmitted(type, row[name]) ? "" : formatSigned(formatField, type, row[name]);
    // An empty field of an optional type is null.
    const read = ([name, { optional }]) => [name, optional && row[name] === "" ? null : row[name]];
    return [columns.map(cell).map(quoteField).join(delimiter), Object.fromEntries(fields.map(read))];
  };
  const head = header ? [columns.map(([name]) => quoteField(name)).join(delimiter)] : [];
  return writeTextFile(random, rows, random.pick([["\n"], ["\n"], ["\r\n"]]), write, head);
}

function jsonl(random, { row: { fields } }, rows) {
  const irregularChance = random.pick([0, 0, 0.05, 1]);
  const space = random.pick(["", "", " "]);
  const escapeNonAscii = (text) =>
    text.replace(/[^\0-~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const write = (row) => {
    const present = fields.filter(([name, type]) => !isOmitted(type, row[name]) || random.chance(0.5));
    const members = present.map(
      ([name, type]) => `${JSON.stringify(name)}:${space}${formatSigned(formatJson, type, row[name])}`,
    );
    if (!random.chance(irregularChance)) return [`{${members.join(`,${space}`)}}`, row];
    return [escapeNonAscii(`{ ${shuffleArray(random, [...members, '"extra":{"note":["}",1]}'])} }`), row];
  };
  return writeTextFile(random, rows, random.pick([["\n"], ["\n"], ["\r\n"], ["\n", "\n\n"]]), write);
}

const PARQUET_TYPES = {
  text: () => [{ type: "BYTE_ARRAY", converted_type: "UTF8" }, String],
  int: () => [{ type: "INT32" }, Number],
  long: () => [{ type: "INT64" }, BigInt],
  bigint: () => [{ type: "INT64" }, BigInt],
  float: () => [{ type: "FLOAT" }, Number],
  double: () => [{ type: "DOUBLE" }, Number],
  boolean: () => [{ type: "BOOLEAN" }, Boolean],
  date: () => [{ type: "INT32", converted_type: "DATE" }, (date) => new Date(date)],
  decimal: ({ places }) => [
    { type: "INT64", converted_type: "DECIMAL", precision: 15, scale: places },
    (value) => BigInt(Math.round(value * 10 ** places)),
  ],
};

function parquet(random, { row: { fields } }, rows) {
  const columns = shuffleArray(random, fields).map(([name, type]) => {
    const [element, store] = PARQUET_TYPES[type.kind](type);
    const isOptional = type.optional || type.fallback !== undefined || random.chance(0.3);
    const data = rows.map((row) => (isOmitted(type, row[name]) ? null : store(row[name])));
    return {
      element: { name, repetition_type: isOptional ? "OPTIONAL" : "REQUIRED", ...element },
      // This writer's dictionary treats 0 and -0 as one value.
      column: { name, data, encoding: data.some((value) => Object.is(value, -0)) ? "PLAIN" : undefined },
    };
  });
  const content = parquetWriteBuffer({
    schema: [{ name: "root", num_children: columns.length }, ...columns.map(({ element }) => element)],
    columnData: columns.map(({ column }) => column),
    rowGroupSize: Math.ceil((rows.length + 1) / random.scaled(1, 6)),
    pageSize: random.pick([300, 4000, 2 ** 20]),
    codec: random.pick(["SNAPPY", "UNCOMPRESSED"]),
  });
  return { content: Buffer.from(content), records: rows.map((record, offset) => ({ record, offset })) };
}

function lines(random, _job, rows) {
  return writeTextFile(random, rows, pickLineBreaks(random), (row) => Array(2).fill(row.replace(/[\r\n]/g, "_")));
}

function words(random, _job, rows) {
  const write = (row) => (row === "" ? [""] : Array(2).fill(row.replace(/[ \t\r\n]/g, "_")));
  return writeTextFile(random, rows, [" ", " ", " ", "\n", "\t ", "\r\n"], write);
}

function text(random, _job, rows) {
  return writeTextFile(random, rows, pickLineBreaks(random), (row) => {
    const [key, value] = [row.key, row.value].map((field) => field.replace(/[\t\r\n]/g, "_"));
    return [`${key}\t${value}`, { key, value }];
  });
}

export const WRITERS = { csv, jsonl, parquet, lines, words, text };
