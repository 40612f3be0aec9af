import { describe, expect, test } from "vitest";
import { csv } from "../../src/formats/csv/csv.ts";
import { jsonl } from "../../src/formats/jsonl/jsonl.ts";
import { text } from "../../src/formats/text.ts";
import { t } from "../../src/types/t.ts";
import { readRecords, writeRecords } from "./text-support.js";

const Pay = t.record({ firstName: t.text, pay: t.int });
const EXPECTED_RECORDS = [
  { firstName: "Ann", pay: 10 },
  { firstName: "Bo", pay: 20 },
];

const getErrorMessage = (promise) => promise.then(JSON.stringify, ({ message }) => message);

describe("a file", () => {
  test.each([
    ["mixed line ends and none at the end", "firstName,pay\r\nAnn,10\rBo,20"],
    ["a byte order mark before a quote", '\ufeff"firstName","pay"\n"Ann","10"\nBo,20\n'],
    ["other names, order and columns", "PAY|x|First Name\n 10 ||Ann\n+20|?|Bo\n"],
    ["titles", 'Pay "2024\nExported;today\n\n;\nfirst_name;pay\nAnn;10\nBo;20\n'],
    ["Excel's sep line", "sep=^\r\nfirstName^pay\r\nAnn^10\r\nBo^20\r\n"],
    ["a sep line and no header", "sep=;\nAnn;10\nBo;20\n", { header: false }],
    ["empty rows", 'firstName,pay\n\n,\nAnn,10\n"",""\n \t\n,,,\nBo,20\n\n'],
    ["a space after each delimiter", '"firstName", "pay", x\nAnn, 10, "a, b"\n "Bo",  20,\n'],
    ["such spaces and no header", "Ann, 10\n Bo, 20\n", { header: false }],
    ["a repeated header", 'firstName,pay\nAnn,10\n\ufefffirstName,pay\r\n"FirstName","Pay"\nBo,20\n'],
    ["a delimiter after every row", "firstName,pay,\nAnn,10,\nBo,20,\n"],
    ["a delimiter after data rows", "firstName,pay\r\nAnn,10,\r\nBo,20,\r\n"],
    ["a delimiter after the header", "firstName,pay,\nAnn,10\nBo,20\n"],
    ["a delimiter after rows, and no header", "Ann;10;\nBo;20;\n", { header: false }],
    ["an undeclared header", "FIRST NAME\tPAY\nAnn\t10\nBo\t20\n", { header: false }],
    ["lines to skip", "a\nb\nAnn,10\nBo,20\n", { header: false, skip: 2 }],
    ["Hive's delimiter", "Ann\x0110\nBo\x0120\n", { header: false, delimiter: "\x01" }],
    ["aligned columns", ' firstName  pay\n "Ann" \t 10 \nBo\t20\n', { delimiter: "whitespace" }],
  ])("with %s gives the expected records", async (_name, file, options) => {
    for (const splitSize of [1, 7, Infinity])
      expect(await readRecords(csv(Pay, options), file, { splitSize })).toEqual(EXPECTED_RECORDS);
  });

  test.each([
    ["firstName,pay\nAnn,10,5\n", {}, /expected 2 fields, found 3.*Quote/],
    ["firstName,pay\nAnn,10,\nBo,20,\nCy,30,\nDi,40,5\n", {}, /lacks the trailing delimiter/],
    ['firstName,pay\n"Ann,10\nBo,20\n', {}, /never closed/],
    ['firstName,pay\n"A\\"nn",10\n', {}, /--escape/],
    ["firstName,wage\nAnn,10\n", {}, /no column "pay"\n.*\nThe columns are "firstName", "wage"/],
    ["Ann,10\n", {}, /header: false/],
    ["firstName:pay\nAnn:10\n", {}, /delimiter option/],
    ["firstName,PAY,Pay\nAnn,1,2\n", {}, /"pay" is ambiguous: it matches the columns "PAY", "Pay"/],
    ["who,wage\nAnn,10\n", { header: false }, /looks like a header/],
    ["pay,firstName\n10,Ann\n", { header: false }, /looks like a header/],
    ["a;b,1\n", { header: false }, /could be "," or ";"/],
    ["firstName,pay\nAnn,NA\n", {}, /nulls option to \["NA"\].*optional/],
    ['firstName,pay\nAnn,"1,000"\n', {}, /thousands option/],
    ["firstName;pay\nAnn;1.000\n", {}, /thousands option/],
  ])("%j with %j is rejected", async (file, options, message) => {
    expect(await getErrorMessage(readRecords(csv(Pay, options), file))).toMatch(message);
  });

  test("a repeated header is skipped, even if it matches the type; in one column it is data", async () => {
    expect(await readRecords(csv(t.record({ a: t.text, b: t.text })), "a,b\nx,y\na,b\n")).toEqual([{ a: "x", b: "y" }]);
    expect(await readRecords(csv(t.record({ word: t.text })), "word\nword\n")).toEqual([{ word: "word" }]);
  });

  test("without a header, spaces are data unless every row has them", async () => {
    expect((await readRecords(csv(t.tuple(t.text, t.text)), "a, x\nb,y\nc, z\n")).flat()).toEqual([
      "a",
      " x",
      "b",
      "y",
      "c",
      " z",
    ]);
  });

  test("empty quotes are null only in a file that quotes everything", async () => {
    const format = csv(t.record({ id: t.int, note: t.text.optional() }));
    expect(await readRecords(format, '"id","note"\n"1",""\n')).toEqual([{ id: 1, note: null }]);
    expect(await readRecords(format, '"id","note"\n1,""\n')).toEqual([{ id: 1, note: "" }]);
  });

  test("text() skips a line of white space that does not parse", async () => {
    expect(await readRecords(text(t.text, t.int), " \n\t\na\t1\n")).toEqual([{ key: "a", value: 1 }]);
  });

  test("raw rows need the columns option to find a header below a title", async () => {
    const file = "Sales\nExported today\ncity;n\nRome;1\n";
    expect((await readRecords(csv(t.row, { columns: ["City"] }), file)).map(String)).toEqual(["Rome;1"]);
    expect(await getErrorMessage(readRecords(csv(t.row), file))).toMatch(/skip option/);
    expect((await readRecords(csv(t.row, { header: false }), "a|b\n"))[0].get("2")).toBe("b");
  });
});

