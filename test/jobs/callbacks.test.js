import { join } from "node:path";
import { csv, defineJob, t, testJob, text } from "mapshard";
import { describe, expect, test } from "vitest";
import { createJobSource, createTempDirectory, readFiles, runCli, runDefinition } from "../support/jobs.js";

const PAIRS = "key: t.text, value: t.int";
const MAP = "map: (line, emit) => emit(line, 1)";
const SLEEP = "const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));";
const createPairJob = (fields) => `${SLEEP} export default defineJob({ ${PAIRS}, ${fields} });`;

describe("setup, each and cleanup", () => {
  test("run once for each split and each partition, even an empty one, with separate state and module instances", async () => {
    const { text, counters } = await runDefinition(
      `let instances = 0;
      export default defineJob({ ${PAIRS}, reducers: 3, partition: (key) => (key === "lines" ? 0 : 1),
        map: {
          setup: async () => ({ lines: 0, instance: ++instances }),
          each(_line, _emit, { state }) { state.lines++; },
          cleanup(emit, { state, count }) { emit("lines", state.lines); emit("instance", state.instance); count("splits"); },
        },
        reduce: {
          setup: (ctx) => [ctx.partition, ++instances],
          each(key, values, _emit, ctx) { ctx.state.push(key, ...values); },
          async cleanup(emit, ctx) { await null; emit(null, ctx.state.join(" ")); },
        } });`,
      { a: "x\ny\n", b: "", c: "z\n" },
      { workers: 1 },
    );
    expect(Object.values(text)).toEqual(["", "0 1 lines 2 0 1\n", "1 1 instance 1 1 1\n", "2 1\n"]);
    expect(counters.splits).toBe(3);
  });

  test.each(["setup", "cleanup"])("an error in %s has the user's line in its trace", async (callbackName) => {
    const failing = createPairJob(`${MAP}, reduce: { each() {},\n${callbackName}() { throw new Error("no"); } }`);
    await expect(runDefinition(failing, "a")).rejects.toThrow(/^Error: no\n.*job\.ts:3/);
  });
});

describe("without a type check", () => {
  test.each([
    ["map: (line) => line", 'map returned "a", but its return value is ignored'],
    [`${MAP}, reduce: async (_key, values) => values.toArray().length`, "reduce returned 1, but"],
    [`${MAP}, reduce: (name) => ({ name })`, "reduce returned { name: 'a' }, but"],
    [`${MAP}, reduce(key, values, emit) { if (values.length > 1) emit(key, 1); }`, "values is not an array"],
    [`${MAP}, partition: byRange, reducers: 2`, "Call it: partition: byRange("],
    [`${MAP}, partition: byHash("id"), reducers: 2`, "byHash's select must be a function"],
    [`${MAP}, partition: byList([1], "id")`, "byList's select must be a function"],
    [`${MAP}, key: t.string`, "key must be a type such as t.text"],
    [`${MAP}, key: t.text()`, /^TypeError: t.text is not a function/],
    [`${MAP}, input: csv({ name: t.text })`, "Wrap them: t.record("],
    ["map: (line, emit) => emit(line, new Date(0))", "getTime()"],
  ])("%s is rejected", async (fields, message) => {
    await expect(runDefinition(createPairJob(fields), "a")).rejects.toThrow(message);
  });

  test.each([
    ['import { avg } from "mapshard"', "avg"],
    ['import * as all from "mapshard"', "all.avg"],
  ])("an unknown export of mapshard is rejected, after %s", async (imported, name) => {
    const source = `${imported}; ${createPairJob(`${MAP}, combine: ${name}`)}`;
    await expect(runDefinition(source, "a")).rejects.toThrow(/does not export "avg".*job.ts:2.*It exports .*sum/s);
  });

  test("a reduce with reducers: 0 produces a note", async () => {
    const { lines, notes } = await runDefinition(createPairJob(`${MAP}, reducers: 0, reduce() {}`), "a");
    expect([lines, notes]).toEqual([["a\t1"], [expect.stringContaining("neither combine nor reduce")]]);
  });

  test("testJob rejects an array as text", async () => {
    const counting = defineJob({ reducers: 0, map() {} });
    await expect(testJob(counting, { text: ["1", "2"] })).rejects.toThrow("an array of records or { text }");
  });

  test("the incidental result of an expression-bodied callback is ignored", async () => {
    const { lines } = await runDefinition(
      createPairJob(`map: (line, emit) => line && emit(line, 1),
        reduce: { setup: () => [], each: (key, _v, _e, { state }) => state.push(key), cleanup: (emit, { state }) => emit(null, state) }`),
      "a\n\nb\n",
    );
    expect(lines).toEqual(["a\tb"]);
  });
});

