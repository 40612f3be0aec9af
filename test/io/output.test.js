import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as zlib from "node:zlib";
import { csv, lines, t, text } from "mapshard";
import { describe, expect, test } from "vitest";
import { createNumberLines, readAllRecords } from "../support/formats.js";
import {
  CLI,
  createJobSource,
  createTempDirectory,
  HADOOP,
  readFiles,
  readJson,
  runCli,
  runDefinition,
} from "../support/jobs.js";

const SORT_JOB = "key: t.text, value: t.none, map: (line, emit) => emit(line, null)";
const createJobDirectory = (job, data) =>
  createTempDirectory({ "job.ts": createJobSource(`export default defineJob({${job}});`), data });

describe("--compress", () => {
  test("writes Hadoop's gzip files", async () => {
    const reference = join(HADOOP, "jobs/gzip-output");
    const job = `key: t.text, value: t.int, reducers: 2, combine: sum,
      map(line, emit) { const [, , item, amount] = line.split(","); emit(item, +amount); }`;
    const { output } = await runDefinition(job, readFileSync(join(reference, "input/orders.csv")), {
      compress: "gzip",
    });
    const names = Object.keys(readJson(reference, "case.json").files);
    expect(Object.keys(readFiles(output))).toEqual(names);
    const decompressFiles = (directory) =>
      names.slice(1).map((name) => zlib.gunzipSync(readFileSync(join(directory, name))));
    expect(decompressFiles(output)).toEqual(decompressFiles(join(reference, "expected")));
  });

  const codecs = [
    ["gzip", ".gz", zlib.gunzipSync],
    ["deflate", ".deflate", zlib.inflateSync],
    ["snappy", ".snappy"],
    ["zstd", ".zst", zlib.zstdDecompressSync],
  ];
  test.each(codecs)("%s gives the same bytes for any workers and memory", async (compress, suffix, decompress) => {
    const input = createNumberLines(200_000);
    const sorted = input.split("\n").slice(0, -1).sort();
    const job = `${SORT_JOB}, reducers: 2, partition: () => 0`;
    const one = await runDefinition(job, input, { compress, splitSize: "100k" });
    const other = await runDefinition(job, input, { compress, workers: 1, memory: "90m" });
    const files = readFiles(one.output, "latin1");
    expect(Object.keys(files)).toEqual(["_SUCCESS", `part-r-00000${suffix}`, `part-r-00001${suffix}`]);
    expect(files).toEqual(readFiles(other.output, "latin1"));
    expect((await readAllRecords(one.output, lines())).join()).toBe(sorted.join());
    const first = readFileSync(join(one.output, `part-r-00000${suffix}`));
    expect(one.files[0].bytes).toBe(first.length);
    if (decompress) expect(decompress(first).toString()).toBe(`${sorted.join("\n")}\n`);
  });

  test("idle workers compress a skewed partition's blocks, and the bytes are the same after a reducer crashes", async () => {
    const marker = JSON.stringify(join(createTempDirectory(), "crashed"));
    const createJob = (shouldCrash) => `import { existsSync, writeFileSync } from "node:fs";
      export default defineJob({ key: t.int, value: t.text, outputs: { thirds: text() },
        map: (line, emit) => emit(+line, line.padEnd(line === "9000" ? 400_000 : 150, line * 7919)),
        reduce(n, [text], emit, ctx) {
          if (${shouldCrash} && n === 30_000 && !existsSync(${marker})) { writeFileSync(${marker}, ""); process.exit(1); }
          (n % 3 ? emit : ctx.write.thirds)(n, text);
        } });`;
    const serial = await runDefinition(createJob(false), createNumberLines(50_000), { compress: "gzip", workers: 1 });
    const parallel = await runDefinition(createJob(true), createNumberLines(50_000), { compress: "gzip", workers: 3 });
    expect(parallel.tasks.filter(({ kind }) => kind === "compress")).toHaveLength(2);
    for (const { name } of serial.files)
      expect(readFileSync(join(parallel.output, name)).equals(readFileSync(join(serial.output, name))), name).toBe(
        true,
      );
    expect(await readAllRecords(parallel.output, lines())).toHaveLength(33_333);
  });

  test("rejects an unknown codec, and lists the supported ones", async () => {
    await expect(runDefinition(SORT_JOB, "a", { compress: "rar" })).rejects.toThrow(
      'options.compress: "gzip"|"deflate"|"snappy"|"zstd"',
    );
  });
});