const parseCell = async (type, cell, options) =>
  (await readRecords(csv(t.record({ id: t.int, cell: type }), options), `id\tcell\n1\t${cell}\n`))[0].cell;

describe("a cell", () => {
  test.each([
    [t.double, "-1.234,5", { decimal: ",", thousands: "." }, -1234.5],
    [t.decimal(2), "12,34,567.80", { thousands: "," }, 1234567.8],
    [t.long, "1\u00a0234 567", { thousands: " " }, 1234567],
    [t.int, "12.000", { decimal: "." }, 12],
    [t.int, "\u221212.000", { decimal: ",", thousands: "." }, -12000],
    [t.int.optional(), " NA", { nulls: ["NA"] }, null],
    [t.int.default(7), "9999", { nulls: ["9999"] }, 7],
    [t.text, "NA", { nulls: ["NA"] }, "NA"],
    [t.text.optional(), '"NA"', { nulls: ["NA"] }, "NA"],
    [t.text, 'C:\\temp\\\t\\"\\\\', { escape: "\\" }, 'C:\\temp\t"\\'],
    [t.date, "1/2/2024", { dateOrder: "dmy" }, "2024-02-01"],
    [t.date, "1/2/2024", { dateOrder: "mdy" }, "2024-01-02"],
    [t.timestamp, "17/May/2015:10:05:03 +0200", {}, Date.UTC(2015, 4, 17, 8, 5, 3)],
    [t.timestamp, "5/17/2015 12:05 AM", { dateOrder: "mdy" }, Date.UTC(2015, 4, 17, 0, 5)],
    [t.timestamp, "Sun, 17 May 2015 13:05:03 GMT", {}, Date.UTC(2015, 4, 17, 13, 5, 3)],
    ...["1981/2/20", "20-FEB-1981", "Friday, February 20th, 1981", "1981年2月20日", "1981-02-20 00:00:00"].map(
      (cell) => [t.date, cell, {}, "1981-02-20"],
    ),
  ])("%#: is parsed according to its options", async (type, cell, options, value) => {
    expect(await parseCell(type, cell, options)).toBe(value);
  });

  test.each([
    [t.double, "1,5", {}, "decimal option"],
    [t.double, "1.500", { decimal: "," }, "thousands"],
    [t.double, "1,5", { thousands: "," }, "expected a number"],
    [t.date, "01/02/2024", {}, "dateOrder"],
    [t.date, "13/02/2024", { dateOrder: "mdy" }, "expected a date"],
    [t.date, "20-Feb-81", {}, "expected a date"],
    [t.date, "20 Febtober 1981", {}, "expected a date"],
    [t.date, "1981-02-20 10:00", {}, "expected a date"],
  ])("%#: is rejected if it is ambiguous or invalid", async (type, cell, options, message) => {
    expect(await getErrorMessage(parseCell(type, cell, options))).toContain(message);
  });
});

