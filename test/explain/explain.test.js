import { readdirSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { explainJob } from "mapshard";
import { expect, test } from "vitest";
import { createProject, createTempDirectory, generateLines, runCli, runDefinition } from "../support/jobs.js";
import { COUNT, explainDefinition, getFindingKinds, INT_KEYS, PADDING, TEXT_KEYS } from "./support.js";

test("shows the same keys at each step", async () => {
  const job = `key: t.text, value: t.record({ n: t.int }), sortBy: ["-n"], partition: byList(["b"]),
    map(line, emit) { emit(line[0], { n: Number(line[1]) }); },
    async reduce(key, values, emit) { emit(key.toUpperCase(), values.toArray()[0].n); }`;
  const { steps } = await explainDefinition(job, "a1\nb2\na3\n");
  expect(steps).toEqual({
    read: ['"a1"', '"b2"', '"a3"'].map((record) => ({ record })),
    mapped: [
      { key: '"a"', value: "{ n: 1 }" },
      { key: '"b"', value: "{ n: 2 }" },
      { key: '"a"', value: "{ n: 3 }" },
    ],
    partitioned: [
      { key: '"a"', part: 1 },
      { key: '"b"', part: 0 },
    ],
    grouped: [
      { key: '"b"', part: 0, values: ["{ n: 2 }"], count: 1 },
      { key: '"a"', part: 1, values: ["{ n: 3 }", "{ n: 1 }"], count: 2 },
    ],
    reduced: [
      { key: '"B"', value: "2" },
      { key: '"A"', value: "3" },
    ],
  });
});

test("writes nothing, prints only the explanation, and takes run's flags", () => {
  const job = `key: t.text, value: t.int, params: { weight: t.int }, outputs: { seen: text() }, combine: sum,
    map(line, emit, ctx) { console.log("noise"); ctx.write.seen(line, 1); emit(line, ctx.params.weight); }`;
  const directory = createProject(job, Buffer.from("caf\xe9\ncaf\xe9\n", "latin1"));
  const tmp = createTempDirectory();
  const flags = ["--reducers", "2", "-D", "weight=21", "--encoding", "windows-1252", "--json"];
  const { status, stdout } = runCli(directory, ["explain", "job.ts", "in", ...flags], {
    env: { ...process.env, TMPDIR: tmp },
  });
  expect(status).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ reducers: 2, steps: { reduced: [{ key: '"café"', value: "42" }] } });
  expect([...readdirSync(directory, { recursive: true }), ...readdirSync(tmp)]).toHaveLength(3);
});

test("exits 1 for a job that would fail, and 2 for bad usage", () => {
  const directory = createProject(`${INT_KEYS}, partition: (key) => key % 3, reducers: 3`, "1\n-7\n");
  const { status, stdout } = runCli(directory, ["explain", "job.ts", "in"]);
  expect(status).toBe(1);
  expect(stdout).toMatch(/error: .*\n.*line 2: Illegal partition -1 for the key -7[\s\S]*stays negative/);
  expect(runCli(directory, ["explain", "job.ts"])).toMatchObject({ status: 2, stdout: "" });
});

