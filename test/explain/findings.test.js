import { describe, expect, test } from "vitest";
import { createTempDirectory, generateLines, readJson, runCli, runDefinition } from "../support/jobs.js";
import { COUNT, explainDefinition, getFindingKinds, INT_KEYS, PADDING, TEXT_KEYS } from "./support.js";

const HOT = generateLines(10_000, (index) => (index % 10 ? "" : `key${index}`));
const TENS = generateLines(100, (index) => index * 10);
const MANY = generateLines(3000, (index) => `key${index % 500}`);

describe("explain and run agree", () => {
  test.each([
    ["a hot key", `${TEXT_KEYS}, ${COUNT}, reducers: 4`, HOT, "hot-key", /The key "" has 90% .*9,000 of 10,000/],
    ["a hot key in two partitions", `${TEXT_KEYS}, ${COUNT}, reducers: 2`, HOT, "hot-key", /90%/],
    [
      "collisions",
      `${INT_KEYS}, ${COUNT}, reducers: 10`,
      TENS,
      "hash-collisions",
      /Partition 0 has 100%.*9 partitions empty/,
    ],
    ["collisions under combine", `${INT_KEYS}, combine: sum, reducers: 10`, TENS, "hash-collisions", /of the keys/],
    [
      "a skewed custom partitioner",
      `${INT_KEYS}, partition: (key) => Math.min(key % 20, 3), reducers: 4`,
      generateLines(4000, String),
      "uneven-parts",
      /Partition 3 has 85%/,
    ],
    ["too few keys for the hash", `${INT_KEYS}, reducers: 4`, "1\n2\n", "empty-parts", /partitions 0 and 3 are empty/],
  ])("on %s", async (_name, job, input, kind, evidence) => {
    const result = await runDefinition(job, input, { saveKeys: true });
    for (const { findings } of [await explainDefinition(job, input), result, readJson(result.output, "_job.json")])
      expect(findings).toMatchObject([{ kind, evidence: expect.stringMatching(evidence) }]);
  });

  test.each([
    ["a hot key with combine", `${TEXT_KEYS}, combine: sum, reducers: 4`, HOT],
    ["a hot key of a few rows", `${INT_KEYS}, ${COUNT}, reducers: 3`, `${"0\n".repeat(40)}1\n2\n`],
    ["a list whose default partition is empty", `${TEXT_KEYS}, partition: byList(["a", "b"])`, "a\nb\n"],
    ["a list whose default partition is large", `${TEXT_KEYS}, ${COUNT}, partition: byList(["key1", "key2"])`, MANY],
    ["two keys that match the hash by chance", `${INT_KEYS}, partition: (key) => +(key > 0), reducers: 2`, "0\n1\n"],
    ["byRange", `${TEXT_KEYS}, ${COUNT}, partition: byRange(), reducers: 7`, MANY],
    ["balanced", `${INT_KEYS}, ${COUNT}, partition: balanced(), reducers: 10`, TENS],
    ["byColumn", `${TEXT_KEYS}, partition: byColumn("size", (key) => key.length)`, HOT],
    ["no input", `${TEXT_KEYS}, reducers: 3`, ""],
  ])("on no findings for %s", async (_name, job, input) => {
    expect((await explainDefinition(job, input)).findings).toEqual([]);
    expect((await runDefinition(job, input)).findings).toEqual([]);
  });
});

test
  .skipIf(process.platform === "win32")
  .each(["streaming -input in.csv -output out -mapper cat -reducer cat", "sort in.csv --by name -o out"])(
  "there is no finding about the built-in partitioner of mapshard %s",
  (command) => {
    const directory = createTempDirectory({ "in.csv": "name,n\na,1\n" });
    expect(runCli(directory, command.split(" ")).status).toBe(0);
    expect(readJson(directory, "out/_job.json").findings).toEqual([]);
  },
);

describe("determinism", () => {
  const DISTINCT = generateLines(300, (index) => `key${index}`);
  const createStatefulJob = (state, job) => `${state}; export default defineJob({ ${job}, reducers: 3 });`;

  test("a random partitioner is reported", async () => {
    const job = `${TEXT_KEYS}, partition: (_key, _value, n) => Math.floor(Math.random() * n), reducers: 4`;
    expect(getFindingKinds(await explainDefinition(job, MANY))).toEqual(["unrepeatable-partitioner"]);
  });

  test("a map with a random salt is reported", async () => {
    const job = "key: t.text, value: t.int, map: (line, emit) => emit(line + Math.random(), 1), reducers: 4";
    expect(getFindingKinds(await explainDefinition(job, MANY))).toEqual(["unrepeatable-map"]);
  });

  test("a partitioner with a counter is deterministic, because each task has a new instance", async () => {
    const job = createStatefulJob("let next = 0", `${TEXT_KEYS}, partition: (_key, _value, n) => next++ % n`);
    expect((await explainDefinition(job, DISTINCT)).findings).toEqual([]);
  });

  test("a partitioner that reads the state of map's setup is deterministic", async () => {
    const map = "map: { async setup() { parts = [2, 0, 1]; }, each: (line, emit) => emit(line, 1) }";
    const job = createStatefulJob(
      "let parts",
      `key: t.text, value: t.int, ${map}, partition: (key) => parts[key.slice(3) % 3]`,
    );
    expect((await explainDefinition(job, DISTINCT)).findings).toEqual([]);
  });
});

