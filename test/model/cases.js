// Generates a test case from a seed: a job's description, its input files, and the expected output of `map`.
import { WRITERS } from "./inputs.js";
import { generateIndexedMap, generateMap, generateTypeFromRow } from "./maps.js";
import { mapRecords } from "./model.js";
import { createRandom, shuffleArray } from "./random.js";
import { generatePartitioner, generateReduceSide } from "./stages.js";
import { createValueGenerator, generateFields, generateType, SUMMABLE } from "./values.js";

const SOURCES = "csv csv csv csv csv csv jsonl jsonl parquet words words lines text".split(" ");
const TABLES = ["csv", "jsonl", "parquet"];
const COLUMN_KINDS = [...Array(8).fill("text"), "int", "int", "date", "boolean", ...SUMMABLE];
const COLUMN_NAMES = ["id", "city", "a b", "naïve", "length", "key", "value", "x"];
const [TEXT, INT, NONE] = ["text", "int", "none"].map((kind) => ({ kind }));
/** Quoted field values that look like rows to a reader that starts inside them. */
const NOTES = ["plain", "é海", "a,b", "\n", "\n0,0,1,\n0,0,1,\n", '\n0,0,1,"', ",\r\n,", '"\n"', "\n\n\n0,0,1,x\n,"];

export async function generateCase(seed, maxRecordCount) {
  const random = createRandom(seed);
  const source = random.pick(SOURCES);
  const isTable = TABLES.includes(source);
  const isIndexed = isTable && random.chance(0.3);
  const job = { source, isTable, header: random.chance(0.6), delimiter: random.pick([",", ",", ",", "\t", ";"]) };
  Object.assign(job, isIndexed ? generateIndexedTypes(random) : generateColumnTypes(random, job));
  Object.assign(job, generateReduceSide(random, job));

  const count = random.chance(0.1) ? random.below(10) : random.scaled(maxRecordCount / 20, maxRecordCount);
  const { nextRow, ...pools } = (isIndexed ? generateIndexedRows : generateColumnRows)(random, job, count);
  const fileCount = random.pick([1, 1, 2, 5]);
  const files = random.list(fileCount, (index) => {
    const rows = index > 0 && random.chance(0.2) ? 0 : Math.ceil(count / fileCount);
    return WRITERS[source](random, job, random.list(rows, nextRow));
  });
  const records = files.flatMap((file) => file.records);
  Object.assign(job, pools, {
    map: isIndexed ? generateIndexedMap(random) : generateMap(random, job, records[0]?.record),
  });
  const mapped = await mapRecords(job, records);
  Object.assign(job, generatePartitioner(random, job, mapped.pairs));
  return { random, job, files: files.map((file) => file.content), records: records.length, ...mapped };
}

function generateIndexedTypes(random) {
  const numeric = () => generateType(random, 0, SUMMABLE);
  const any = () => generateType(random);
  const mixed = (kind) => ({
    kind,
    fields: generateFields(random, kind, () => (random.chance(0.6) ? numeric() : any())),
  });
  return {
    key: random.chance(0.03) ? NONE : any(),
    value: random.pick([any, any, any, numeric, numeric, () => NONE, () => mixed("record"), () => mixed("tuple")])(),
    row: { kind: "record", fields: Object.entries({ key: INT, value: INT, times: INT, note: TEXT }) },
  };
}

function generateColumnTypes(random, { source, isTable }) {
  const column = (name) => {
    const type = generateType(random, 0, COLUMN_KINDS);
    return [name, type.kind === "int" && !type.optional && random.chance(0.3) ? { ...type, fallback: -1 } : type];
  };
  const names = shuffleArray(random, COLUMN_NAMES).slice(0, random.between(1, 6));
  const fields = isTable
    ? shuffleArray(random, [...names.map(column), ["note", TEXT]])
    : Object.entries({ key: TEXT, value: TEXT });
  const row = isTable || source === "text" ? { kind: "record", fields } : { kind: "text" };
  const key = generateTypeFromRow(random, row, 0.02, random.pick([0, 1, 2]));
  return { row, key, value: random.chance(0.05) ? NONE : generateTypeFromRow(random, row, 0.25) };
}

/** `text()` rejects a record field that contains a tab or a line break. */
function allowsLineBreaks({ key, value, reducers, reduce, output, sideOutput }) {
  const writesTypedText =
    (output ?? "text") === "text" && (reducers === 0 || reduce === undefined || reduce === "each");
  return !((writesTypedText || sideOutput === "text") && (key.fields || value.fields));
}

/** Returns up to 100 values, or about `count` of them. */
function generatePool(random, job, type, count) {
  const make = createValueGenerator(random, { breaks: allowsLineBreaks(job) });
  const size = random.chance(0.3) ? count + 1 : random.scaled(1, 100);
  return random.list(size, () => (type.fallback !== undefined && random.chance(0.2) ? type.fallback : make(type)));
}

/** Returns a function that picks an index into a pool. Index 0 may be a heavy hitter. */
function createIndexPicker(random, { length }) {
  const skew = random.pick([0, 0, 0, 0.5, 0.95]);
  return () => (random.chance(skew) ? 0 : random.below(length));
}

function generateIndexedRows(random, job, count) {
  const [keys, values] = [generatePool(random, job, job.key, count), generatePool(random, job, job.value, 100)];
  const [key, value] = [createIndexPicker(random, keys), createIndexPicker(random, values)];
  const notes = random.pick([NOTES, NOTES, ["plain"]]);
  const nextRow = () => ({ key: key(), value: value(), times: random.pick([1, 1, 1, 0, 3]), note: random.pick(notes) });
  return { keys, values, nextRow };
}

function generateColumnRows(random, job, count) {
  const isNoteWritten = !allowsLineBreaks(job) && [job.key, job.value].includes(job.row);
  const notes = random.pick([isNoteWritten ? NOTES.slice(0, 3) : NOTES, ["plain"]]);
  const createColumnGenerator = (type, name) => {
    const pool = name === "note" ? notes : generatePool(random, job, type, count);
    const pickIndex = createIndexPicker(random, pool);
    return () => pool[pickIndex()];
  };
  if (!job.row.fields) return { nextRow: createColumnGenerator(job.row) };
  const columns = job.row.fields.map(([name, type]) => [name, createColumnGenerator(type, name)]);
  return { nextRow: () => Object.fromEntries(columns.map(([name, next]) => [name, next()])) };
}
