// Compares the generated scanner, in `next` and in the fused loop, with the fallback parser, which uses `JSON.parse`.
import { join } from "node:path";
import * as fc from "fast-check";
import { Dataset, defineJob, jsonl, t, testJob } from "mapshard";
import { expect, test } from "vitest";
import { createJsonLineParser } from "../../src/formats/jsonl/reader.ts";
import { createFieldProjection } from "../../src/formats/projection.ts";
import { createTempDirectory } from "../support/jobs.js";
import { BAD_RECORD, catchBadRecord, readRecordsLeniently } from "../support/readers.js";

const NAMES = ["id", "user", "tags", "zipCode", "zip_code", "é", "__proto__"];
const SCALARS = [
  "0",
  "7",
  "-0",
  "12.5",
  "1e3",
  "12345678901234567890",
  "true",
  "false",
  "null",
  '""',
  '"a"',
  '"海 😀"',
];
const ESCAPED = ['"a\\n\\"b\\\\"', '"\\u00e9\\/"', '"\\ud800"'];

const space = fc.constantFrom("", "", "", " ", "\t ");
const pad = (arbitrary) => fc.tuple(space, arbitrary, space).map((parts) => parts.join(""));
const joinItems = (open, item, close) => fc.array(item, { maxLength: 4 }).map((items) => `${open}${items}${close}`);
const name = pad(fc.constantFrom(...NAMES.map((each) => `"${each}"`), '"\\u0069d"'));
const { object } = fc.letrec((tie) => ({
  value: pad(fc.oneof({ maxDepth: 3 }, fc.constantFrom(...SCALARS, ...ESCAPED), tie("object"), tie("array"))),
  array: joinItems("[", tie("value"), "]"),
  object: joinItems(
    "{",
    fc.tuple(name, tie("value")).map((member) => member.join(":")),
    "}",
  ),
}));
const corruptObject = fc
  .tuple(object, fc.nat(), fc.nat(1), fc.constantFrom("", ...'{}[]",:\\0-.e\x01'))
  .map(([line, index, count, text]) => [...line].toSpliced(index % line.length, count, text).join(""));
const lineList = fc.array(fc.oneof(object, object, corruptObject), { minLength: 30, maxLength: 40 });

function parseLines(type, lines) {
  const parse = createJsonLineParser(type);
  return lines.map((line) => catchBadRecord(() => parse({ decodeUtf8: () => line })));
}

function scanLines(type, lines, requiredColumns) {
  return readRecordsLeniently(jsonl(type), lines.join("\r\n"), { requiredColumns });
}

const User = t.record({ id: t.double.optional(), zipCode: t.text.default("none"), tags: t.json().optional() });
const wideFields = Object.fromEntries(Array.from({ length: 11 }, (_, index) => [`f${index}`, t.int.optional()]));

test.each([
  t.record({ user: User.optional(), é: t.boolean.optional() }),
  t.record({ tags: t.array(t.text.optional()).optional(), user: t.array(User).default([]) }),
  t.record({ ...wideFields, id: t.json().optional(), user: t.record({ ...wideFields, id: t.json() }).optional() }),
])("nested records and arrays are read as the fallback parser reads them (%#)", async (type) => {
  const property = fc.asyncProperty(lineList, async (lines) => {
    expect(await scanLines(type, lines)).toEqual(parseLines(type, lines));
  });
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("without a type, each required path has the value that JSON.parse gives", async () => {
  const path = fc.array(fc.constantFrom(...NAMES.slice(0, -1), "0"), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(lineList, fc.array(path, { maxLength: 4 }), async (lines, paths) => {
    const selectPaths = (record) =>
      record === BAD_RECORD ? record : paths.map((each) => each.reduce((value, field) => value?.[field], record));
    const records = await scanLines(undefined, lines, createFieldProjection(paths));
    expect(records.map(selectPaths)).toEqual(parseLines(undefined, lines).map(selectPaths));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test.each([28, 29, 30, 100, 1001])("an unread value of depth %i is validated", async (depth) => {
  const line = `{"x":${'[{"a":'.repeat(depth >> 1)}${depth & 1 ? "[]" : "1"}${"}]".repeat(depth >> 1)},"id":1}`;
  const lines = [line, line.replace("}],", "]},")];
  const type = t.record({ id: t.int });
  expect(await scanLines(type, lines)).toEqual([depth > 1000 ? BAD_RECORD : { id: 1 }, BAD_RECORD]);
});

const EVENTS = [
  '{"user":{"id":1,"name":"a"},"unread":[1,{"b":null}]}',
  "",
  '{"unread":tru,"user":{"id":2}}',
  '{"user":{"id":3},"user":{"name":"c","\\u0069d":4}}',
].join("\n");

test("the fused loop leaves blank, invalid and unusual lines to the fallback parser", async () => {
  const job = defineJob({
    input: jsonl(),
    key: t.int,
    value: t.text,
    map: ({ user }, emit) => emit(user.id, user.name),
  });
  const { parts, counters } = await testJob(job, { text: EVENTS }, { maxBadRecords: 1 });
  expect(parts.flat()).toEqual([
    [1, "a"],
    [4, "c"],
  ]);
  expect(counters).toMatchObject({ MAP_INPUT_RECORDS: 2, BAD_RECORDS: 1 });
});

test("a Dataset keeps an entire object if any operator needs more than its members", async () => {
  const path = join(createTempDirectory({ "events.jsonl": EVENTS }), "events.jsonl");
  const events = Dataset.read(path).filter((event) => event.user.id > 1);
  const options = { maxBadRecords: 1 };
  const names = events.sortBy((event) => event.user.id).map((event) => event.user.name);
  expect(await names.toArray(options)).toEqual(["c"]);
  expect(await events.select("user").toArray(options)).toEqual([{ user: { name: "c", id: 4 } }]);
  expect(await events.map((event) => Object.keys(event.user)).toArray(options)).toEqual([["name", "id"]]);
});

test("a filter on entire rows sees partition values, and reports invalid lines and its own errors", async () => {
  const lines = ['{"kind":"a","x":[1]}', '{"kind":"b"}', '{"x":2}', '{"kind":"b","x":tru}', "7", '{"kind":"a","y":{}}'];
  const rows = Dataset.read(createTempDirectory({ "kind=a/rows.jsonl": lines.join("\n") }));
  const options = { maxBadRecords: 1 };
  expect(await rows.filter((row) => row.kind === "a").toArray(options)).toEqual([
    { kind: "a", x: [1] },
    { kind: "a", x: 2 },
    { kind: "a", y: {} },
  ]);
  await expect(rows.filter((row) => row.kind === "c").toArray()).rejects.toThrow("line 4");
  await expect(rows.filter((row) => row.kind.a.b === 1).toArray(options)).rejects.toThrow("line 1");
});

test("a filter on entire rows is evaluated by the reader", async () => {
  const predicate = { terms: [{ columns: ["id"], test: (id) => id > 1 }] };
  const records = await readRecordsLeniently(jsonl(), '{"id":1,"a":0}\n{"id":2,"a":[0]}', { predicate });
  expect(records).toEqual([{ id: 2, a: [0] }]);
});
