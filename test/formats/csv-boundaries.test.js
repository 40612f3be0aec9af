import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { csv, t } from "../../src/index.ts";
import { createTempDirectory, generateLines, runDefinition } from "../support/jobs.js";
import { createMeteredFile, readRange, readRecords } from "./text-support.js";

describe("a range that requires an exact start", () => {
  const token = fc.constantFrom("x", "1", ",", ",", '"', '"', '""', "\n", "\n", "\r\n", "\r", " ", "\\", "\ufeff");
  const dialect = fc.constantFrom({}, {}, { escape: "\\" }, { quote: false }, { delimiter: "whitespace" });

  test("starts where the previous one ends, however malformed the quotes are", async () => {
    const property = fc.asyncProperty(
      fc.array(token, { maxLength: 40, size: "max" }),
      dialect,
      fc.boolean(),
      async (tokens, options, header) => {
        const firstLine = options.delimiter ? "a b" : "a,b";
        const file = createMeteredFile(
          `${header ? firstLine : `"${firstLine[0]}"${firstLine[1]}c`}\n${tokens.join("")}`,
        );
        const format = csv(t.record({ a: t.text, b: t.text }), { delimiter: ",", ...options, header });
        const request = { file, buffer: Buffer.alloc(64), requiresExactStart: true };
        for (let start = 1; start < file.size; start++) {
          const { endOffset } = await readRange(format, { ...request, start: 0, end: start });
          const reader = await format.openReader({ path: "input", ...request, start, end: file.size });
          expect(reader.startOffset, `start ${start}`).toBe(endOffset);
        }
      },
    );
    await fc.assert(property, { seed: 1, numRuns: Number(process.env.RUNS ?? 150) });
  });

  test("is correct after a long field that contains rows", async () => {
    const field = generateLines(100_000, (index) => `${index},embedded row, of text`);
    const content = `a,b,c\n${generateLines(200, (index) => `${index},x,y`)}1,x,"${field}"\n2,y,z\n`;
    const request = { file: createMeteredFile(content), start: content.length - 100, end: content.length };
    const result = await readRange(csv(t.row), { ...request, requiresExactStart: true });
    expect(result.records).toHaveLength(1);
    expect(result).toMatchObject({ startOffset: content.length - "2,y,z\n".length });
  });

  test("reads few bytes before its start if a quote or a known record is near", async () => {
    const unquoted = `a,b\n${generateLines(200_000, (index) => `${index},x`)}`;
    const start = unquoted.indexOf("\n150000,");
    for (const [content, knownRecordStart] of [
      [unquoted.replace("149000,x", '14900,7"'), undefined],
      [unquoted, unquoted.indexOf("149000,")],
    ]) {
      const file = createMeteredFile(content);
      const result = await readRange(csv(t.row), {
        file,
        start,
        end: start + 100,
        knownRecordStart,
        requiresExactStart: true,
      });
      expect(result.startOffset).toBe(start + 1);
      expect(file.bytesRead).toBeLessThan(200_000);
    }
  });
});

test.each([
  ["inch marks", "data", (index) => (index % 50 ? "Cable" : 'Monitor 27"')],
  [
    "fields that contain rows",
    "data",
    (index) => (index % 500 ? "Cable" : `"${generateLines(900, () => "-1, embedded")}"`),
  ],
  [
    "such fields, compressed",
    "data.gz",
    (index) => (index % 500 ? "Cable" : `"${generateLines(900, () => "-1, embedded")}"`),
  ],
])("a map with side effects sees each record once: %s", async (_name, fileName, createItem) => {
  const log = join(createTempDirectory(), "calls");
  const job = `import { appendFileSync } from "node:fs";
    export default defineJob({
      input: csv(t.record({ id: t.int, item: t.text })), key: t.int, value: t.int, combine: sum,
      map(row, emit) { appendFileSync(${JSON.stringify(log)}, row.id + "\\n"); emit(0, 1); },
    });`;
  const content = `id,item\n${generateLines(2000, (index) => `${index},${createItem(index + 200)}`)}`;
  await runDefinition(job, { [fileName]: fileName === "data" ? content : gzipSync(content) }, { splitSize: 512 });
  const ids = readFileSync(log, "utf8").trim().split("\n").map(Number);
  expect(ids.sort((left, right) => left - right)).toEqual([...Array(2000).keys()]);
});