test("control characters in keys are escaped, in explain and in run's summary", () => {
  const directory = createProject(`${TEXT_KEYS}, ${COUNT}, reducers: 2`, "\x1b[2J\u202e\n".repeat(2000));
  for (const command of [["explain"], ["run", "-o", "out"]]) {
    const { stdout, stderr } = runCli(directory, [...command, "job.ts", "in"]);
    expect(stdout + stderr).toContain('warning: One key is hot\n  The key "\\u001b[2J\\u202e" has 100%');
    expect((stdout + stderr).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
  }
});

test("calls the job's code on a worker, where an abort stops an infinite loop", async () => {
  const job = "key: t.text, value: t.int, map() { for (;;); }";
  const signal = AbortSignal.timeout(300);
  await expect(explainDefinition(job, "a\n", { signal })).rejects.toThrow(/timeout/);
});

test("a reduce that fails on the entire input is an error, with the line in the job file", async () => {
  const { ok, findings } = await explainDefinition(`${TEXT_KEYS}, reduce() { throw new Error("boom"); }`, "a\n");
  expect(ok).toBe(false);
  expect(findings).toMatchObject([
    { kind: "failure", evidence: expect.stringMatching(/boom\n.*key: "a"\n.*job\.ts:2/) },
  ]);
});

test("a map with a large output gets fewer records, and the total is estimated", async () => {
  const job = "key: t.int, value: t.none, map(_line, emit) { for (let i = 0; i < 5000; i++) emit(i % 2, null); }";
  const { coverage, read, partitions } = await explainDefinition(job, "x\n".repeat(10_000));
  expect(coverage).toBe("sample");
  expect(read.records).toBeLessThan(200);
  expect(partitions[0].records).toBe(50_000_000);
});

test("reads all of a small compressed file, and only a prefix of a large one or a pipe", async () => {
  const job = `${INT_KEYS}, ${COUNT}, reducers: 4`;
  expect(await explainDefinition(job, { "a.gz": gzipSync("0\n1\n2\n3\n") })).toMatchObject({
    coverage: "all",
    read: { records: 4 },
  });

  // The prefix has only one key, although the entire input is uniform.
  const sorted = [0, 1, 2, 3].map((key) => `${key}${PADDING}\n`.repeat(150_000)).join("");
  expect(await explainDefinition(job, { "a.gz": gzipSync(sorted) })).toMatchObject({ coverage: "start", findings: [] });
  const { status, stdout } = runCli(createProject(job, {}), ["explain", "job.ts", "-"], { input: sorted });
  expect([status, stdout]).toEqual([0, expect.stringMatching(/from the start of[\s\S]*No findings in the sample/)]);
});

test("skips bad records only with maxBadRecords", async () => {
  const job = "input: csv(t.record({ n: t.int })), key: t.none, value: t.int, map: (row, emit) => emit(null, row.n)";
  expect(await explainDefinition(job, "n\n1\nx\n2\n")).toMatchObject({ ok: false, findings: [{ kind: "failure" }] });
  expect(await explainDefinition(job, "n\n1\nx\n2\n", { maxBadRecords: 1 })).toMatchObject({
    ok: true,
    notes: ["Skipped 1 bad record."],
    steps: { grouped: [{ key: "null", values: ["1", "2"] }] },
  });
});

test("shows a t.row with its column names", async () => {
  const job =
    'input: csv(t.row), key: t.text, value: t.row, map: (row, emit) => emit(row.get("city"), row), output: csv(t.row)';
  const { steps } = await explainDefinition(job, "id,city\n1,Rome\n");
  expect(steps.reduced).toEqual([{ key: '"Rome"', value: expect.stringContaining("Rome") }]);
});

test("reads only the Parquet columns that a run would", async () => {
  const { output } = await runDefinition(
    `reducers: 0, output: parquet(t.record({ id: t.int, gap: t.int.optional() })),
    map: (line, emit) => emit(null, { id: Number(line), gap: null })`,
    "7\n",
  );
  const explainWith = (gap) => {
    const job = `input: parquet(t.record({ id: t.int, gap: ${gap} })), reducers: 0, map: (row, emit) => emit(row.id, 1)`;
    return explainDefinition(job, {}, { input: output });
  };
  expect(await explainWith("t.int.optional()")).toMatchObject({ ok: true, steps: { read: [{ record: "{ id: 7 }" }] } });
  const failedExplanation = await explainWith("t.int");
  expect(failedExplanation.ok).toBe(false);
  expect(JSON.stringify(failedExplanation)).toContain(JSON.stringify('{"id":7,"gap":null}').slice(1, -1));
});

test("enlarges the sample if few ranges contain the start of a record", async () => {
  const { coverage, read } = await explainDefinition(
    INT_KEYS,
    generateLines(200, (index) => index + " ".repeat(100_000)),
  );
  expect(coverage).toBe("sample");
  expect(read.places).toBeGreaterThan(23);
});

test("shows byColumn's directories", async () => {
  const { steps, partitions } = await explainDefinition(`${TEXT_KEYS}, partition: byColumn("city")`, "sh\nbj\nsh\n");
  expect(steps.partitioned.map(({ part }) => part)).toEqual(['city="sh"', 'city="bj"']);
  expect(partitions).toMatchObject([
    { file: "city=bj/part-r-00000", records: 1 },
    { file: "city=sh/part-r-00000", records: 2 },
  ]);
});

test("samples both inputs of a join, even if one is tiny", async () => {
  const job = `export default defineJoin({ key: t.int,
    inputs: { few: { key: (line) => parseInt(line) }, many: { key: (line) => parseInt(line) } },
    reduce(id, { few, many }, emit) { for (const name of few) emit(name, many.length > 0); } });`;
  const directory = createProject(job, {
    few: "1 one\n",
    many: generateLines(100_000, (index) => (index % 2) + PADDING),
  });
  const input = { few: join(directory, "in/few"), many: join(directory, "in/many") };
  const { steps, coverage } = await explainJob(join(directory, "job.ts"), { input });
  expect(coverage).toBe("sample");
  expect(steps.read.map(({ input }) => input)).toEqual(["few", "many", "many"]);
  expect(steps.reduced).toEqual([{ key: '"1 one"', value: "true" }]);
});

const CHAIN = `const counts = defineJob({ ${INT_KEYS}, combine: sum, partition: (key) => key % 2 });
  export default defineJob({ input: from(counts), key: t.int, value: t.int, combine: sum, reducers: 2,
    map: ({ value }, emit) => emit(value, 1), partition: (count) => count % 3 });`;

test("runs each stage on the output of the previous one", async () => {
  const explanation = await explainDefinition(CHAIN, "1\n2\n2\n");
  expect(explanation.stages.map(getFindingKinds)).toEqual([["unused-partitioner"]]);
  expect(explanation).toMatchObject({ ok: false, coverage: "all", findings: [{ kind: "illegal-partition" }] });
});

test("a failure on an earlier stage's sampled output is only a note", async () => {
  const input = generateLines(60_000, (index) => (index % 2000) + PADDING);
  const explanation = await explainDefinition(CHAIN, input);
  expect(explanation).toMatchObject({ ok: true, coverage: "derived", findings: [], stages: [{ coverage: "sample" }] });
  expect(explanation.notes).toEqual([expect.stringContaining("Illegal partition")]);
});

test("a stage that two others read is explained once, and each reader gets its output", async () => {
  const job = `const counts = defineJob({ name: "counts", ${TEXT_KEYS}, combine: sum });
    const doubled = defineJob({ input: from(counts), key: t.text, value: t.int, map: ({ key, value }, emit) => emit(key, 2 * value) });
    export default defineJoin({ name: "both", key: t.text,
      inputs: { a: { input: from(counts), key: ({ key }) => key }, b: { input: from(doubled), key: ({ key }) => key } },
      reduce(key, { a, b }, emit) { emit(key, [...a, ...b].map(({ value }) => value).join()); } });`;
  const directory = createProject(job, "x\nx\nx\n");
  const input = { a: join(directory, "in"), b: join(directory, "in") };
  const { name, stages, steps, coverage } = await explainJob(join(directory, "job.ts"), { input });
  expect([...stages.map((stage) => stage.name), name]).toEqual(["counts", undefined, "both"]);
  expect([coverage, steps.reduced]).toEqual(["all", [{ key: '"x"', value: '"3,6"' }]]);
});

test("a later stage reads the partial output of a reduce that failed on a sample", async () => {
  const job = `const first = defineJob({ ${INT_KEYS}, reduce(key, _values, emit) {
      if (key > 30_000) throw new Error("no partner");
      emit(key, "x".repeat(333));
    } });
    export default defineJob({ input: from(first), key: t.int, value: t.none, map: ({ key }, emit) => emit(key, null) });`;
  const { ok, notes, stages, read } = await explainDefinition(
    job,
    generateLines(60_000, (index) => index + PADDING),
  );
  expect([ok, stages[0].notes]).toEqual([true, [expect.stringContaining("no partner")]]);
  expect(notes).toEqual([]);
  expect(read.records).toBeGreaterThan(0);
});

test("a stage's name appears in explain, in the summary and in the report", () => {
  const job = `const counts = defineJob({ name: "counts <1>", ${TEXT_KEYS}, combine: sum, partition: byList(["a"]), reducers: 1 });
    export default defineJob({ input: from(counts), name: "copy", reducers: 0, map: ({ key, value }, emit) => emit(key, value) });`;
  const directory = createProject(job, "a\n");
  expect(runCli(directory, ["explain", "job.ts", "in"]).stdout).toMatch(
    /^job.ts, stage 1 \(counts <1>\): .*\njob.ts, stage 2 \(copy\): /s,
  );
  expect(runCli(directory, ["run", "job.ts", "in", "-o", "out"]).stderr).toMatch(
    / 1 {2}counts <1> .*\n +2 {2}copy .*warning in stage 1 \(counts <1>\): /s,
  );
  expect(runCli(directory, ["report", "out", "-o", "-"]).stdout).toMatch(
    /Stage 1 of 2 \(counts &#60;1&#62;\).*Stage 2 of 2 \(copy\)/s,
  );
});
