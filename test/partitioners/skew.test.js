import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { createSeededRandom } from "../../src/util/random.ts";
import { runDefinition } from "../support/jobs.js";

const random = createSeededRandom(11);
const randomInteger = (count) => Math.floor(random() * count);
/** 60% of the rows have the key `hot`, and 80% the city Rome. A few keys are truncated in a run's sparse index. */
const ROWS = Array.from({ length: 60_000 }, (_, n) => ({
  key: random() < 0.6 ? "hot" : `${random() < 0.1 ? "long".repeat(40) : "hk"[randomInteger(2)]}${randomInteger(5000)}`,
  city: random() < 0.8 ? "Rome" : `town ${randomInteger(30)}`,
  rank: randomInteger(50),
  note: `${n} ${"-".repeat(40)}`,
}));
const INPUT = ROWS.map((row) => `${Object.values(row).join()}\n`).join("");

const READ = `input: csv(t.record({ key: t.text, city: t.text, rank: t.int, note: t.text }), { header: false }),
  value: t.record({ city: t.text, rank: t.int, note: t.text }), map: (row, emit) => emit(row.key, row)`;
const EACH = "reduce(key, rows, emit, ctx) { for (const { note } of rows) emit(key, note); ctx.count('keys') }";

const compareText = (a, b) => (a < b ? -1 : +(a > b));
const hashFiles = ({ text }) =>
  Object.entries(text).map(([name, content]) => [name, createHash("md5").update(content).digest("hex")]);
const isSplit = ({ tasks }) => tasks.some(({ kind, label }) => kind === "reduce" && label.includes(", range 2"));
const isMergedAhead = ({ tasks }) => tasks.some(({ kind, label }) => kind === "merge" && label.includes(", range"));

/** Runs with 1 and with 3 workers, asserts that the output and metrics are equal, and returns the second result. */
async function runSerialAndParallel(definition, options, input = INPUT) {
  const serial = await runDefinition(`${READ}, ${definition}`, input, { ...options, workers: 1 });
  const parallel = await runDefinition(`${READ}, ${definition}`, input, {
    ...options,
    workers: 3,
    splitSize: "600k",
    memory: "160m",
  });
  expect(hashFiles(parallel)).toEqual(hashFiles(serial));
  for (const field of ["partitions", "counters", "files", "findings"]) expect(parallel[field]).toEqual(serial[field]);
  return parallel;
}

function expectOrder({ text }, compare) {
  const lines = Object.values(text).join("").trimEnd().split("\n");
  const getRowNumber = (line) => /(\d+) -+$/.exec(line)[1];
  expect(lines.map(getRowNumber).join()).toBe(
    ROWS.toSorted(compare)
      .map(({ note }) => getRowNumber(note))
      .join(),
  );
}

describe("a skewed partition is split into key ranges", () => {
  test("inside one key, where there is no reduce", async () => {
    const result = await runSerialAndParallel("key: t.text");
    expectOrder(result, (a, b) => compareText(a.key, b.key));
    expect(isSplit(result)).toBe(true);
  });

  test("among sorted values of descending keys", async () => {
    const result = await runSerialAndParallel(`key: t.text.desc(), sortBy: ["-city", "rank"]`);
    expectOrder(result, (a, b) => compareText(b.key, a.key) || compareText(b.city, a.city) || a.rank - b.rank);
    expect(isSplit(result)).toBe(true);
  });

  test("between independent keys", async () => {
    const result = await runSerialAndParallel(`key: t.text.desc(), sortBy: ["-rank"], independentKeys: true, ${EACH}`);
    expectOrder(result, (a, b) => compareText(b.key, a.key) || b.rank - a.rank);
    expect([isSplit(result), result.counters.keys]).toEqual([true, new Set(ROWS.map(({ key }) => key)).size]);
  });

  test("between combined keys", async () => {
    const input = INPUT.replace(/^hot/gm, (_hot, offset) => `k${offset % 30_011}`);
    const result = await runSerialAndParallel(
      "key: t.text, combine: { city: first, rank: sum, note: last }",
      {},
      input,
    );
    expect(isSplit(result)).toBe(true);
  });

  test("among small partitions", async () => {
    const result = await runSerialAndParallel("key: t.text, partition: byRange()", { reducers: 300 });
    expectOrder(result, (a, b) => compareText(a.key, b.key));
    expect(isSplit(result)).toBe(true);
  });

  test("when it is the last of 256", async () => {
    expect(
      isSplit(await runSerialAndParallel(`key: t.text, partition: (key) => (key < "hot" ? 7 : 255), reducers: 256`)),
    ).toBe(true);
  });

  test.each([1, 4])("when it is one value of a column, with %i reducers", async (reducers) => {
    const result = await runSerialAndParallel(`key: t.text, sortBy: ["rank"], partition: byColumn("city")`, {
      reducers,
    });
    expectOrder(
      result,
      (a, b) => compareText(`${a.city}/`, `${b.city}/`) || compareText(a.key, b.key) || a.rank - b.rank,
    );
    expect(isSplit(result)).toBe(true);
  });

  test("when that value is longer than a key of the sparse index", async () => {
    await runSerialAndParallel(`key: t.text, partition: byColumn("city", (_key, { city }) => city.repeat(25))`);
  });
});

describe("a skewed partition that cannot be split is merged in advance", () => {
  test("for a reduce that keeps state", async () => {
    const result = await runSerialAndParallel(`key: t.text, sortBy: ["rank"], independentKeys: true,
      reduce: { setup: () => ({ n: 0 }), each(key, rows, emit, { state }) { for (const { note } of rows) emit(key, ++state.n + " " + note) } }`);
    expectOrder(result, (a, b) => compareText(a.key, b.key) || a.rank - b.rank);
    expect([isSplit(result), isMergedAhead(result)]).toEqual([false, true]);
  });

  test("for a reduce that stops early", async () => {
    const result = await runSerialAndParallel(
      `key: t.text, sortBy: ["-city"], reduce(key, [{ note }], emit) { emit(key, note) }`,
    );
    const firsts = new Map(
      ROWS.toSorted((a, b) => compareText(b.city, a.city))
        .reverse()
        .map(({ key, note }) => [key, note]),
    );
    expect(result.lines).toEqual([...firsts].sort(([a], [b]) => compareText(a, b)).map((pair) => pair.join("\t")));
    expect(isMergedAhead(result)).toBe(true);
  });

  test.each([
    ["rome", "city=%52ome"],
    ["ROME", "city=Rome"],
  ])("for a column's value that differs only in case from %s", async (collidingValue, directory) => {
    const result = await runSerialAndParallel(
      `key: t.text, partition: byColumn("city")`,
      {},
      `${INPUT}x,${collidingValue},1,note\n`,
    );
    expect(result.partitions.find(({ value }) => value === "Rome").file).toBe(`${directory}/part-r-00000`);
    expect(isSplit(result)).toBe(false);
  });
});

test("an error in one range task stops the tasks that wait for its offset", async () => {
  const definition = `${READ}, key: t.text, independentKeys: true, reduce(key, rows, emit) { if (key < "h2") throw new Error("boom"); emit(key, 1) }`;
  await expect(runDefinition(definition, INPUT, { workers: 3, memory: "160m" })).rejects.toThrow("boom");
});
