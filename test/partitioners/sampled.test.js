import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { balanced, byRange, defineJob, defineJoin, lines, t, testJob } from "mapshard";
import { describe, expect, test } from "vitest";
import { createSeededRandom } from "../../src/util/random.ts";
import { HADOOP, readFiles, readJson, runDefinition } from "../support/jobs.js";

const defineKeysJob = (key, partition, reducers) =>
  defineJob({ key, value: t.none, map: (k, emit) => emit(k, null), partition, reducers });
const getKeysByPartition = ({ parts }) => parts.map((part) => part.map(([key]) => key));

describe("byRange with bounds", () => {
  const { cases } = readJson(HADOOP, "vectors/TotalOrderPartitioner.json");
  const TYPES = { Text: [t.text, String], IntWritable: [t.int, Number], LongWritable: [t.bigint, BigInt] };

  test.each(cases)("agrees with Hadoop on $splitPoints", async ({ keyType, sort, splitPoints, reducers, results }) => {
    const [type, parse] = TYPES[keyType];
    const define = () =>
      defineKeysJob(sort === "descending" ? type.desc() : type, byRange(splitPoints.map(parse)), reducers);
    if (results.error)
      return expect(define).toThrow(
        /order/.test(results.error.cause.message) ? /does not come after/ : /for 3 partitions/,
      );
    const parts = getKeysByPartition(
      await testJob(
        define(),
        results.map(({ key }) => parse(key)),
      ),
    );
    expect(
      results.map(({ key }) => ({ key, partition: parts.findIndex((part) => part.includes(parse(key))) })),
    ).toEqual(results);
  });

  test("writes the files of Hadoop's total order sort", async () => {
    const directory = join(HADOOP, "jobs/total-order-sort");
    const { text } = await runDefinition(
      `input: text(), key: t.text, value: t.text, map: ({ key, value }, emit) => emit(key, value), partition: byRange(["fig", "pear", "梨"])`,
      readFileSync(join(directory, "input/pairs.tsv")),
    );
    expect(text).toEqual(readFiles(join(directory, "expected")));
  });

  test("sends a key to the partition of the greatest bound that is less than or equal to it", async () => {
    const tail = fc.string({ unit: fc.constantFrom(..."\0\x01ab\x7fé"), maxLength: 7 });
    const compare = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));
    const cases = [
      fc.constantFrom("", "a", "aaaaaaaaab"),
      fc.uniqueArray(tail, { minLength: 1, maxLength: 40, size: "max" }),
      fc.array(tail),
    ];
    await fc.assert(
      fc.property(...cases, async (prefix, tails, others) => {
        const bounds = tails.map((text) => prefix + text).sort(compare);
        const keys = [...bounds, ...others, ...others.map((text) => prefix + text)];
        const expected = [...bounds, ""].map(() => []);
        for (const key of keys.toSorted(compare))
          expected[bounds.filter((bound) => compare(bound, key) <= 0).length].push(key);
        expect(getKeysByPartition(await testJob(defineKeysJob(t.text, byRange(bounds)), keys))).toEqual(expected);
      }),
      { seed: 5, numRuns: 150 },
    );
  });

  test("rejects a bound that is not a key", () => {
    expect(() => defineKeysJob(t.int, byRange(["ten"]))).toThrow(/bounds must be keys: expected .*found "ten"/);
  });
});

