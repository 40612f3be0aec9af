import * as fc from "fast-check";
import { jsonl, lines, t, text, words } from "mapshard";
import { describe, expect, test } from "vitest";
import { parseExactJson, stringifyExactJson } from "../../src/types/exact-json.ts";
import { readRecordsInSplits } from "../support/formats.js";

const readRecords = (format, content) => readRecordsInSplits(format, Buffer.from(content));
const readErrorMessage = (format, content) =>
  readRecords(format, content).then(
    () => "no failure",
    ({ message, hint }) => `${message}\n${hint}`,
  );

describe("a typed line", () => {
  const Pay = t.record({ firstName: t.text, pay: t.int });

  test("may have any order, spacing, escapes and other fields", async () => {
    const file =
      '\ufeff{"pay": 10, "x": [{"pay": 1}], "firstName": "A\\u006en"}\r\n\n { "firstName" : "Bo", "pay" : 2e1 } ';
    expect(await readRecords(jsonl(Pay), file)).toEqual([
      { firstName: "Ann", pay: 10 },
      { firstName: "Bo", pay: 20 },
    ]);
  });

  test("keeps 64-bit integers exact", async () => {
    const line = '{"id":9007199254740993,"s":"9007199254740993"}';
    expect(await readRecords(jsonl(t.record({ id: t.bigint })), line)).toEqual([{ id: 9007199254740993n }]);
    expect(await readRecords(jsonl(), line)).toEqual([{ id: 9007199254740993n, s: "9007199254740993" }]);
    for (const id of [t.long, t.json()])
      expect(await readErrorMessage(jsonl(t.record({ id })), line)).toMatch(/in the field "id".*t\.bigint/s);
  });

  test.each([
    ['{"firstName":"Ann"}', 'the field "pay" is missing'],
    ['{"firstName":"Ann","pay":010}', "not JSON"],
    ['[\n{"firstName":"Ann","pay":10}\n]', "one JSON document"],
    ['[{"firstName":"Ann","pay":10}]', "one JSON document"],
    [`{"x":${"[".repeat(1001)}`, "nested more than 1,000 deep"],
  ])("%#: is rejected if it does not match the type", async (file, message) => {
    expect(await readErrorMessage(jsonl(Pay), file)).toContain(message);
  });
});

describe("long lines", () => {
  const escapes = "\n".repeat(4e6);
  const line = `{"id":12345678901234567890,"digits":"1234567890123456","text":${JSON.stringify(escapes)}}`;

  test.each([
    ["without a type", jsonl()],
    ["as a record", jsonl(t.record({ digits: t.text, text: t.text }))],
  ])("a JSON string of 4 million escapes is read %s", async (_, format) => {
    const [record] = await readRecords(format, line);
    expect([record.digits, record.text === escapes]).toEqual(["1234567890123456", true]);
  });

  test("such a string survives parsing and serialization", () => {
    expect(stringifyExactJson(parseExactJson(line)) === line).toBe(true);
  });

  test.each([" ", "0", "[", '"', "\\", '{"a":', "海"])("a million of %j are rejected as bad records", async (unit) => {
    const content = `{${unit.repeat(1e6)}x`;
    expect(await readErrorMessage(jsonl(), content)).toMatch(/^the (line is not JSON|JSON is nested more than 1,000)/);
    for (const type of [t.double, t.bigint, t.decimal(2), t.date, t.timestamp, t.boolean, t.bytes, t.array(t.int)])
      expect(await readErrorMessage(text(type), `1${content.slice(1)}`), type.name).toMatch(
        /^(expected|the JSON is nested)/,
      );
  });

  test("an integer of over 100,000 digits is rejected", async () => {
    expect(await readRecords(jsonl(), "9".repeat(1e5))).toEqual([10n ** 100_000n - 1n]);
    expect(await readErrorMessage(jsonl(), "9".repeat(1e6))).toContain("an integer of more than 100,000 characters");
  });

  test("a million words on one line are read", async () => {
    const content = "海 ".repeat(1e6);
    expect((await readRecords(words(), content)).length).toBe(1e6);
    expect((await readRecords(lines(), content))[0] === content).toBe(true);
  });
});

