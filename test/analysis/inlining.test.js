import { describe, expect, test } from "vitest";
import { csv, defineJob, lines, sum, t, testJob, words } from "../../src/index.ts";
import { extractInlinableMap } from "../../src/planner/analysis/inlining.ts";

/** Functions are created from strings, so that no formatter or compiler changes their source. */
const compileFunction = (source) => new Function(`return ${source};`)();

test.each([
  ["(word, emit) => emit(word, 1)", ["word", undefined, "word", "1"]],
  ["({ a, b: c }, send) => { send(a, { c }); }", ["{ a, b: c }", undefined, "a", "{ c }"]],
  ["function (r, emit) { if (r.n > 0) { emit(r.a.trim(), r.n * 2) } }", ["r", "r.n > 0", "r.a.trim()", "r.n * 2"]],
  ["({ map(r, emit) { emit([r.a, r.b], null); } }).map", ["r", undefined, "[r.a, r.b]", "null"]],
])("%s is inlinable", async (source, [parameter, condition, ...results]) => {
  expect(await extractInlinableMap(compileFunction(source))).toEqual({ parameter, condition, results });
});

test.each([
  "(r, emit) => emit(r.a, limit)",
  "(r, emit) => emit(r.a, Math.abs(r.n))",
  "(r, emit, ctx) => emit(r.a, 1)",
  "(r, emit) => emit(r.a, r.n++)",
  "(r, emit) => emit(r.a, (r.n = 1))",
  "(r, emit) => emit(r.a, emit(r.b, 1))",
  "(r, emit) => emit(...r, 1)",
  "(r, emit) => emit(r.a, r.list.map((r) => r))",
  "(r, emit) => { emit(r.a, 1); emit(r.b, 1); }",
  "(r, emit) => { if (r.n) emit(r.a, 1); else emit(r.b, 1); }",
  "(r, emit) => r(r.a, 1)",
  "({ a = other }, emit) => emit(a, 1)",
  "({ [name]: a }, emit) => emit(a, 1)",
  "($key, emit) => emit($key, 1)",
  "function (r, emit) { emit(r.a, this.n); }",
  "function (r, emit) { emit(r.a, arguments.length); }",
  "async (r, emit) => emit(r.a, 1)",
  "((r, emit) => emit(r.a, 1)).bind(null)",
])("%s is not inlinable", async (source) => {
  expect(await extractInlinableMap(compileFunction(source))).toBeUndefined();
});

describe("an inlined map gives the same result as a called one", () => {
  const Sale = t.record({ shop: t.text.optional(), amount: t.int });
  const rows = Array.from({ length: 200 }, (_, n) => `shop${n % 7},${n}\n`).join("");
  const getResult = (fields, text, maxBadRecords) =>
    testJob(defineJob({ key: t.text, value: t.int, reducers: 2, ...fields }), { text }, { maxBadRecords }).then(
      ({ files, counters }) => ({ files, counters }),
      ({ details: { trace, ...details } }) => details,
    );
  const createSalesInput = (middle) => [csv(Sale), `shop,amount\n${rows}${middle}${rows}`];

  test.each([
    [
      "blank rows and a second header",
      "(s, emit) => emit(s.shop, s.amount)",
      ...createSalesInput("\n,\nshop,amount\n"),
      /files/,
    ],
    ["a bad row", "(s, emit) => emit(s.shop, s.amount)", ...createSalesInput("north,many\n"), /many/],
    [
      "a bad row that is skipped",
      "(s, emit) => emit(s.shop, s.amount)",
      ...createSalesInput("north,x\n"),
      /BAD_RECORDS":1/,
      1,
    ],
    [
      "a type mismatch",
      "(s, emit) => emit(s.shop, s.amount * 2)",
      ...createSalesInput("north,2000000000\n"),
      /north,2000000000/,
    ],
    ["an exception", "(s, emit) => emit(s.shop.trim(), 1)", ...createSalesInput(",5\n"), /trim/],
    ["a filter", "(s, emit) => { if (s.amount % 3) emit(s.shop, 1); }", ...createSalesInput(""), /INPUT_RECORDS":400/],
    [
      "the loop's own names",
      "({ shop: offset, amount: chunk }, emit) => emit(offset, chunk)",
      ...createSalesInput(""),
      /files/,
    ],
    ["unusual white space", "(key, emit) => emit(key, 1)", words(), " a  b\x01c\r\n\r\né a ", /INPUT_RECORDS":4/],
    ["each kind of line end", "(line, emit) => emit(line, 1)", lines(), "a\r\nb\r\rc\na", /INPUT_RECORDS":5/],
  ])("with %s", async (_, source, input, text, expectedPattern, maxBadRecords = 0) => {
    const map = compileFunction(source);
    expect(await extractInlinableMap(map)).toBeDefined();
    for (const combine of [undefined, sum]) {
      const fused = await getResult({ input, map, combine }, text, maxBadRecords);
      expect(fused).toEqual(await getResult({ input, map: map.bind(null), combine }, text, maxBadRecords));
      expect(JSON.stringify(fused)).toMatch(expectedPattern);
    }
  });
});