describe("a quote that is never closed", () => {
  const format = csv(t.record({ a: t.text }));

  test.each([
    ["nothing", "", "a quote is never closed"],
    ["another quoted field", '"x"\n', "a quoted field is followed by more text"],
  ])("is one bad record, found in a small buffer, with %s far below it", async (_name, lastLine, error) => {
    const file = createMeteredFile(`a\n"open\n${`${"x".repeat(99)}\n`.repeat(100_000)}${lastLine}`);
    const errors = [];
    let [recordCount, resumeOffset] = [0, undefined];
    for (let start = 0; start < file.size; start += 100_000) {
      const result = await readRange(format, { file, start, end: start + 100_000, resumeOffset });
      errors.push(...result.errors);
      recordCount += result.records.length;
      resumeOffset = result.endOffset;
    }
    expect([errors, recordCount]).toEqual([[error], lastLine ? 100_001 : 100_000]);
    expect(file.bytesRead).toBeLessThan(6 * file.size);
    expect(file.maxReadBytes).toBeLessThan(2 * 2 ** 20);
  });

  test("in every line does not make each line scan the rest of the file", async () => {
    const file = createMeteredFile(`a\n${'x","y\n'.repeat(20_000)}`);
    expect((await readRange(format, { file, start: 0, end: file.size })).errors).toHaveLength(20_000);
  });
});

describe("a quote that opens a field of several lines", () => {
  test.each([
    ['id\tlang\ttext\n1\teng\t"Open\n2\tfra\tBonjour\n3\teng\t6 feet 2"\n4\teng\tBye\n', 4],
    ['who\ttext\nAnn\t"Open\r\nBo\tclose"\r\n', 2],
    ['id,text,n\n1,"Open,5\n\n2,12 inch",6\n', 2],
    ['who;text\nAnn;"Open\nBo;plain\nCy;close"\n', 3],
    ['item\tsize\ntea\t"\nrice\t"\n', 2],
  ])("is an error if each line is a row: %j", async (content, rowCount) => {
    for (const splitSize of [1, Infinity])
      await expect(readRecords(csv(t.row), content, { splitSize })).rejects.toThrow(/complete row.*quote: false/);
    expect(await readRecords(csv(t.row, { quote: false }), content)).toHaveLength(rowCount);
    expect((await readRecords(csv(t.row, { quote: '"' }), content)).length).toBeLessThan(rowCount);
  });

  test.each([
    'name,address\nAnn,"1 Main St\nSpringfield, IL"\n',
    'name,address\nAnn,"1 Main St\nSpringfield,IL"\n',
    'id,text\n1,"Steps:\n2, 3 and 4"\n',
    'id,text\n1,"a\nb,c\nd,e"\n',
    'id\ttext\n1\t"first\nsecond"\n',
    'text\n"first\nsecond"\n',
    '"id","text"\n"1","a\n2,b"\n',
  ])("is otherwise a quoted field: %j", async (content) => {
    expect(await readRecords(csv(t.row), content)).toHaveLength(1);
  });
});

test.each([
  ['1,"say \\"hi\\", ok",10\n2,"b",5\n', 'say "hi", ok'],
  ['1,"b",5\n2,"say \\",\\" ok",10\n', "b"],
  ["1,b,5\n2,x\\,y,10\n", "b"],
])("the error for backslash escapes names the option, which works: %j", async (content, firstText) => {
  await expect(readRecords(csv(t.row, { header: false }), content)).rejects.toThrow("--escape");
  const rows = await readRecords(csv(t.row, { header: false, escape: "\\" }), content);
  expect([rows.length, rows[0].get("2")]).toEqual([2, firstText]);
});