describe("a small input is counted exactly", () => {
  test.each([
    ["pear fig apple kiwi date lime", 3, "apple date|fig kiwi|lime pear"],
    ["a b c d", 3, "a b|c|d"],
    ["a b m m m m m m m y z", 3, "a b|m m m m m m m|y z"],
    ["a b", 4, "a|b||"],
    ["", 2, "|"],
  ])("byRange divides %j into %i partitions", async (keys, reducers, parts) => {
    const result = await testJob(defineKeysJob(t.text, byRange(), reducers), keys.match(/\w+/g) ?? []);
    expect(
      getKeysByPartition(result)
        .map((part) => part.join(" "))
        .join("|"),
    ).toBe(parts);
  });

  test("balanced distributes keys that Hadoop's hash sends to one partition", async () => {
    const tens = Array.from({ length: 100 }, (_, n) => n * 10);
    const { partitions, findings } = await testJob(defineKeysJob(t.int, balanced(), 10), tens);
    expect(partitions.map(({ records }) => records)).toEqual(Array(10).fill(10));
    expect(findings).toEqual([]);
  });

  test("balanced does better than a hash on a few hundred keys", async () => {
    const { partitions } = await testJob(defineKeysJob(t.int, balanced(), 10), [...Array(500).keys()]);
    expect(partitions.map(({ records }) => records)).toEqual(Array(10).fill(50));
  });

  test("testJob maps each record once", async () => {
    const seen = new Set();
    const map = (key, emit) => void (seen.has(key) || emit(key, seen.add(key).size));
    const job = defineJob({ key: t.text, value: t.int, map, partition: byRange(), reducers: 2 });
    expect((await testJob(job, ["b", "a", "b"])).parts).toEqual([[["a", 2]], [["b", 1]]]);
  });

  test("a join is sampled on all its inputs", async () => {
    const side = { input: lines(), key: (line) => line };
    const reduce = (key, { left, right }, emit) => emit(key, [...left, ...right].length);
    const job = defineJoin({
      key: t.text,
      inputs: { left: side, right: side },
      partition: byRange(),
      reducers: 2,
      reduce,
    });
    expect(getKeysByPartition(await testJob(job, { left: ["a", "b"], right: ["c", "d"] }))).toEqual([
      ["a", "b"],
      ["c", "d"],
    ]);
  });
});

const ROWS = 600_000;
const DISTRIBUTIONS = {
  uniform: (random) => Math.floor(random() * 1e9),
  "2,000 uniform": (random) => Math.floor(random() * 2000),
  Zipf: (random) => Math.floor(1e6 ** random()),
  "flat Zipf": (random) => Math.floor(1e5 * random() ** 2.5),
};

function generateKeys(distribution, order) {
  const random = createSeededRandom(7);
  const keys = Int32Array.from({ length: ROWS }, () => DISTRIBUTIONS[distribution](random));
  return order === "sorted" ? keys.sort() : keys;
}

/** Returns a lower bound on the largest partition of any assignment of keys; with `isOrdered`, of any into ranges. */
function computeOptimalLoad(keys, reducers, isOrdered) {
  const weights = [];
  keys
    .toSorted()
    .forEach(
      (key, index, sorted) => void (key === sorted[index - 1] ? weights[weights.length - 1]++ : weights.push(1)),
    );
  let capacity = Math.max(
    Math.ceil(keys.length / reducers),
    weights.reduce((a, b) => Math.max(a, b)),
  );
  const countPartitions = () => {
    let [parts, load] = [1, 0];
    for (const weight of weights)
      [parts, load] = load + weight > capacity ? [parts + 1, weight] : [parts, load + weight];
    return parts;
  };
  while (isOrdered && countPartitions() > reducers) capacity *= 1.002;
  return capacity;
}

const createSortJob = (partition) =>
  `key: t.int, value: t.none, map: (line, emit) => emit(+line, null), partition: ${partition}`;

describe.each(["byRange()", "balanced()"])("%s is within 10% of the optimum", (partition) => {
  test.each([
    ["uniform", "shuffled", 8],
    ["uniform", "sorted", 64],
    ["2,000 uniform", "sorted", 8],
    ["Zipf", "shuffled", 4],
    ["Zipf", "sorted", 8],
    ["flat Zipf", "shuffled", 64],
  ])("on %s keys, %s, in %i partitions", async (distribution, order, reducers) => {
    const keys = generateKeys(distribution, order);
    const { partitions, counters } = await runDefinition(createSortJob(partition), `${keys.join("\n")}\n`, {
      reducers,
    });
    const largest = Math.max(...partitions.map(({ records }) => records));
    expect(largest / computeOptimalLoad(keys, reducers, partition === "byRange()")).toBeLessThan(1.1);
    expect(counters.REDUCE_INPUT_GROUPS).toBe(new Set(keys).size);
  });
});