test("text that a spreadsheet would evaluate is guarded, and other text is unchanged", async () => {
  const Note = t.record({ note: t.text, n: t.int });
  const createNotes = (...texts) => texts.map((note) => ({ note, n: -1 }));
  const formulas = createNotes("=1+1", "+cmd|x", "@SUM(A1)", "\t=A1", "'=A1");
  expect(writeRecords(csv(Note), formulas)).toBe(`note,n\n${formulas.map(({ note }) => `"'${note}",-1\n`).join("")}`);
  expect(await readRecords(csv(Note), writeRecords(csv(Note), formulas))).toEqual(formulas);
  const nonFormulas = createNotes("@ann hi!", "+1 (555) 010-9999", "+1(555)0109999", "-", "-x", "-1e+21", "'tis");
  expect(writeRecords(csv(Note), nonFormulas)).not.toContain('"');
  expect(writeRecords(csv(Note, { guardFormulas: false }), createNotes("=1+1"))).toBe("note,n\n=1+1,-1\n");
});

test.each([
  [() => csv(Pay, { seperator: ";" }), 'no field "seperator"'],
  [() => csv(Pay, { delimiter: "||" }), "delimiter option"],
  [() => csv(Pay, { nulls: "NA" }), "array of strings"],
  [() => csv(Pay, { thousands: "." }), "must differ"],
  [() => csv(Pay, { delimiter: "'", quote: "'" }), `"'", is also the quote character`],
  [() => csv(t.int), "not t.int"],
  [() => text({ separator: "" }), 'without line ends, not ""'],
  [() => text({ delimiter: "," }), 'no field "delimiter"'],
  [() => jsonl(Pay, {}), "no options"],
])("%#: an invalid option is rejected", (createFormat, message) => {
  expect(createFormat).toThrow(message);
});

test("a row of 20,000 columns is read, and one past the limit is rejected", async () => {
  const createFile = (columns) => `firstName,${"x,".repeat(columns)}pay\nAnn,${"1,".repeat(columns)}10\n`;
  expect(await readRecords(csv(Pay), createFile(20_000))).toEqual([EXPECTED_RECORDS[0]]);
  expect(await getErrorMessage(readRecords(csv(Pay), createFile(100_000)))).toContain("more than 100,000 fields");
});

test("a record of 64 MB is read, and a longer one is rejected", async () => {
  const createFile = (size) =>
    Buffer.concat([Buffer.from('firstName,pay\n"'), Buffer.alloc(size, "a"), Buffer.from('",1\n')]);
  const options = { bufferSize: 2 ** 20 };
  expect((await readRecords(csv(Pay), createFile(2 ** 26 - 4), options))[0].firstName.length).toBe(2 ** 26 - 4);
  expect(await getErrorMessage(readRecords(csv(Pay), createFile(2 ** 26 + 2 ** 20), options))).toContain(
    "longer than 64.0 MB",
  );
});