describe("-o -", () => {
  const CSV_JOB = `input: csv(t.row), key: t.text, value: t.row, reducers: 3, partition: (city) => (city === "b" ? 1 : 2),
    map(row, emit) { console.log("noise"); emit(row.get("city"), row); }`;
  const data = "city,n\na,1\nb,2\na,3\n";
  const runToStdout = (directory, flags = [], options = {}) =>
    runCli(directory, ["run", "job.ts", "data", "-o", "-", ...flags], options);

  test("prints the part files in order under one header, and nothing else", () => {
    const directory = createJobDirectory(CSV_JOB, data);
    const { stdout, stderr } = runToStdout(directory);
    expect([stdout, stderr]).toEqual(["city,n\nb,2\na,1\na,3\n", expect.stringContaining("to standard output")]);
    expect(
      zlib.gunzipSync(runToStdout(directory, ["--compress", "gzip"], { encoding: "buffer" }).stdout).toString(),
    ).toBe(stdout);
    expect(readdirSync(directory).sort()).toEqual(["data", "job.ts"]);
  });

  test("prints nothing if the job fails, and bad records go to standard error", () => {
    const directory = createJobDirectory(CSV_JOB, `${data}incomplete\n`);
    expect(runToStdout(directory)).toMatchObject({ status: 1, stdout: "" });
    expect(runToStdout(directory, ["--max-bad-records", "1"])).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('"line":5'),
    });
  });

  test.each([
    [`${SORT_JOB}, outputs: { rest: text() }`, [], "side outputs would be lost"],
    [SORT_JOB, ["--json"], "cannot share"],
  ])("rejects output that it cannot print (%#)", (job, flags, message) => {
    expect(runToStdout(createJobDirectory(job, "a"), flags)).toEqual({
      status: 2,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
  });

  test.each(["run job.ts data -o - --quiet", "cat data"])("a closed pipe ends %s quietly", async (command) => {
    const child = spawn(process.execPath, [CLI, ...command.split(" ")], {
      cwd: createJobDirectory(SORT_JOB, createNumberLines(300_000)),
    });
    const errors = child.stderr.toArray();
    child.stdout.once("data", () => child.stdout.destroy());
    expect([(await once(child, "exit"))[0], (await errors).join()]).toEqual([0, ""]);
  });
});

describe("reading an output", () => {
  test("readOutput reads byColumn's subdirectories", async () => {
    const job = `input: csv(t.record({ city: t.text, n: t.int })), key: t.text, value: t.record({ n: t.int }),
      output: csv(t.record({ n: t.int })), partition: byColumn("city"), map: (row, emit) => emit(row.city, row)`;
    const { output } = await runDefinition(job, "city,n\nb,1\na,2\nb,3\n", { compress: "gzip" });
    expect(await readAllRecords(output, csv(t.record({ n: t.int })))).toEqual([{ n: 2 }, { n: 1 }, { n: 3 }]);
    expect((await readAllRecords(output, csv(t.row))).map((row) => row.get("n"))).toEqual(["2", "1", "3"]);
  });

  test("readOutput reports the line of an invalid record", async () => {
    const directory = createTempDirectory({ "part-r-00000.gz": zlib.gzipSync("a\t1\nb\tx\n") });
    await expect(readAllRecords(directory, text(t.text, t.int))).rejects.toThrow("part-r-00000.gz line 2:");
  });

  test("cat prints part files in order, each starting on a new line", () => {
    const directory = createTempDirectory({
      "out/part-m-100000": "\ufeffc",
      "out/part-m-99999.gz": zlib.gzipSync("b"),
      "out/part-m-00000": Buffer.from("\ufeffa\x1b\n", "utf16le"),
      "out/_job.json": "{}",
    });
    expect(runCli(directory, ["cat", "out", "-"], { input: "d\n" }).stdout).toBe("a\x1b\nb\nc\nd\n");
  });

  test("on a terminal, control characters are escaped", () => {
    const directory = createTempDirectory({
      data: "a\t\x1b[2J\u009b\r\n",
      "terminal.cjs": "process.stdout.isTTY = true;",
    });
    const env = { ...process.env, NODE_OPTIONS: "--require ./terminal.cjs" };
    expect(runCli(directory, ["cat", "data"], { env }).stdout).toBe("a\t\\u001b[2J\\u009b\n");
  });
});