describe("async callbacks", () => {
  test("keep input order, and can read values between awaits", async () => {
    const { lines } = await runDefinition(
      createPairJob(`async map(line, emit) { await sleep(+line); emit("k", +line); },
        async reduce(key, values, emit) { for (const value of values) { await sleep(1); emit(key, value); } }`),
      "9\n1\n5\n",
    );
    expect(lines).toEqual(["k\t9", "k\t1", "k\t5"]);
  });

  test("may return a promise for some records only", async () => {
    const map = 'map: (line, emit) => line === "b" ? sleep(1).then(() => emit(line, 2)) : emit(line, 1)';
    expect((await runDefinition(createPairJob(map), "a\nb\nc\n")).lines).toEqual(["a\t1", "b\t2", "c\t1"]);
  });

  test.each([
    ["a timer in map", "map(line, emit) { setTimeout(() => emit(line, 1), 100); }"],
    ["a timer in reduce", `${MAP}, reduce(key, _values, emit) { setTimeout(() => emit(key, 1), 100); }`],
    ["a timer in cleanup", `${MAP}, reduce: { each() {}, cleanup(emit) { setTimeout(() => emit("k", 1), 50); } }`],
    ["an async forEach", "map(line, emit) { [line].forEach(async (word) => { await null; emit(word, 1); }); }"],
    [
      "a chain that catches errors",
      `${MAP}, reduce(k, _v, emit) { sleep(50).then(() => emit(k, 1)).catch(() => {}); }`,
    ],
    [
      "an earlier async call",
      'async map(l, emit) { if (l === "b") setTimeout(() => emit(l, 1), 15); await sleep(10); }',
    ],
    ["an earlier promise", 'map(l, emit) { if (l === "b") setTimeout(() => emit(l, 1), 15); return sleep(10); }'],
    ["a side output", "outputs: { late: text() }, map(l, _emit, ctx) { setTimeout(() => ctx.write.late(l, 1), 50); }"],
  ])("an emit from %s fails the job", async (_name, fields) => {
    await expect(runDefinition(createPairJob(fields), "a\nb\nc\nd\n")).rejects.toThrow(
      "emit was called after its callback had finished",
    );
  });

  test("a timer that is still pending after the timeout fails the job", async () => {
    const late = createPairJob("map(line, emit) { setTimeout(() => emit(line, 1), 60_000); }");
    await expect(runDefinition(late, "a", { workers: 1 })).rejects.toThrow("left a timer");
  });

  test("a rejection is located at its record, and a promise that never settles is reported", async () => {
    const rejecting = createPairJob('async map(line) { await null; if (line === "b") throw new Error("no"); }');
    await expect(runDefinition(rejecting, "a\nb\n")).rejects.toThrow(/data line 2: Error: no\n {2}record: b/);
    await expect(runDefinition(createPairJob("map: () => new Promise(() => {})"), "a")).rejects.toThrow(
      "never settles",
    );
  });
});

