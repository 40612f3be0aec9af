// Records just below and above each field count at which generated code is split into several functions.
import { describe, expect, test } from "vitest";
import { generateLines, runDefinition } from "../support/jobs.js";

const ROW_COUNT = 300;
const TYPES = ["t.int", "t.text", "t.double", "t.int.optional()"];
const getCell = (row, column) => [row * column, `text ${row}`, row + 0.5, row % 3 ? column : null][column % 4];

describe.each([10, 11, 20, 32, 33, 131])("a record of %i fields", (fieldCount) => {
  const names = Array.from({ length: fieldCount }, (_, column) => `c${column}`);
  const getEntries = (row) => names.map((name, column) => [name, getCell(row, column)]);
  const getCells = (row) => names.map((_, column) => getCell(row, column));
  const createJobSource = (
    job,
  ) => `const Wide = t.record({ ${names.map((name, column) => `${name}: ${TYPES[column % 4]}`)} });
    export default defineJob({ ${job} });`;
  const createCopyJob = (input, output) =>
    createJobSource(`input: ${input}, output: ${output}, key: t.double, value: Wide, reducers: 1,
      map: (record, emit) => emit(record.c2, record), reduce(_, values, emit) { for (const value of values) emit(null, value); }`);
  const table = `${names}\n${generateLines(ROW_COUNT, getCells)}`;
  const objects = generateLines(ROW_COUNT, (row) => JSON.stringify(Object.fromEntries(getEntries(row))));
  const runToText = async (job, input) => `${(await runDefinition(job, input)).lines.join("\n")}\n`;

  test("is converted from CSV, through the shuffle, to JSON Lines and to text", async () => {
    expect(await runToText(createCopyJob("csv(Wide)", "jsonl(Wide)"), table)).toBe(objects);
    const tabSeparated = generateLines(ROW_COUNT, (row) => getCells(row).join("\t"));
    expect(await runToText(createCopyJob("csv(Wide)", "text()"), table)).toBe(tabSeparated);
  });

  test("is read from JSON whose members are reordered, absent or unknown", async () => {
    const shuffled = generateLines(ROW_COUNT, (row) => {
      const present = getEntries(row).filter(([, value]) => value !== null);
      const members = present.toSpliced(row % fieldCount, 0, ["other", { c0: [1] }]);
      return JSON.stringify(Object.fromEntries(row % 2 ? members.reverse() : members));
    });
    expect(await runToText(createCopyJob("jsonl(Wide)", "csv(Wide, { header: true })"), shuffled)).toBe(table);
  });

  test("is read as the value of a line of text", async () => {
    const job = createJobSource(
      `input: text(t.int, Wide), output: jsonl(Wide), reducers: 0, map: (pair, emit) => emit(null, pair.value)`,
    );
    expect(
      await runToText(
        job,
        generateLines(ROW_COUNT, (row) => [row, ...getCells(row)].join("\t")),
      ),
    ).toBe(objects);
  });

  test("round-trips through Parquet", async () => {
    const { output } = await runDefinition(createCopyJob("csv(Wide)", "parquet(Wide)"), table);
    const { lines } = await runDefinition(createCopyJob("parquet(Wide)", "jsonl(Wide)"), "", { input: output });
    expect(`${lines.join("\n")}\n`).toBe(objects);
  });

  describe("is combined", () => {
    const runCombine = async (combine) => {
      const job = createJobSource(`input: csv(Wide), key: t.int, value: Wide, reducers: 1, combine: ${combine},
        map: (record, emit) => emit(Math.floor(record.c2) % 2, record)`);
      return (await runDefinition(job, table, { splitSize: Math.ceil(table.length / 5) })).lines;
    };
    const getRows = (key) => Array.from({ length: ROW_COUNT / 2 }, (_, n) => getCells(2 * n + key));

    test("field by field", async () => {
      const sumCells = (cells) => (cells.every((cell) => cell === null) ? null : cells.reduce((a, b) => a + b));
      const aggregates = [(cells) => Math.max(...cells), (cells) => cells[0], sumCells, sumCells];
      const getExpectedLine = (key) =>
        [key, ...names.map((_, column) => aggregates[column % 4](getRows(key).map((row) => row[column])))].join("\t");
      const combine = `{ ${names.map((name, column) => `${name}: ${["max", "first", "sum", "sum"][column % 4]}`)} }`;
      expect(await runCombine(combine)).toEqual([0, 1].map(getExpectedLine));
    });

    test("by a function of entire records", async () => {
      const getExpectedLine = (key) => [key, ...getRows(key).at(-1)].join("\t");
      expect(await runCombine("(a, b) => (a.c2 > b.c2 ? a : b)")).toEqual([0, 1].map(getExpectedLine));
    });
  });

  test("is validated up to its last column, although the job reads another", async () => {
    const job = createJobSource(
      "input: csv(Wide), key: t.text, value: t.int, map: (row, emit) => emit(row.c1, row.c4)",
    );
    await expect(runDefinition(job, `${table}${getCells(0)},1\n`)).rejects.toThrow(
      `expected ${fieldCount} fields, found ${fieldCount + 1}`,
    );
  });
});
