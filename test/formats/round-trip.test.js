import { parse } from "csv-parse/sync";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { csv } from "../../src/formats/csv/csv.ts";
import { jsonl } from "../../src/formats/jsonl/jsonl.ts";
import { lines } from "../../src/formats/lines.ts";
import { text } from "../../src/formats/text.ts";
import { words } from "../../src/formats/words.ts";
import { parseExactJson } from "../../src/types/exact-json.ts";
import { convertFromJson } from "../../src/types/json.ts";
import { t } from "../../src/types/t.ts";
import { MapshardError } from "../../src/util/errors.ts";
import { readRecords, writeRecords } from "./text-support.js";

const checkProperty = (numRuns, ...rest) => fc.assert(fc.property(...rest), { seed: 4, numRuns });
const createStringArbitrary = (tokens, maxLength) =>
  fc.array(fc.constantFrom(...tokens), { maxLength }).map((items) => items.join(""));
const specialText = createStringArbitrary([...`ab1,;|"'\\= +@(\t\n\r\0é海😀\u2028\ufeff`, "NA", "f0", "f1"], 4);
const splitSize = fc.integer({ min: 1, max: 60 });
const instant = fc.integer({ min: -2e12, max: 4e12 });

const REQUIRED_FIELDS = [
  [t.text, specialText],
  [t.text, specialText],
  [t.text, fc.constantFrom("", "f0", "f1")],
  [t.int, fc.integer()],
  [t.long, fc.maxSafeInteger()],
  [t.bigint, fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)],
  [t.double, fc.double().map((number) => number + 0)],
  [t.float, fc.float().map((number) => number + 0)],
  [t.decimal(2), fc.integer().map((cents) => cents / 100)],
  [t.boolean, fc.boolean()],
  [t.date, instant.map((time) => new Date(time).toISOString().slice(0, 10))],
  [t.timestamp, fc.oneof(instant, fc.maxSafeInteger())],
  [t.bytes, fc.uint8Array({ maxLength: 3 })],
  [t.array(t.text), fc.array(specialText, { maxLength: 2 })],
  [t.tuple(t.int.optional(), t.text), fc.tuple(fc.option(fc.nat()), specialText)],
];
const FIELDS = [
  ...REQUIRED_FIELDS,
  ...REQUIRED_FIELDS.map(([type, values]) => [type.optional(), fc.option(values, { freq: 2 })]),
];
const toRecord = (items) => Object.fromEntries(items.map((item, index) => [`f${index}`, item]));

const createFieldsArbitrary = (minLength, maxLength) =>
  fc.array(fc.constantFrom(...FIELDS), { minLength, maxLength, size: "max" });

// The code for a wide record is split into several functions.
const table = fc
  .oneof({ arbitrary: createFieldsArbitrary(1, 4), weight: 9 }, createFieldsArbitrary(9, 45))
  .chain((fields) =>
    fc.tuple(
      fc.constant(t.record(toRecord(fields.map(([type]) => type)))),
      fc.array(fc.tuple(...fields.map(([, values]) => values)).map(toRecord), { maxLength: 6 }),
    ),
  );

const options = fc.constantFrom(
  {},
  { delimiter: ";", decimal: "," },
  { delimiter: "\t", nulls: ["NA"] },
  { delimiter: "\x01", quote: "'" },
  { decimal: ",", thousands: ".", guardFormulas: false },
  { escape: "\\" },
  { delimiter: "whitespace", nulls: ["NA"] },
);

test("CSV round-trips, in every dialect and at every split size", () =>
  checkProperty(1200, table, options, splitSize, async ([type, records], options, splitSize) => {
    const format = csv(type, options);
    const file = writeRecords(format, records);
    expect(await readRecords(format, file, { splitSize, bufferSize: 64 })).toEqual(records);
  }));

test("JSON Lines round-trips", () =>
  checkProperty(500, table, splitSize, async ([type, records], splitSize) => {
    expect(await readRecords(jsonl(type), writeRecords(jsonl(type), records), { splitSize })).toEqual(records);
  }));

test("JSON Lines without a type round-trips any JSON, and 64-bit integers", () =>
  checkProperty(200, fc.array(fc.tuple(fc.jsonValue(), fc.bigInt(2n ** 53n, 2n ** 64n))), async (pairs) => {
    const values = pairs.map(([json, big]) => ({ json: JSON.parse(JSON.stringify(json)), big: [big, -big] }));
    expect(await readRecords(jsonl(), writeRecords(jsonl(), values))).toEqual(values);
  }));

