// Peak memory and open files.
// With --mode thorough, STRESS_SCALE=1 runs the benchmark's workloads at full size, and every case at every budget.
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { ordersAndCustomers } from "../../bench/inputs/commands.js";
import { gzipSales, parquetSales } from "../../bench/inputs/converted.js";
import { employees, keyedLines, payments, prose, visits } from "../../bench/inputs/core.js";
import { getJobPath } from "../../bench/paths.js";
import { createExpandingMap, runBounded, runBoundedDefinition } from "../support/bounded.js";
import { queryDuckDb } from "../support/formats.js";
import {
  createJobSource,
  createProject,
  createTempDirectory,
  generateLines,
  MIN_MEMORY,
  runCli,
} from "../support/jobs.js";
import { listPairs, sampleCases } from "../support/sample.js";

const scale = Number(process.env.STRESS_SCALE ?? 0.2);
const MIN_MEGABYTES = Number.parseInt(MIN_MEMORY, 10);
const ALL_BUDGETS = [128, 256, 1024];
const BUDGETS = scale >= 1 ? ALL_BUDGETS : [128];

if (process.env.MAPSHARD_BENCH_DIR === undefined) {
  const directory = mkdtempSync(join(tmpdir(), "mapshard.stress."));
  process.env.MAPSHARD_BENCH_DIR = directory;
  afterAll(() => rmSync(directory, { recursive: true }));
}
const generateInput = (input) => input({ scale, seed: 1, log() {} });
const runWorkload = (megabytes, name, ...args) =>
  runBounded(megabytes, ["run", getJobPath("mapshard", `${name}.ts`), ...args]);

const WORKLOADS = { departments: employees, regions: payments, words: prose, sort: keyedLines, sessions: visits };
const SALE = "t.record({ name: t.text, amount: t.int })";