describe("params", () => {
  const echo = defineJob({
    reducers: 0,
    params: { n: t.int, day: t.date.optional(), tags: t.array(t.text).default([]), loud: t.boolean.default(false) },
    map: (_line, emit, { params }) => emit(null, params),
    output: text(t.none, t.json()),
  });
  const getParams = async (params) => (await testJob(echo, ["x"], { params })).parts[0][0][1];

  test("are parsed from text or checked as values, and defaults are filled in", async () => {
    expect(await getParams({ n: 1 })).toEqual({ n: 1, day: null, tags: [], loud: false });
    const provided = { n: "-2", day: "2024-02-29", tags: '["a"]', loud: "true" };
    expect(await getParams(provided)).toEqual({ n: -2, day: "2024-02-29", tags: ["a"], loud: true });
  });

  test.each([
    [{}, "Give it with options.params.n."],
    [{ n: 1.5 }, "The param n: expected"],
    [{ n: 1, day: "2023-02-29" }, "The param day: expected"],
    [{ n: 1, lod: true }, "Its params are n, day, tags, loud."],
  ])("%j is rejected", async (params, message) => {
    await expect(getParams(params)).rejects.toThrow(message);
  });

  test("a t.file is resolved against the working directory, and must exist", () => {
    const cwd = createTempDirectory({
      "jobs/job.ts": createJobSource(`import { readFileSync } from "node:fs";
        export default defineJob({ reducers: 0, params: { stop: t.file, end: t.text },
          map: { setup: (ctx) => readFileSync(ctx.params.stop, "utf8").split(" "),
            each(word, emit, { state, params }) { if (!state.includes(word)) emit(word + params.end, null); } } });`),
      "stop words": "a the",
      data: "the\nmill\n",
    });
    const runCommand = (stop) => runCli(cwd, ["run", "jobs/job.ts", "data", "-o", "out", "-D", stop, "-Dend==1"]);
    expect(runCommand("stop=jobs")).toMatchObject({ status: 2, stderr: expect.stringContaining('no file "jobs"') });
    expect(runCommand("stop=stop words").status).toBe(0);
    expect(readFiles(join(cwd, "out"))["part-m-00000"]).toBe("mill=1\n");
  });
});

describe("side outputs", () => {
  const SIDE_OUTPUT_JOB = createPairJob(`reducers: 2, outputs: { odd: text(t.text, t.int), unused: text() },
    map(line, emit, ctx) { if (line === "!") ctx.write.odd(line, ctx.offset); else emit(line, 1); },
    reduce(key, _values, emit, ctx) { if (key === "boom") throw new Error("no"); ctx.write.odd(key, 0); emit(key, 1); }`);

  test("are written from map and reduce, in files named after the task, and only if they have records", async () => {
    const { text, counters } = await runDefinition(SIDE_OUTPUT_JOB, { a: "a\n", b: "a\n!\n" });
    expect(text).toEqual({
      _SUCCESS: "",
      "_odd/part-m-00001": "!\t2\n",
      "_odd/part-r-00000": "a\t0\n",
      "part-r-00000": "a\t1\n",
      "part-r-00001": "",
    });
    expect(counters.REDUCE_OUTPUT_RECORDS).toBe(1);
  });

  test("are not left behind by a job that fails", async () => {
    const directory = createTempDirectory();
    await expect(runDefinition(SIDE_OUTPUT_JOB, "!\nboom\n", { output: join(directory, "out") })).rejects.toThrow(
      "Error: no",
    );
    expect(readFiles(directory)).toEqual({});
  });

  test("check their types, even if the job catches the error", async () => {
    const catchingJob = defineJob({
      input: csv(t.record({ n: t.double })),
      reducers: 0,
      outputs: { integers: text(t.none, t.int) },
      map({ n }, _emit, ctx) {
        try {
          ctx.write.integers(null, n);
        } catch {}
      },
    });
    expect((await testJob(catchingJob, { text: "n\n1\n" })).outputs).toEqual({ integers: [[null, 1]] });
    await expect(testJob(catchingJob, { text: "n\n1.5\n" })).rejects.toThrow("does not fit its type");
  });
});