test("records and raw rows agree with csv-parse, for any quoting and line ends", () => {
  const cell = fc.tuple(specialText, fc.boolean()).map(([cell, quote]) => {
    return quote || /[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
  });
  const row = fc.tuple(fc.constantFrom("7", '"7"'), cell, cell, fc.constantFrom("\n", "\r\n", "\r"));
  const Three = t.record({ n: t.int, a: t.text, b: t.text });
  return checkProperty(400, fc.array(row, { maxLength: 6 }), splitSize, async (rows, splitSize) => {
    const file = `\ufeff"n",a,b\n${rows.map(([n, a, b, end]) => `${n},${a},${b}${end}`).join("")}`;
    const expected = parse(file, { bom: true, record_delimiter: ["\r\n", "\n", "\r"] }).slice(1);
    const records = await readRecords(csv(Three, { guardFormulas: false }), file, { splitSize, bufferSize: 64 });
    expect(records.map(({ n, a, b }) => [String(n), a, b])).toEqual(expected);
    const rawRows = await readRecords(csv(t.row), file, { splitSize, bufferSize: 64 });
    expect(rawRows.map((row) => row.cells())).toEqual(expected);
    expect(rawRows.map((row) => row.get("b"))).toEqual(expected.map((cells) => cells[2]));
    expect(rawRows.map(String)).toEqual(rows.map((cells) => cells.slice(0, 3).join()));
  });
});

test("lines and words are the same at every split size, with every line end", () =>
  checkProperty(
    300,
    createStringArbitrary(["a", "海", " ", "\t", "\n", "\r", "\r\n", "\u2028"], 20),
    splitSize,
    async (file, splitSize) => {
      const allLines = file.split(/\r\n|\n|\r/);
      expect(await readRecords(lines(), file, { splitSize, bufferSize: 40 })).toEqual(
        allLines.at(-1) ? allLines : allLines.slice(0, -1),
      );
      expect(await readRecords(words(), file, { splitSize, bufferSize: 40 })).toEqual(file.match(/[^ \t\r\n]+/g) ?? []);
    },
  ));

const mutationList = fc.array(
  fc.tuple(fc.nat(), fc.constantFrom(...Buffer.from('",\\\n\r {}[]:0-.e'), 0xff, "delete", "truncate")),
  {
    minLength: 1,
    maxLength: 3,
  },
);

function applyMutations(file, mutations) {
  const bytes = [...Buffer.from(file)];
  for (const [position, mutation] of mutations) {
    const offset = position % (bytes.length + 1);
    if (typeof mutation === "number") bytes.splice(offset, 0, mutation);
    else bytes.splice(offset, mutation === "truncate" ? Infinity : 1);
  }
  return Buffer.from(bytes);
}

async function readResult(format, file, splitSize) {
  const badRecords = [];
  try {
    return { records: await readRecords(format, file, { splitSize, badRecords, bufferSize: 64 }), badRecords };
  } catch (error) {
    if (!(error instanceof MapshardError)) throw error;
    return error.message;
  }
}

test("a corrupt file gives the same records, bad records or error at every split size", () =>
  checkProperty(
    500,
    table,
    options,
    mutationList,
    splitSize,
    async ([type, records], options, mutations, splitSize) => {
      const file = applyMutations(writeRecords(csv(type, options), records), mutations);
      for (const format of [csv(type, options), csv(type, { ...options, header: false }), text(t.text, t.int)])
        expect(await readResult(format, file, splitSize)).toEqual(await readResult(format, file));
      const readCells = async (size) => JSON.stringify(await readResult(csv(t.row, options), file, size));
      expect(await readCells(splitSize)).toBe(await readCells());
    },
  ));

test("JSON members are found in any order, among any others, and with any spacing", () => {
  const Row = t.record({
    id: t.long.optional(),
    "": t.text.optional(),
    name: t.text.default("?"),
    ok: t.boolean.optional(),
  });
  const member = fc.oneof(
    fc.tuple(fc.constantFrom("id", "i", "idx"), fc.oneof(fc.nat(), fc.maxSafeInteger(), fc.constant(null))),
    fc.tuple(fc.constantFrom("", "name", "nam", "other"), fc.option(specialText)),
    fc.tuple(fc.constant("ok"), fc.boolean()),
    fc.tuple(fc.constant("other"), fc.jsonValue({ maxDepth: 2 })),
  );
  const line = fc.tuple(
    fc.array(member, { maxLength: 6 }),
    fc.iterator(fc.constantFrom("", "", "", " ", "\t "), { minLength: Infinity }),
  );
  const formatLine = ([members, paddings]) => {
    const padToken = (token) => paddings.next().value + token + paddings.next().value;
    return padToken(`{${members.map((pair) => pair.map((token) => padToken(JSON.stringify(token))).join(":"))}}`);
  };
  return checkProperty(
    300,
    fc.array(line.map(formatLine)),
    fc.constantFrom("\n", "\r\n"),
    splitSize,
    async (lines, end, splitSize) => {
      const expected = lines.map((line) => convertFromJson(Row, JSON.parse(line)));
      expect(await readRecords(jsonl(Row), lines.join(end), { splitSize })).toEqual(expected);
    },
  );
});

test("the generated JSON parser accepts exactly the lines that JSON.parse accepts", () =>
  checkProperty(2000, table, fc.json(), mutationList, async ([type, [record]], extra, mutations) => {
    fc.pre(record !== undefined);
    const validLine = writeRecords(jsonl(type), [record]).replace("{", () => `{"extra": ${extra}, `);
    const [line] = applyMutations(validLine, mutations)
      .toString()
      .split(/[\r\n]/);
    const expected = [];
    try {
      expected.push(convertFromJson(type, parseExactJson(line.trim())));
    } catch {
      // An invalid line must produce no record.
    }
    const { records = [] } = await readResult(jsonl(type), line);
    expect(records).toEqual(expected);
  }));