describe("skipped rows", () => {
  test("have counters that do not depend on the split size", async () => {
    const content = "Sales\n\nk,n\na,1\n\n,\nk,n\nK,N\nb,2\nTotal,3\n\nGenerated by Ann\n";
    const job =
      "input: csv(t.record({ k: t.text, n: t.int })), key: t.text, value: t.int, map: (row, emit) => emit(row.k, row.n)";
    for (const splitSize of [3, 1000]) {
      expect((await runDefinition(job, content, { splitSize })).counters).toMatchObject({
        MAP_INPUT_RECORDS: 2,
        CSV_SKIPPED_TITLE_ROWS: 2,
        CSV_SKIPPED_BLANK_ROWS: 3,
        CSV_SKIPPED_HEADER_ROWS: 2,
        CSV_SKIPPED_TOTAL_ROWS: 1,
        CSV_SKIPPED_FOOTER_ROWS: 1,
      });
    }
  });

  test.each([
    ["id,,\n1,a,b\n2,c,d\n", "id"],
    ["name,,\nAnn,1,2\nBo,3,4\n", "name"],
    ["Sales,,\nregion,2023,2024\nnorth,1,2\nsouth,3,4\n", "region"],
    ["Sales by region,,\nregion,item,n\nnorth,tea,2\nsouth,tea,4\n", "region"],
    ["Sales,\nregion,amount\nnorth,1\nsouth,3\n", "region"],
    ["name,\nAnn,1\nBo,3\n", "name"],
    ["# Example site\n# March, 2024\n\nregion,n\nnorth,1\nsouth,3\n", "region"],
  ])("do not include a header with unnamed columns: %j", async (content, firstColumn) => {
    const rows = await readRecords(csv(t.row), content);
    expect([rows[0].columns[0], rows.length]).toEqual([firstColumn, 2]);
  });
});

describe("a W3C extended log", () => {
  const Hit = t.record({ date: t.date, scStatus: t.int });
  const DIRECTIVES = "#Version: 1.0\r\n#Fields: date cs-method sc-status\r\n";

  test.each([" ", "\t"])("delimited by %j has its header in #Fields, and repeats its directives", async (delimiter) => {
    const createLine = (status) => `${["2024-03-01", "GET", status].join(delimiter)}\r\n`;
    const content = `${DIRECTIVES}${createLine(200)}${DIRECTIVES}${createLine(404)}`;
    for (const splitSize of [1, Infinity]) {
      const skippedRows = {};
      expect((await readRecords(csv(Hit), content, { splitSize, skippedRows })).map((hit) => hit.scStatus)).toEqual([
        200, 404,
      ]);
      expect(skippedRows).toEqual({ title: 1, comment: 2 });
    }
  });

  test("is an error where its fields change", async () => {
    const content = `${DIRECTIVES}2024-03-01 GET 200\n#Fields: date sc-status time-taken\n2024-03-01 200 15\n`;
    await expect(readRecords(csv(Hit), content)).rejects.toThrow("changes the log's fields");
  });
});

test("a projection that speculates on a wrong boundary is retried", async () => {
  const field = `"${generateLines(3000, () => "-1, embedded")}"`;
  const content = `id,item\n${generateLines(120, (index) => `${index},${index === 110 ? field : "Cable"}`)}`;
  const request = { file: createMeteredFile(content), start: 20_000, end: 21_000 };
  expect((await readRange(csv(t.row), request)).records.length).toBeGreaterThan(0);

  const job = `input: csv(t.record({ id: t.int, item: t.text })), key: t.int, value: t.int, combine: sum,
    map: (row, emit) => emit(0, row.id)`;
  expect((await runDefinition(job, content, { splitSize: 1000 })).lines).toEqual([`0\t${(119 * 120) / 2}`]);
});
