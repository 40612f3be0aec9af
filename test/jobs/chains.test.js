import { readdirSync } from "node:fs";
import { join } from "node:path";
import { explainJob, runJob, testJob } from "mapshard";
import { describe, expect, test } from "vitest";
import { createJobSource, createTempDirectory, readFiles, readJson, runCli, runDefinition } from "../support/jobs.js";

const COUNT = `const count = defineJob({
  input: words(), key: t.text, value: t.long, map: (word, emit) => emit(word, 1), combine: sum, reducers: 3 });`;
const RANK = `export default defineJob({
  input: from(count), key: t.long.desc(), value: t.text, map: ({ key, value }, emit) => emit(value, key) });`;

describe("from(job)", () => {
  test("reads typed pairs, and keeps only the final stage's part files", async () => {
    const tmp = createTempDirectory();
    const { text, stages, counters, output } = await runDefinition(COUNT + RANK, "b a c a b a", { tmp });
    expect(text).toEqual({
      _SUCCESS: "",
      "_stage-1/_job.json": expect.any(String),
      "part-r-00000": "3\ta\n2\tb\n1\tc\n",
    });
    expect([stages[0].counters.MAP_INPUT_RECORDS, counters.MAP_INPUT_RECORDS]).toEqual([6, 3]);
    expect(readJson(output, "_stage-1/_job.json")).toEqual(readJson(output, "_job.json").stages[0]);
    expect(readdirSync(tmp)).toEqual([]);
  });

  test("gives the same pairs wherever the files between stages are split, whatever bytes they hold", async () => {
    const job = `const bytes = (n) => Uint8Array.from({ length: n % 97 === 0 ? 300_000 : n % 9 }, (_, i) => 0xf5 + (n + i) % 4);
      const first = defineJob({ key: t.int, value: t.bytes, reducers: 2, map: (n, emit) => emit(n * 246, bytes(+n)) });
      export default defineJob({ input: from(first), key: t.int, value: t.boolean,
        map: ({ key, value }, emit) => emit(key / 246, Buffer.compare(value, bytes(key / 246)) === 0) });`;
    const numbers = Array.from({ length: 200 }, (_, n) => n);
    for (const splitSize of [undefined, 1001, 290_000]) {
      expect((await runDefinition(job, numbers.join("\n"), { splitSize })).lines).toEqual(
        numbers.map((n) => `${n}\ttrue`),
      );
    }
  });

  test("reads every pair once at the smallest splits, and after a stage that emits nothing", async () => {
    expect((await runDefinition(COUNT + RANK, "b a c a b a", { splitSize: 1 })).lines).toEqual([
      "3\ta",
      "2\tb",
      "1\tc",
    ]);
    expect((await runDefinition(COUNT + RANK, "")).lines).toEqual([]);
  });

  const reducing = (emits, output = "") => `
    const first = defineJob({ key: t.text, value: t.none, map: (line, emit) => emit(line, null),
      reduce: (key, _values, emit) => emit(key, ${emits}), ${output} });
    export default defineJob({ input: from(first), reducers: 0,
      map: (pair, emit) => emit(require("node:util").inspect(pair.value, { breakLength: Infinity, compact: true }), null) });`;

  test("carries whatever an untyped reduce emits", async () => {
    const value = "{ a: [ 1n, -0, NaN, null ], b: 'x\\ty', c: true, d: new Date(0), e: undefined, f: new Set([1]) }";
    const { lines } = await runDefinition(reducing(value), "k");
    expect(lines).toEqual([
      "{ a: [ 1n, -0, NaN, null ], b: 'x\\ty', c: true, d: 1970-01-01T00:00:00.000Z, e: undefined, f: Set(1) { 1 } }",
    ]);
    await expect(runDefinition(reducing("new WeakMap()"), "k")).rejects.toThrow(
      /emitted value .* instance of WeakMap.*stage: 1 of 2/s,
    );
  });

  test("checks what a reduce emits against the types of its output", async () => {
    const typed = "output: text(t.text, t.int)";
    expect((await runDefinition(reducing("7", typed), "k")).lines).toEqual(["7"]);
    await expect(runDefinition(reducing("1.5", typed), "k")).rejects.toThrow(
      /emitted value does not fit.*stage: 1 of 2/s,
    );
  });

  test("names the stage that failed, with the pair in place of a scratch file", async () => {
    const tmp = createTempDirectory();
    const job = `${COUNT} export default defineJob({ input: from(count), reducers: 0, map() { throw new Error("no"); } });`;
    const { message } = await runDefinition(job, "a a", { tmp }).catch((error) => error);
    expect(message).toMatch(/^Error: no\n {2}stage: 2 of 2\n {2}record: \{ key: 'a', value: 2 \}\n.*job\.ts:3/);
    expect(readdirSync(tmp)).toEqual([]);
  });

  const THREE = `
    const first = defineJob({ key: t.int, value: t.none, reducers: 0, params: { min: t.int }, outputs: { small: text() },
      map: (n, emit, ctx) => (n >= ctx.params.min ? emit(+n, null) : (ctx.count("small"), ctx.write.small(n, null))) });
    const second = defineJob({ input: from(first), key: t.int, value: t.int, params: { min: t.int, by: t.int.default(2) },
      map: ({ key }, emit, { params }) => emit(key % params.by, key - params.min) });
    export default defineJob({ input: from(second), key: t.int, value: t.int, combine: sum, outputs: { small: text() },
      map: ({ key, value }, emit, ctx) => (value === 0 ? ctx.write.small("zero", null) : emit(key, value)) });`;

  test("shares params, keeps every stage's side outputs, and can be overwritten", async () => {
    const directory = createTempDirectory({ "job.ts": createJobSource(THREE), data: "1\n2\n3\n4\n5\n6\n" });
    const events = new Set();
    const options = {
      input: join(directory, "data"),
      output: join(directory, "out"),
      params: { min: "3" },
      reducers: 2,
    };
    await runJob(join(directory, "job.ts"), {
      ...options,
      onProgress: (p) => events.add(`${p.stage}/${p.stages} ${p.phase}`),
    });
    expect([...events].slice(0, -1)).toEqual(["1/3 map", "2/3 map", "2/3 reduce", "3/3 map", "3/3 reduce"]);
    const { status, stderr } = runCli(
      directory,
      "run job.ts data -o out --overwrite -D min=3 --reducers 2 --verbose".split(" "),
    );
    expect(status, stderr).toBe(0);
    expect(stderr).toMatch(/stage 1 of 3\n.*small +2\n\nstage 2 of 3\n.*stage 3 of 3\n/s);
    expect(readFiles(join(directory, "out"))).toMatchObject({
      "_stage-1/_small/part-m-00000": "1\n2\n",
      "_small/part-m-00000": "zero\n",
      "part-r-00000": "0\t4\n",
      "part-r-00001": "1\t2\n",
    });
  });

  test("rejects params that no stage has, or on whose type two disagree, before anything runs", async () => {
    await expect(runDefinition(THREE, "1", { params: { max: 1 } })).rejects.toThrow("Its params are min, by.");
    await expect(runDefinition(THREE.replace("min: t.int,", "min: t.text,"), "1")).rejects.toThrow(
      "min is t.int in one stage and t.text in another",
    );
    await expect(runDefinition('input: from("./count.ts"), reducers: 0, map() {}', "")).rejects.toThrow(
      "Import the job itself",
    );
  });
});