describe("combine", () => {
  const NUMBERS = generateLines(600, (index) => `k${index % 7} ${((index * 7919) % 1000) / 7 - 50}`);
  const createJob = (value, combine, valueExpression = "x") => `key: t.text, value: ${value}, combine: ${combine},
    map(line, emit) { const [key, text] = line.split(" "), x = Number(text); emit(key, ${valueExpression}); }`;
  const MEAN = "t.record({ n: t.long, mean: t.double })";

  test.each([
    ["a mean of two", createJob("t.double", "(a, b) => (a + b) / 2")],
    ["a difference", createJob("t.float", "(a, b) => a - b")],
    ["a count of calls", createJob("t.int", "(a) => a + 1", "1")],
    ["one field of several", createJob(MEAN, "{ n: sum, mean: (a, b) => (a + b) / 2 }", "{ n: 1e12, mean: x }")],
  ])("%s is not associative", async (_name, definition) => {
    const { findings } = await explainDefinition(definition, NUMBERS);
    expect(findings).toMatchObject([{ kind: "unassociative-combine", evidence: expect.stringMatching(/a = .*, but/) }]);
  });

  const weighted = "(a, b) => ({ n: a.n + b.n, mean: (a.mean * a.n + b.mean * b.n) / (a.n + b.n) })";
  test.each([
    ["adding doubles", createJob("t.double", "(a, b) => a + b"), NUMBERS],
    ["adding floats", createJob("t.float", "(a, b) => a + b"), NUMBERS],
    ["doubles that cancel", createJob("t.double", "(a, b) => a + b"), "k 1e16\nk 1\nk -1e16\nk 1\nk 1\n"],
    ["a weighted mean", createJob(MEAN, weighted, "{ n: 1, mean: x }"), NUMBERS],
    ["a sum with an intermediate overflow", createJob("t.int", "sum"), "k -2000000000\nk 2000000000\nk 2000000000\n"],
    ["concatenation, which is not commutative", createJob("t.text", "(a, b) => a + b", "text"), NUMBERS],
    [
      "a function that mutates its argument",
      createJob("t.array(t.double)", "(a, b) => (a.push(...b), a)", "[x]"),
      NUMBERS,
    ],
  ])("%s is associative", async (_name, definition, input) => {
    expect((await explainDefinition(definition, input)).findings).toEqual([]);
  });
});

describe("on a sample", () => {
  const ROWS = 50_000;
  const explainSample = async (job, line, options) => {
    const input = generateLines(ROWS, (index) => line(index) + PADDING);
    const explanation = await explainDefinition(job, input, options);
    expect(explanation.coverage).toBe("sample");
    expect(explanation.read.records).toBeLessThan(ROWS / 2);
    return explanation;
  };

  test("a hot key is found at the end of sorted input, and sizes are estimated", async () => {
    const explanation = await explainSample(`${INT_KEYS}, ${COUNT}, reducers: 4`, (index) => Math.min(index, 20_000));
    expect(getFindingKinds(explanation)).toEqual(["hot-key"]);
    const errors = explanation.partitions.map(({ records }, part) => records / (part === 0 ? 35_000 : 5000) - 1);
    expect(Math.max(...errors.map(Math.abs))).toBeLessThan(0.05);
  });

  test("collisions are found", async () => {
    const explanation = await explainSample(`${INT_KEYS}, ${COUNT}, reducers: 8`, (index) => index * 8);
    expect(getFindingKinds(explanation)).toEqual(["hash-collisions"]);
  });

  test.each([16, 100, 1000])("runs of one key are not reported as skew, with %i reducers", async (reducers) => {
    const explanation = await explainSample(`${INT_KEYS}, ${COUNT}`, (index) => Math.floor(index / 50), { reducers });
    expect(explanation.findings).toEqual([]);
  });

  test("the partition of a rare value is not reported as empty, but an unreachable one is", async () => {
    const job = `${INT_KEYS}, combine: sum, partition: byList([-1, 0])`;
    const rare = await explainSample(job, (index) => index % 2);
    expect(rare).toMatchObject({
      findings: [],
      notes: [expect.stringContaining("Nothing in the sample went to partition 0")],
    });
    const { findings } = await explainSample(job, (index) => index % 2, { reducers: 4 });
    expect(findings).toMatchObject([
      { kind: "empty-parts", evidence: expect.stringContaining("partition 3 is empty") },
    ]);
  });

  test("an index out of range is found near the end of the file, with its line number", async () => {
    const { ok, findings } = await explainSample(
      `${INT_KEYS}, partition: (key) => +(key >= 49_000) * 2, reducers: 2`,
      String,
    );
    const [, line, key] = /line (\d+): Illegal partition 2 for the key (\d+)/.exec(findings[0].evidence);
    expect([ok, Number(line)]).toEqual([false, Number(key) + 1]);
  });

  test("a reduce that fails on a subset of its key's values is only a note", async () => {
    const reduce = 'reduce(key, values) { if (values.toArray().length < 2) throw new Error("no partner"); }';
    const explanation = await explainSample(`${INT_KEYS}, ${reduce}`, (index) => index % (ROWS / 2));
    expect(explanation).toMatchObject({ ok: true, findings: [], notes: [expect.stringContaining("no partner")] });
  });

  test("sample ranges that start inside quoted CSV fields cause no failure", async () => {
    const job = `input: csv(t.record({ id: t.int, text: t.text })), key: t.int, value: t.int,
      map: (row, emit) => emit(row.id, 1)`;
    const explanation = await explainDefinition(
      job,
      `id,text\n${generateLines(150, (id) => `${id},"${"not,a,row\n".repeat(2000)}"`)}`,
    );
    expect(explanation).toMatchObject({ ok: true, coverage: "sample", findings: [] });
  });
});