describe("exact JSON", () => {
  test("integers of any size are kept, in any position", async () => {
    const largeInteger = fc
      .tuple(fc.bigInt(2n ** 53n, 2n ** 70n), fc.constantFrom(1n, -1n))
      .map(([magnitude, sign]) => magnitude * sign);
    const double = fc.double({ noNaN: true, noDefaultInfinity: true }).map((number) => number + 0);
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        largeInteger,
        largeInteger.map((integer) => `: ${integer}`),
        fc.maxSafeInteger(),
        double,
        fc.array(tie("value"), { maxLength: 3 }),
        fc.dictionary(fc.string(), tie("value"), { maxKeys: 3, noNullPrototype: true }),
      ),
    }));
    const property = fc.property(value, (expected) => {
      expect(parseExactJson(stringifyExactJson(expected))).toEqual(expected);
    });
    await fc.assert(property, { seed: 1, numRuns: 500 });
  });

  test("the last of two equal names wins, and `__proto__` is an ordinary name", () => {
    const value = parseExactJson('{"a":1, "a":\t9007199254740993, "__proto__": -9007199254740993}');
    expect(Object.entries(value)).toEqual([
      ["a", 9007199254740993n],
      ["__proto__", -9007199254740993n],
    ]);
  });

  test("times are written as ISO 8601, and an undefined field is omitted", () => {
    const value = { date: new Date(0), instant: new Temporal.Instant(1n), absent: undefined };
    expect(stringifyExactJson(value)).toBe(
      '{"date":"1970-01-01T00:00:00.000Z","instant":"1970-01-01T00:00:00.000000001Z"}',
    );
  });

  test.each([[undefined], [[undefined]], [{ a: Number.NaN }], [[new Map()]], [{ a: Buffer.of(1) }], [{ a() {} }]])(
    "%o is not written",
    (value) => expect(() => stringifyExactJson(value)).toThrow("expected a value that JSON can hold"),
  );

  test("what is too deep to read is not written", () => {
    const nest = (depth) => JSON.parse("[".repeat(depth) + "]".repeat(depth));
    const cycle = {};
    cycle.self = [cycle];
    expect(stringifyExactJson([nest(999), nest(999)])).toHaveLength(3999);
    for (const value of [nest(1001), cycle])
      expect(() => stringifyExactJson(value)).toThrow("nested at most 1,000 deep");
  });
});

describe("a name that is similar to an absent field's", () => {
  const Address = t.record({ id: t.int.optional(), zipCode: t.text.optional() });

  test.each(["zip_code", "ZipCode", "Zip Code", "zip-code"])(
    "%s is an error, on any line and at any depth",
    async (name) => {
      const line = `{"id":1,"${name}":"a"}`;
      const expected = `expected the name "zipCode", found "${name}"\nJSON names must match exactly.`;
      // The first line that a record type reads decides which names its scanner has code for.
      const createRecord = (id) => t.record({ id, zipCode: t.text.default(name) });
      expect(await readErrorMessage(jsonl(createRecord(t.int)), line)).toContain(expected);
      expect(await readErrorMessage(jsonl(createRecord(t.long)), `{"id":0}\n${line}`)).toContain(expected);
      expect(await readErrorMessage(jsonl(t.record({ zipCode: t.text })), line)).toContain(expected);
      expect(await readErrorMessage(jsonl(t.record({ list: t.array(Address) })), `{"list":[${line}]}`)).toContain(
        expected,
      );
    },
  );

  test("is ignored beside the field itself, or if it is declared or has a leading underscore", async () => {
    expect(await readRecords(jsonl(Address), '{"_id":1,"zip_code":"a","zipCode":"b"}')).toEqual([
      { id: null, zipCode: "b" },
    ]);
    const Both = t.record({ zipCode: t.text.optional(), zip_code: t.text.optional() });
    expect(await readRecords(jsonl(Both), '{"zip_code":"a"}')).toEqual([{ zipCode: null, zip_code: "a" }]);
  });
});

test("Python's bare NaN is rejected with a hint that names the accepted form", async () => {
  const format = jsonl(t.record({ mean: t.double }));
  expect(await readErrorMessage(format, '{"mean": NaN}')).toContain("JSON has no NaN or Infinity");
  expect(await readRecords(format, '{"mean": "NaN"}')).toEqual([{ mean: Number.NaN }]);
});

test("an array with a record on each line is rejected with the command that converts it", async () => {
  expect(await readErrorMessage(jsonl(), '[{"a":1},\n{"a":2}]')).toContain("jq -c '.[]'");
});
