import { parse } from "csv-parse/sync";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { csv, t } from "../../src/index.ts";
import { createMeteredFile, readRange } from "./text-support.js";

const NAMES = ["a", "b", "c"];
const Row = t.record({ a: t.text, b: t.text, c: t.text });

/** Reads each range without a `resumeOffset`, and checks that it starts where the previous one ended. */
async function readInSplits(format, content, splitSize) {
  const rows = [];
  let previousEndOffset;
  for (let start = 0; start < content.length; start += splitSize) {
    const end = Math.min(start + splitSize, content.length);
    const request = { file: createMeteredFile(content), buffer: Buffer.alloc(128), start, end };
    const { records, errors, startOffset, endOffset } = await readRange(format, request);
    expect(errors).toEqual([]);
    // The files are shorter than any lookbehind, so every boundary is exact. A file with no rows has none.
    if (start > 0 && content.toString().trim() !== "") expect(startOffset).toBe(previousEndOffset);
    rows.push(...records);
    previousEndOffset = endOffset;
  }
  return rows;
}

const token = fc.constantFrom(
  "x",
  "12",
  " ",
  ",",
  ";",
  "\t",
  '"',
  "\n",
  "\r\n",
  "\r",
  "é",
  "海",
  "😀",
  "\0",
  "\n1,2,3\n",
);
const cell = fc.record({ text: fc.string({ unit: token, maxLength: 5 }), alwaysQuoted: fc.boolean() });
// A row whose first field is `""` and whose others are blank is skipped.
const row = fc
  .array(cell, { minLength: 3, maxLength: 3 })
  .filter((cells) => cells[0].text !== "" || cells.some(({ text }) => text.trim() !== ""));
const table = fc.record({
  rows: fc.array(row, { maxLength: 6 }),
  delimiter: fc.constantFrom(",", ";", "\t"),
  lineEnd: fc.constantFrom("\n", "\r\n", "\r"),
  header: fc.boolean(),
  byteOrderMark: fc.constantFrom("", "\ufeff"),
  endsWithLineEnd: fc.boolean(),
});

function formatTable({ rows, delimiter, lineEnd, header, byteOrderMark, endsWithLineEnd }) {
  // The first field is quoted if blank, since a row of blank fields is skipped.
  const formatField = ({ text, alwaysQuoted }, column) =>
    alwaysQuoted || /["\r\n]/.test(text) || text.includes(delimiter) || (column === 0 && text.trim() === "")
      ? `"${text.replaceAll('"', '""')}"`
      : text;
  const lines = [...(header ? [NAMES] : []), ...rows.map((row) => row.map(formatField))].map((row) =>
    row.join(delimiter),
  );
  return Buffer.from(byteOrderMark + lines.join(lineEnd) + (endsWithLineEnd && lines.length > 0 ? lineEnd : ""));
}

test("csv() agrees with csv-parse, at every split size", async () => {
  let rowCount = 0;
  const property = fc.property(table, async (spec) => {
    const { delimiter, header, lineEnd } = spec;
    const content = formatTable(spec);
    const expected = parse(content, { delimiter, bom: true, record_delimiter: lineEnd, columns: header || NAMES });
    for (let splitSize = 1; splitSize <= content.length; splitSize++) {
      const rows = await readInSplits(csv(Row, { header, delimiter }), content, splitSize);
      expect(rows, `splits of ${splitSize}`).toEqual(expected);
      rowCount += rows.length;
    }
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.RUNS ?? 60) });
  expect(rowCount).toBeGreaterThan(100);
});