describe("a stage that several others read", () => {
  const COMPONENTS = `
    const Edge = t.record({ a: t.int, b: t.int });
    const output = text(t.int, t.int);
    const edges = defineJob({ name: "edges", input: csv(Edge), key: t.int, value: t.int, reducers: 2,
      map({ a, b }, emit) { emit(a, b); emit(b, a); } });
    const byKey = (job) => ({ input: from(job), key: (pair) => pair.key });
    let labels = defineJob({ input: from(edges), key: t.int, value: t.int, combine: min,
      map: ({ key }, emit) => emit(key, key) });
    for (let round = 1; round <= 10; round++) {
      const candidates = defineJoin({ key: t.int, inputs: { labels: byKey(labels), edges: byKey(edges) }, output,
        reduce(_node, { labels, edges }, emit) {
          for (const label of labels) for (const edge of edges) emit(edge.value, label.value);
        } });
      labels = defineJoin({ name: "round " + round, key: t.int, output,
        inputs: { labels: byKey(labels), candidates: byKey(candidates) },
        reduce: (node, { labels, candidates }, emit) =>
          emit(node, Math.min(...[...labels, ...candidates].map((pair) => pair.value))) });
    }
    export default labels;`;
  const EDGES = "a,b\n5,4\n4,3\n3,2\n2,1\n8,9\n";
  const EXPECTED_LABELS = "1\t1\n2\t1\n3\t1\n4\t1\n5\t1\n8\t8\n9\t8\n";

  test("runs once, and its files remain until its last reader has finished", async () => {
    const directory = createTempDirectory({ "job.ts": createJobSource(COMPONENTS), "edges.csv": EDGES });
    const path = join(directory, "edges.csv");
    const options = {
      input: { labels: path, edges: path },
      output: join(directory, "out"),
      tmp: createTempDirectory(),
    };
    const stageNames = new Set();
    const onProgress = ({ stageName }) => stageNames.add(stageName);
    const result = await runJob(join(directory, "job.ts"), { ...options, onProgress });
    expect(readFiles(options.output)["part-r-00000"]).toBe(EXPECTED_LABELS);
    expect([result.stages.length, result.stages[0].name, result.name]).toEqual([21, "edges", "round 10"]);
    expect(stageNames).toContain("round 7");
    expect(readdirSync(options.tmp)).toEqual([]);
  });

  test("is also shared in testJob and explainJob", async () => {
    const directory = createTempDirectory({ "job.ts": createJobSource(COMPONENTS), "edges.csv": EDGES });
    const [jobFile, path] = [join(directory, "job.ts"), join(directory, "edges.csv")];
    const tested = await testJob(jobFile, { labels: { text: EDGES }, edges: { text: EDGES } });
    // The two inputs are separate values, so the job "edges" is two stages.
    expect([tested.files["part-r-00000"], tested.stages.length]).toEqual([EXPECTED_LABELS, 22]);
    const explained = await explainJob(jobFile, { input: { labels: path, edges: path } });
    expect([explained.ok, explained.stages.length]).toEqual([true, 21]);
  });

  test("an error has the stage's name", async () => {
    const job = `${COUNT} export default defineJob({ name: "rank", input: from(count), reducers: 0, map() { throw new Error("no"); } });`;
    await expect(runDefinition(job, "a")).rejects.toThrow('stage: 2 of 2 ("rank")');
  });
});
