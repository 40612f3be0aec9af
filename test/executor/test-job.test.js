// `testJob` on the inline executor.
import { readFile } from "node:fs/promises";
import { byColumn, byRange, defineJob, from, t, testJob, text } from "mapshard";
import { describe, expect, onTestFinished, test, vi } from "vitest";

const PAIR_TYPES = { key: t.text, value: t.int };

describe("a late emit fails the job, from", () => {
  test.each([
    ["a timer", { map: (line, emit) => void setTimeout(() => emit(line, 1), 20) }],
    ["a promise", { map: (line, emit) => void Promise.resolve().then(() => emit(line, 1)) }],
    ["a file read", { map: (line, emit) => void readFile(import.meta.filename).then(() => emit(line, 1)) }],
    ["a timer of a map-only job", { reducers: 0, map: (line, emit) => void setImmediate(() => emit(line, 1)) }],
    [
      "a timer in reduce",
      { map: (line, emit) => emit(line, 1), reduce: (key, _values, emit) => void setTimeout(() => emit(key, 1), 20) },
    ],
    [
      "a side output",
      { outputs: { late: text() }, map: (line, _emit, ctx) => void setTimeout(() => ctx.write.late(line, 1), 20) },
    ],
  ])("%s", async (_name, fields) => {
    await expect(testJob(defineJob({ ...PAIR_TYPES, ...fields }), ["a"])).rejects.toThrow("emit was called after");
  });
});

test("an interval that a task leaves open fails the job", async () => {
  const map = () => void timers.push(setInterval(() => {}, 1000));
  const timers = [];
  onTestFinished(() => timers.forEach(clearInterval));
  await expect(testJob(defineJob({ reducers: 0, map }), ["a"])).rejects.toThrow("left a timer");
});

test("the handles of the caller, and of a concurrent job, are not the task's", async () => {
  const started = Promise.withResolvers();
  const resumed = Promise.withResolvers();
  const map = async (line, emit) => {
    started.resolve();
    await resumed.promise;
    emit(line, 1);
  };
  const running = testJob(defineJob({ ...PAIR_TYPES, map }), ["a"]);
  await started.promise;
  using _callerTimer = setInterval(() => {}, 1000);
  const failing = testJob(defineJob({ ...PAIR_TYPES, map: (line, emit) => void setTimeout(emit, 20, line, 2) }), ["b"]);
  resumed.resolve();
  await expect(failing).rejects.toThrow("emit was called after");
  expect((await running).parts).toEqual([[["a", 1]]]);
});

test("it works under fake timers", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const { parts } = await testJob(defineJob({ ...PAIR_TYPES, map: (line, emit) => emit(line, 1) }), ["a"]);
  expect(parts).toEqual([[["a", 1]]]);
});

test("concurrent calls of one job, which interleave at each record, share no state", async () => {
  const job = defineJob({
    ...PAIR_TYPES,
    params: { factor: t.int },
    async map(line, emit, { params }) {
      await new Promise(setImmediate);
      emit(line, params.factor);
    },
    reduce: async (key, values, emit) => emit(key, await values.toArray().join("+")),
  });
  const factors = [1, 2, 3];
  const results = await Promise.all(factors.map((factor) => testJob(job, ["b", "a", "b"], { params: { factor } })));
  const expected = factors.map((factor) => ({ "part-r-00000": `a\t${factor}\nb\t${factor}+${factor}\n` }));
  expect(results.map(({ files }) => files)).toEqual(expected);
});

test("a sampled partitioner maps each record once, and keeps the counters and side outputs of both phases", async () => {
  const mappedLines = [];
  const job = defineJob({
    ...PAIR_TYPES,
    reducers: 2,
    partition: byRange(),
    outputs: { trace: text() },
    map(line, emit, ctx) {
      mappedLines.push(line);
      ctx.count("calls");
      ctx.write.trace("map", line);
      for (const value of [1, 2]) emit(line, value);
    },
    reduce(key, _values, emit, ctx) {
      ctx.count("calls");
      ctx.write.trace("reduce", key);
      emit(key, null);
    },
  });
  const relay = defineJob({ input: from(job), reducers: 0, map: ({ key }, emit) => emit(key, null) });
  const { counters, outputs, files } = await testJob(job, ["b", "a"]);
  expect(mappedLines).toEqual(["b", "a"]);
  expect(counters).toMatchObject({ MAP_INPUT_RECORDS: 2, MAP_OUTPUT_RECORDS: 4, REDUCE_INPUT_RECORDS: 4, calls: 4 });
  expect(outputs.trace.join(" ")).toBe("map,b map,a reduce,a reduce,b");
  expect(files).toEqual({
    "part-r-00000": "a\n",
    "part-r-00001": "b\n",
    "_trace/part-m-00000": "map\tb\nmap\ta\n",
    "_trace/part-r-00000": "reduce\ta\n",
    "_trace/part-r-00001": "reduce\tb\n",
  });
  expect((await testJob(relay, ["b", "a"])).parts.flat(2)).toEqual(["a", null, "b", null]);
});

test.each([
  ["indexed", { reducers: 3, partition: (key) => Number(key) }],
  ["byColumn", { partition: byColumn("n") }],
])("a shuffle of many runs stays in memory, and its %s partitions are in order", async (_name, fields) => {
  const padding = "x".repeat(1000);
  const map = (index, emit) => emit(String(Math.min(index % 8, 2)), padding);
  const records = Array.from({ length: 32_000 }, (_, index) => index);
  const { parts } = await testJob(defineJob({ key: t.text, value: t.text, map, ...fields }), records);
  expect(parts.map((pairs) => `${pairs[0][0]}: ${pairs.length}`)).toEqual(["0: 4000", "1: 4000", "2: 24000"]);
});
