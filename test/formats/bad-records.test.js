import { gzipSync } from "node:zlib";
import { defineJob, t, testJob } from "mapshard";
import { expect, test } from "vitest";
import { createJobSource, createTempDirectory, runCli, runDefinition } from "../support/jobs.js";

const SUM_OPTIONS = `input: csv(t.record({ k: t.text, n: t.int })), key: t.text, value: t.long, combine: sum`;
const SUM_JOB = `${SUM_OPTIONS}, map: ({ k, n }, emit) => emit(k, n)`;
const SPLIT_OPTIONS = [{}, { splitSize: 7, workers: 1 }, { splitSize: 23, workers: 3 }];

const readBadRecords = ({ text }) => text["_bad-records.jsonl"].trimEnd().split("\n").map(JSON.parse);
const getErrorMessage = (promise) => promise.then(String, ({ message }) => message.replace(/\S*\/in\//, ""));

// A range that starts inside the quoted field would parse its lines as rows.
const INPUT_FILES = { a: 'k,n\na,1\nb,oops\n"x\n,bad\n,rows\n",2\r\nc\r\na,3\n', b: `k,n\n${"z".repeat(500)},\na,5\n` };

test.each(SPLIT_OPTIONS)("bad records are counted and saved untruncated, in input order, with %o", async (options) => {
  const result = await runDefinition(SUM_JOB, INPUT_FILES, { ...options, maxBadRecords: 3 });
  expect(result.text["part-r-00000"]).toBe("a\t9\nx\n,bad\n,rows\n\t2\n");
  expect(result.counters).toMatchObject({ BAD_RECORDS: 3, MAP_INPUT_RECORDS: 4 });
  expect(Object.keys(result.text)).toEqual(["_SUCCESS", "_bad-records.jsonl", "part-r-00000"]);
  expect(readBadRecords(result).map(({ file, line, reason, record }) => [file.at(-1), line, reason, record])).toEqual([
    ["a", 3, expect.stringContaining('"oops"'), "b,oops"],
    ["a", 8, "expected 2 fields, found 1", "c"],
    ["b", 2, expect.stringContaining('found ""'), `${"z".repeat(500)},`],
  ]);
});

test("exceeding maxBadRecords gives the same error for any splits and workers", async () => {
  const messages = [];
  for (const options of SPLIT_OPTIONS)
    messages.push(await getErrorMessage(runDefinition(SUM_JOB, INPUT_FILES, { ...options, maxBadRecords: 2 })));
  expect(new Set(messages).size).toBe(1);
  expect(messages[0]).toMatch(/^a line 3: .*"oops".*more than 2 bad records/s);
});

test("the command fails on a bad record, names the option, and accepts it", () => {
  const directory = createTempDirectory({
    "job.ts": createJobSource(`export default defineJob({ ${SUM_JOB} });`),
    in: "k,n\na,1\nb,x\n",
  });
  const command = ["run", "job.ts", "in", "-o", "out"];
  expect(runCli(directory, command)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/line 3.*--max-bad-records/s),
  });
  const withLimit = runCli(directory, [...command, "--max-bad-records", "1"]);
  expect(withLimit).toMatchObject({ status: 0, stderr: expect.stringContaining("Skipped 1 bad record") });
});

test.each([
  ["synchronously", `({ k, n }, emit, ctx) => { if (n < 0) ctx.skip("negative"); emit(k, n); }`],
  ["after an await", `async ({ k, n }, emit, ctx) => { await 0; if (n < 0) ctx.skip("negative"); emit(k, n); }`],
  [
    "twice, and caught",
    `({ k, n }, emit, { skip }) => {
       if (n >= 0) return emit(k, n);
       for (const reason of ["negative", "again"]) try { skip(reason); } catch {}
     }`,
  ],
])("ctx.skip counts when it is called %s", async (_name, map) => {
  const job = `${SUM_OPTIONS}, map: ${map}`;
  const input = "k,n\na,1\na,-1\na,2\n";
  const result = await runDefinition(job, input, { maxBadRecords: 1 });
  expect(result.lines).toEqual(["a\t3"]);
  expect(readBadRecords(result)).toMatchObject([{ line: 3, reason: "negative", record: "a,-1" }]);
  await expect(runDefinition(job, input)).rejects.toThrow(/line 3: negative.*options\.maxBadRecords/s);
});

test.each([
  ["a missing header", SUM_JOB, { a: "x,y\n1,2\n" }, "no column"],
  ["a header in another order", SUM_JOB, { a: "k,n\na,1\nn,k\n2,3\n" }, "second header"],
  ["truncated gzip", SUM_JOB, { "a.gz": gzipSync("k,n\na,1\n").subarray(0, -6) }, "a.gz"],
  ["an exception", `${SUM_OPTIONS}, map() { throw new Error("mine"); }`, "k,n\na,1\n", "mine"],
  [
    "an emitted value of the wrong type",
    `${SUM_OPTIONS}, map: (_, emit) => emit("a", 0.5)`,
    "k,n\na,1\n",
    "does not fit",
  ],
  [
    "ctx.skip in cleanup",
    `${SUM_OPTIONS}, map: { each() {}, cleanup: (_, ctx) => ctx.skip("x") }`,
    "k,n\na,1\n",
    "no current record",
  ],
])("%s is never skipped", async (_name, job, input, message) => {
  await expect(runDefinition(job, input, { maxBadRecords: 100 })).rejects.toThrow(message);
});

test("line numbers are correct in a compressed file with several splits", async () => {
  const rows = Array.from({ length: 3000 }, (_, n) => (n % 7 ? "a,1\n" : `a,x${n}\n`));
  const input = { "a.gz": gzipSync(`k,n\n${rows.join("")}`) };
  const result = await runDefinition(SUM_JOB, input, { maxBadRecords: 1000, splitSize: 1000 });
  const expected = rows.flatMap((row, n) => (n % 7 ? [] : { line: n + 2, record: row.trim() }));
  expect(readBadRecords(result)).toMatchObject(expected);
});

test("the stages of a chain share the limit and the file", async () => {
  const chain = `export default defineJob({ input: from(defineJob({ ${SUM_JOB} })), reducers: 0,
    map: ({ key }, emit, ctx) => (key === "a" ? ctx.skip("no a") : emit(key, null)) });`;
  const input = "k,n\na,1\nb,x\nc,1\n";
  const result = await runDefinition(chain, input, { maxBadRecords: 2 });
  expect(readBadRecords(result)).toMatchObject([{ line: 3 }, { reason: "no a" }]);
  await expect(runDefinition(chain, input, { maxBadRecords: 1 })).rejects.toThrow("more than 1 bad record");
});

test("testJob accepts maxBadRecords", async () => {
  const map = (line, emit, ctx) => emit(Number(line) || ctx.skip("no number"), null);
  const job = defineJob({ key: t.int, value: t.none, map });
  const { counters, files } = await testJob(job, ["1", "x"], { maxBadRecords: 1 });
  expect([counters.BAD_RECORDS, files]).toEqual([1, { "part-r-00000": "1\n" }]);
});
