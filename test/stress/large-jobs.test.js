// Inputs on which other engines have failed, at the sizes at which they failed.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createExpandingMap, runBoundedDefinition } from "../support/bounded.js";
import { createTempDirectory, generateLines, MIN_MEMORY, runDefinition } from "../support/jobs.js";

const readOnlyPartFile = ({ output }) => readFileSync(join(output, "part-r-00000"));
const hashIndex = (n) => Math.imul(n, 0x9e3779b1) >>> 8;
/** Returns -1 if the arrays are equal. A failed `toEqual` would print megabytes. */
const findFirstDifference = (actual, expected) =>
  actual.length === expected.length ? actual.findIndex((line, index) => line !== expected[index]) : "length";

test("quoted fields full of row-like lines are read identically at every split size", async () => {
  const input = `id,note\n${generateLines(20_000, (n) => `${n},"${"\n7,row".repeat(170)}"`)}`;
  const job = `input: csv(t.record({ id: t.int, note: t.text }), { quote: '"' }), key: t.int, value: t.int,
    map: ({ id, note }, emit) => emit(id, note.length)`;
  for (const splitSize of ["64k", "1m", "64m"])
    expect((await runDefinition(job, input, { splitSize })).text["part-r-00000"]).toBe(
      generateLines(20_000, (n) => `${n}\t1020`),
    );
});

test("an unclosed quote on line 2 of 200 MB is reported at that line", async () => {
  const job = "input: csv(t.record({ k: t.text, v: t.text })), key: t.text, value: t.int, map() {}";
  await expect(runDefinition(job, `k,v\na,"open\n${"b,2345678\n".repeat(20e6)}`)).rejects.toThrow(/line 2: .*quote/s);
});

test("keys that share 40 bytes, with NULs and empty ones among them, sort stably by their bytes", async () => {
  const getKey = (n) =>
    n % 1000 === 0 ? "" : "k".repeat(40) + (hashIndex(n) % 500_000).toString(4).replaceAll("0", "\0");
  const pairs = Array.from({ length: 2e6 }, (_, n) => [getKey(n), n]);
  const job = "input: text(), key: t.text, value: t.text, map: ({ key, value }, emit) => emit(key, value)";
  const { lines } = await runDefinition(
    job,
    generateLines(2e6, (n) => pairs[n].join("\t")),
    { memory: "128m" },
  );
  pairs.sort(([a], [b]) => (a < b ? -1 : +(a > b)));
  expect(
    findFirstDifference(
      lines,
      pairs.map((pair) => pair.join("\t")),
    ),
  ).toBe(-1);
});

test.each([
  ["double", "1e16\n1\n-1e16\n".repeat(100_000), "100000"],
  ["long", "9007199254740991\n2\n-2\n", "9007199254740991"],
])("a sum of t.%s is exact at any split size", async (type, input, total) => {
  const job = `key: t.none, value: t.${type}, combine: sum, map: (line, emit) => emit(null, Number(line))`;
  for (const splits of [1, 3, 17])
    expect((await runDefinition(job, input, { splitSize: Math.ceil(input.length / splits) })).lines).toEqual([total]);
});

test("a partitioner that reads the value keeps each key's sums separate", async () => {
  const job = `key: t.int, value: t.int, combine: sum, reducers: 3, partition: (_key, value) => value - 1,
    map: (line, emit) => emit(line % 100, (line % 3) + 1)`;
  const { lines } = await runDefinition(job, generateLines(1_200_000, String));
  expect(lines).toEqual(
    [1, 2, 3].flatMap((value) => Array.from({ length: 100 }, (_, key) => `${key}\t${4000 * value}`)),
  );
});

test("byRange with 90% of the rows on one key is sorted, and the same at any split size", async () => {
  const keys = Array.from({ length: 2e6 }, (_, n) => (n % 10 === 0 ? hashIndex(n) : 2 ** 23));
  const job = "key: t.int, value: t.none, partition: byRange(), reducers: 8, map: (line, emit) => emit(+line, null)";
  const input = keys.join("\n");
  const [one, other] = [
    await runDefinition(job, input, { splitSize: "300k" }),
    await runDefinition(job, input, { splitSize: "64m" }),
  ];
  expect(findFirstDifference(one.lines, Array.from(Int32Array.from(keys).sort(), String))).toBe(-1);
  expect(findFirstDifference(Object.values(one.text), Object.values(other.text))).toBe(-1);
});

test("a worker that dies after it has spilled changes neither bytes nor counters", async () => {
  const createJob = (shouldDie) => `import { existsSync, writeFileSync } from "node:fs";
    const marker = ${JSON.stringify(join(createTempDirectory(), "died"))};
    export default defineJob({ key: t.int, value: t.text, reducers: 2, map(line, emit, ctx) {
      if (${shouldDie} && line === "400000" && !existsSync(marker)) { writeFileSync(marker, ""); console.log("dying"); process.exit(1); }
      ctx.count("seen");
      emit(line % 1000, line);
    } });`;
  const log = [];
  const options = { memory: MIN_MEMORY, onLog: (text) => log.push(text) };
  const input = generateLines(500_000, String);
  const [baseline, retried] = [
    await runDefinition(createJob(false), input, options),
    await runDefinition(createJob(true), input, options),
  ];
  expect([log, baseline.shuffle.runs > 2]).toEqual([["dying\n"], true]);
  expect(findFirstDifference(retried.lines, baseline.lines)).toBe(-1);
  expect(retried.counters).toEqual(baseline.counters);
});

describe.skipIf(process.platform === "win32")("within its budget", () => {
  test("10 million values of one key arrive in input order", () => {
    const job = `key: t.text, value: t.int, ${createExpandingMap('emit("k", n)')},
      reduce(key, values, emit) { let next = 0; for (const value of values) if (value === next) next++; emit(key, next); }`;
    expect(String(readOnlyPartFile(runBoundedDefinition(128, job, 10_000)))).toBe("k\t10000000\n");
  });

  test("17 million keys are combined", () => {
    const job = `key: t.int, value: t.int, combine: sum, ${createExpandingMap("emit(n, 1)")},
      reduce: { setup: () => ({ next: 0 }), cleanup: (emit, { state }) => emit("ones", state.next),
        each(key, [count], _emit, { state }) { if (key === state.next && count === 1) state.next++; } }`;
    expect(String(readOnlyPartFile(runBoundedDefinition(256, job, 17_000)))).toBe("ones\t17000000\n");
  });

  test("sortBy on descending text is stable, and a reduce may return early", () => {
    const getPage = (n) => `page ${(n * 7919) % 97}`;
    const job = `key: t.int, value: t.record({ page: t.text, n: t.int }), sortBy: ["-page"],
      ${createExpandingMap(`emit(n % 1000, { page: (${getPage})(n), n })`)},
      reduce(key, values, emit) { let remaining = 50; for (const { n } of values) { emit(key, n); if (--remaining === 0) break; } }`;
    const expected = generateLines(1000, (key) => {
      const events = Array.from({ length: 2000 }, (_, round) => round * 1000 + key).map((n) => [getPage(n), n]);
      const first = events.sort(([a], [b]) => (a > b ? -1 : +(a < b))).slice(0, 50);
      return first.map(([, n]) => `${key}\t${n}`).join("\n");
    });
    expect(
      findFirstDifference(
        String(readOnlyPartFile(runBoundedDefinition(128, job, 2000))).split("\n"),
        expected.split("\n"),
      ),
    ).toBe(-1);
  });
});