describe("the sample", () => {
  const keys = generateKeys("flat Zipf", "sorted").filter((_, index) => index % 3 === 0);
  const input = `${keys.join("\n")}\n`;

  test("does not depend on workers, splitSize or compression", async () => {
    const { text, lines } = await runDefinition(createSortJob("byRange()"), input, { reducers: 4, workers: 1 });
    expect(lines.join()).toBe(keys.join());
    expect(
      (await runDefinition(createSortJob("byRange()"), input, { reducers: 4, workers: 3, splitSize: "100k" })).text,
    ).toEqual(text);
    expect(
      (await runDefinition(createSortJob("byRange()"), { "keys.gz": gzipSync(input) }, { reducers: 4 })).text,
    ).toEqual(text);
  });

  test("adds no counters, side outputs or logs", async () => {
    let log = "";
    const { counters, text } = await runDefinition(
      `key: t.int, value: t.none, partition: balanced(), reducers: 2, outputs: { seen: text() },
       map(line, emit, ctx) { ctx.count("lines"); ctx.write.seen(line, null); console.log(line); emit(+line, null) }`,
      "1\n2\n",
      { onLog: (printed) => (log += printed) },
    );
    expect([counters.lines, counters.MAP_INPUT_RECORDS, text["_seen/part-m-00000"], log]).toEqual([
      2,
      2,
      "1\n2\n",
      "1\n2\n",
    ]);
  });

  test("tolerates ranges that start inside quotes", async () => {
    const rows = Array.from({ length: 30_000 }, (_, n) => `${n},"\n${"oops,\n".repeat(8)}"\n`);
    const { partitions } = await runDefinition(
      `input: csv(t.record({ n: t.int, note: t.text })), key: t.int, value: t.none, map: ({ n }, emit) => emit(n, null), partition: byRange(), reducers: 3`,
      `n,note\n${rows.join("")}`,
    );
    for (const { records } of partitions) expect(records).toBeLessThan(11_000);
  });

  test("skips bad records without counting them towards maxBadRecords", async () => {
    const rows = Array.from({ length: 3000 }, (_, n) => (n % 30 === 0 ? "oops" : n));
    const { partitions } = await runDefinition(
      "input: text(t.int), key: t.int, value: t.none, map: ({ key }, emit) => emit(key, null), partition: byRange(), reducers: 2",
      rows.join("\n"),
      { maxBadRecords: 100 },
    );
    expect(partitions.map(({ records }) => records)).toEqual([1450, 1450]);
  });

  test.each(["parquet(Row)", "sequenceFile(t.none, Row)"])("covers all blocks of %s", async (format) => {
    const job = (fields) => `const Row = t.record({ n: t.int }); export default defineJob({ ${fields} })`;
    const written = await runDefinition(
      job(`reducers: 0, output: ${format}, map: (n, emit) => emit(null, { n: +n })`),
      input,
    );
    const { partitions } = await runDefinition(
      job(
        `input: ${format}, key: t.int, value: t.none, map: (row, emit) => emit((row.value ?? row).n, null), partition: byRange(), reducers: 4`,
      ),
      readFileSync(join(written.output, written.files[0].name)),
    );
    for (const { records } of partitions) expect(records).toBeLessThan((keys.length / 4) * 1.1);
  });

  test("ignores errors, so that the map tasks report the first one", async () => {
    const failing = `key: t.int, value: t.none, partition: byRange(), reducers: 2, map: (line, emit) => emit(+line > 50 ? NaN : +line, null)`;
    await expect(runDefinition(failing, input)).rejects.toThrow(`line ${keys.findIndex((key) => key > 50) + 1}:`);
  });
});