describe.skipIf(process.platform === "win32")("peak memory", () => {
  const names = Object.keys(WORKLOADS);

  test.each(sampleCases(listPairs([MIN_MEGABYTES, ...BUDGETS], names), 2))("at %im of %s", async (megabytes, name) => {
    const { workers } = runWorkload(megabytes, name, await generateInput(WORKLOADS[name]), "--workers", "2");
    expect(workers).toBe(megabytes === MIN_MEGABYTES ? 1 : 2);
  });

  test.each(sampleCases(listPairs(scale >= 1 ? [256, 1024] : [256], names), 5))(
    "at %im of %s, with 16 workers requested",
    async (megabytes, name) => {
      const input = await generateInput(WORKLOADS[name]);
      const { workers, notes } = runWorkload(megabytes, name, input, "--workers", "16");
      expect(notes.join().includes(`enough for ${workers} workers, not 12`)).toBe(workers < 12);
    },
  );

  describe.each(BUDGETS)("at %im", (megabytes) => {
    const run = (definition, input) => runBoundedDefinition(megabytes, definition, input);

    test("of a join", async () => {
      const orders = await generateInput(ordersAndCustomers);
      const inputs = [`--input=orders=${orders}`, `--input=customers=${join(dirname(orders), "customers.csv")}`];
      runWorkload(megabytes, "join", ...inputs, "--workers", "2");
    });

    test("of gzip input", async () => {
      runWorkload(megabytes, "sales-csv", await generateInput(gzipSales), "--workers", "2");
    });

    test("of Parquet input", async () => {
      runWorkload(megabytes, "sales-parquet", await generateInput(parquetSales), "--workers", "2");
    });

    test("of Parquet output", () => {
      const map = createExpandingMap('emit(n, { name: "name " + n, amount: n })');
      run(`key: t.int, value: ${SALE}, output: parquet(${SALE}), reducers: 4, ${map}`, 3000);
    });

    test("of byColumn on 20,000 values", () => {
      const names = ["..", "Rome", "ROME"];
      const partition = `byColumn("c", (n) => ${JSON.stringify(names)}[n % 20_000] ?? n % 20_000)`;
      const { output, partitions } = run(
        `key: t.int, value: t.int, partition: ${partition}, ${createExpandingMap("emit(n, n)")}`,
        2000,
      );
      const directories = readdirSync(output).filter((name) => name.startsWith("c="));
      expect(new Set(directories.map((name) => name.toLowerCase())).size).toBe(20_000);
      expect(partitions.map(({ value }) => value)).toEqual(expect.arrayContaining(names));
    });

    test("of 10,000 reducers", () => {
      const reduce = "reduce(key, values, emit) { for (const value of values) emit(key, value); }";
      const job = `key: t.int, value: t.int, reducers: 10_000, ${createExpandingMap("emit(n, n)")}, ${reduce}`;
      expect(run(job, 2000).partitions).toHaveLength(10_000);
    });

    test.each(["16", "40", "1000"])("of byRange with %s partitions", async (parts) => {
      runWorkload(megabytes, "sort", await generateInput(keyedLines), "--reducers", parts, "--workers", "2");
    });

    test("of one key of 2 GB", () => {
      const job = `key: t.text, value: t.text, ${createExpandingMap('emit("hot", FILLER)')},
        reduce(key, values, emit) { let bytes = 0; for (const value of values) bytes += value.length; emit(key, bytes); }`;
      const { shuffle } = run(`const FILLER = "x".repeat(1000); export default defineJob({ ${job} });`, 2150);
      expect(shuffle.bytes).toBeGreaterThan(2 ** 31);
    });

    test("of rows of 2,000 columns", () => {
      const names = Array.from({ length: 2000 }, (_, n) => `c${n}`);
      const input = `${names}\n${generateLines(4000, (row) => names.map((_, column) => (row * column) % 9973))}`;
      const job = `input: csv(t.row), key: t.text, value: t.row, map: (row, emit) => emit(row.get("c7"), row),
        reduce(key, rows, emit) { for (const row of rows) emit(key, row.cells().length); }`;
      const { counters } = runBounded(megabytes, ["run", "job.ts", "in", "--workers", "2"], createProject(job, input));
      expect(counters.REDUCE_OUTPUT_RECORDS).toBe(4000);
    });

    test.each(["csv", "jsonl"])("of records of 150 typed fields, from %s and to it", (format) => {
      const names = Array.from({ length: 150 }, (_, n) => `c${n}`);
      const fields = names.map((name, n) => `${name}: t.${["int", "double", "text"][n % 3]}`);
      const cells = (row) => names.map((_, n) => (n % 3 === 2 ? `text ${row * n}` : row * n));
      const object = (row) => JSON.stringify(Object.fromEntries(cells(row).map((cell, n) => [names[n], cell])));
      const input = format === "csv" ? `${names}\n${generateLines(20_000, cells)}` : generateLines(20_000, object);
      const job = `const Wide = t.record({ ${fields} });
        export default defineJob({ input: ${format}(Wide), output: ${format}(Wide), key: t.int, value: Wide,
          map: (record, emit) => emit(record.c3, record), reduce(key, all, emit) { for (const one of all) emit(key, one); } });`;
      const { counters } = runBounded(megabytes, ["run", "job.ts", "in", "--workers", "2"], createProject(job, input));
      expect(counters.REDUCE_OUTPUT_RECORDS).toBe(20_000);
    });

    test("of lines of text with 200 typed fields", () => {
      const fields = Array.from({ length: 200 }, (_, n) => `c${n}: t.${["int", "double", "text"][n % 3]}`);
      const input = generateLines(20_000, (row) => [row, ...fields.map((_, n) => (row * n) % 9973)].join("\t"));
      const job = `input: text(t.int, t.record({ ${fields} })), key: t.int, value: t.int,
        map: ({ value }, emit) => emit(value.c3, value.c6)`;
      const { counters } = runBounded(megabytes, ["run", "job.ts", "in", "--workers", "2"], createProject(job, input));
      expect(counters.MAP_INPUT_RECORDS).toBe(20_000);
    });

    test.each(["field by field", "as one value"])("of 150 typed fields that are combined %s", (how) => {
      const names = Array.from({ length: 150 }, (_, n) => `c${n}`);
      const fields = (kinds) => `{ ${names.map((name, n) => `${name}: ${kinds[n % 3]}`)} }`;
      const combine = how === "as one value" ? "(a, b) => (a.c6 > b.c6 ? a : b)" : fields(["max", "sum", "first"]);
      const input = `${names}\n${generateLines(30_000, (row) => names.map((_, n) => (row * n) % 9973))}`;
      const job = `const Wide = t.record(${fields(["t.int", "t.double", "t.text"])});
        export default defineJob({ input: csv(Wide), key: t.int, value: Wide, combine: ${combine},
          map: (record, emit) => emit(record.c3 % 50, record) });`;
      const { counters } = runBounded(megabytes, ["run", "job.ts", "in", "--workers", "2"], createProject(job, input));
      expect(counters.REDUCE_OUTPUT_RECORDS).toBe(50);
    });

    test("of records of 1 MB", () => {
      const job = `key: t.int, value: t.text, map: (line, emit) => emit(line * 7919 % 400, line.padEnd(2 ** 20, "x")),
        reduce(key, values, emit) { for (const value of values) emit(key, value.toUpperCase()); }`;
      expect(run(job, 400).counters.REDUCE_OUTPUT_RECORDS).toBe(400);
    });

    test.each([
      ["strings", "t.text", '"value " + n', "(a, b) => a + b"],
      ["arrays", "t.array(t.text)", '["value " + n]', "(a, b) => a.concat(b)"],
    ])("of a combiner that holds %s", (_, type, value, combine) => {
      const job = `key: t.int, value: ${type}, combine: ${combine}, ${createExpandingMap(`emit(n % 200_000, ${value})`)}`;
      expect(run(job, 3000).counters.REDUCE_INPUT_GROUPS).toBe(200_000);
    });
  });

  describe("of Parquet input whose columns are all read", () => {
    const getTypeName = (n) => ["int", "double", "text"][n % 3];
    const createCopyJob = (width) => `
      const Wide = t.record({ ${Array.from({ length: width }, (_, n) => `c${n}: t.${getTypeName(n)}`)} });
      export default defineJob({ input: parquet(Wide), output: csv(Wide), key: t.int, value: Wide, reducers: 2,
        map: (record, emit) => emit(record.c3, record), reduce(key, all, emit) { for (const one of all) emit(key, one); } });`;

    /** A project that copies a file as DuckDB writes it: a page for each column of a row group. */
    async function createWideProject(width, rows) {
      const cwd = createTempDirectory({ "job.ts": createJobSource(createCopyJob(width)) });
      const cell = (n) =>
        getTypeName(n) === "text" ? `'text ' || hash(row, ${n})` : `(hash(row, ${n}) % 999983)::${getTypeName(n)}`;
      const columns = Array.from({ length: width }, (_, n) => `${cell(n)} AS c${n}`);
      await queryDuckDb(`COPY (SELECT ${columns} FROM range(${rows}) numbers(row)) TO '${cwd}/in' (FORMAT parquet)`);
      return cwd;
    }

    test.each([
      [12, 1_000_000, 512],
      [45, 500_000, 512],
      [1000, 4000, 512],
    ])("%i columns of %i rows, at %im", async (width, rows, megabytes) => {
      const args = ["run", "job.ts", "in", "--workers", "8"];
      const { counters, notes } = runBounded(megabytes, args, await createWideProject(width, rows));
      expect(counters.REDUCE_OUTPUT_RECORDS).toBe(rows);
      expect(notes.join()).toMatch(/enough for \d workers?, not 8\.$/);
    });

    test("names a budget that holds the pages, if the requested one cannot", async () => {
      const cwd = await createWideProject(24, 250_000);
      const { stderr } = runCli(cwd, ["run", "job.ts", "in", "-o", "first", "--memory", MIN_MEMORY]);
      const [, needed] = /Even one worker needs about ([\d.]+) MB/.exec(stderr);
      runBounded(Math.ceil(needed), ["run", "job.ts", "in"], cwd);
    });
  });

  // Syncing this many files takes minutes.
  test.runIf(scale >= 1).each([
    ["reducers: 100_000", 128],
    ['partition: byColumn("c", (n) => n % 100_000)', 128],
  ])("of the maximum number of partitions, by %s, at %im", (parts, megabytes) => {
    const job = `key: t.int, value: t.int, ${parts}, ${createExpandingMap("emit(n, n)")}`;
    expect(runBoundedDefinition(megabytes, job, 1000).partitions).toHaveLength(100_000);
  });

  test("of a chain of 60 stages", () => {
    const stage = "key: t.text, value: t.int, reducers: 3, map: (pair, emit) => emit(pair.key, pair.value + 1)";
    const source = `let job = defineJob({ key: t.text, value: t.int, ${createExpandingMap('emit("id" + n, 1)')} });
      for (let index = 1; index < 60; index++) job = defineJob({ input: from(job), ${stage} });
      export default job;`;
    expect(runBoundedDefinition(128, source, 100, ["--workers", "2", "--split-size", "1m"]).stages).toHaveLength(59);
  });

  describe("among tens of thousands of files", () => {
    const JOB = "key: t.text, value: t.int, map: (line, emit) => emit(line, 1)";
    const createPartFiles = (count, directory) =>
      Object.fromEntries(Array.from({ length: count }, (_, n) => [`${directory}c=${n}/part-r-00000`, `${n}\n`]));

    test("as input, which costs a worker, or is rejected", () => {
      const cwd = createProject(JOB, createPartFiles(20_000, ""));
      const args = ["run", "job.ts", "in", "--workers", "2"];
      const { stderr } = runCli(cwd, [...args, "-o", "out", "--memory", MIN_MEMORY]);
      const [, minMegabytes] = /a list of 20,000 files need more.\nGive --memory (\d+)m/.exec(stderr);
      expect(runBounded(Number(minMegabytes), args, cwd)).toMatchObject({ workers: 1, input: { files: 20_000 } });
    });

    test("as an output that is overwritten", () => {
      const source = createJobSource(`export default defineJob({ ${JOB} });`);
      const cwd = createTempDirectory({ "job.ts": source, in: "a\n", ...createPartFiles(50_000, "out/") });
      runBounded(MIN_MEGABYTES, ["run", "job.ts", "in", "--overwrite"], cwd);
      expect(readdirSync(cwd, { recursive: true })).toHaveLength(6);
    });
  });

  test("of a chain, each of whose stages could fill the memory for runs", () => {
    const first = `defineJob({ key: t.int, value: t.text, ${createExpandingMap('emit(n, "x".repeat(1000))')} })`;
    const next =
      "(job) => defineJob({ input: from(job), key: t.int, value: t.text, map: (pair, emit) => emit(-pair.key, pair.value) })";
    const source = `const next = ${next}; export default next(next(next(${first})));`;
    const { stages } = runBoundedDefinition(512, source, 300, ["--workers", "1", "--split-size", "64m"]);
    expect(stages[0].shuffle.spilledBytes).toBeLessThan(stages[0].shuffle.bytes);
  });

  test("of a dozen workers at 1g, with more to shuffle than that", () => {
    const job = `key: t.int, value: t.text, reducers: 32, ${createExpandingMap('emit(n, "x".repeat(1000))')}, reduce() {}`;
    expect(runBoundedDefinition(1024, job, 1200, ["--workers", "12"]).workers).toBe(12);
  });

  test("of more workers than the limit on open files allows", () => {
    const job = `key: t.int, value: t.int, reducers: 200, ${createExpandingMap("emit(n, n)")}`;
    runBoundedDefinition(4096, job, 1000, ["--workers", "64", "--split-size", "32"]);
  });
});
