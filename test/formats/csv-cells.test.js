// Compares the row parser's inline code for numbers and dates with each type's own parser.
import * as fc from "fast-check";
import { csv, t } from "mapshard";
import { expect, test } from "vitest";
import { getCellParser } from "../../src/formats/csv/cell-parser.ts";
import { parseText } from "../../src/types/json.ts";
import { BAD_RECORD, catchBadRecord, readRecordsLeniently } from "../support/readers.js";

const digits = (maxLength) => fc.string({ unit: fc.constantFrom(..."0001599"), maxLength });
const number = fc
  .tuple(fc.constantFrom("", "", "-", "+"), digits(17), fc.constantFrom("", ".", ".", ",", "e", " "), digits(11))
  .map((parts) => parts.join(""));
const date = fc
  .tuple(
    fc.constantFrom("0000", "1900", "2000", "2011", "2023", "2024", "20:4"),
    fc.constantFrom("-01-", "-02-", "-12-", "-13-", "-00-", "/02/", "-2-"),
    fc.constantFrom("01", "28", "29", "31", "32", "00", "1", "011", "0?"),
  )
  .map((parts) => parts.join(""));

const TYPES = [t.int, t.long.optional(), t.double, t.decimal(2).default(1), t.decimal(12), t.date, t.date.optional()];

test.each([
  [{ decimal: "." }, ""],
  [{ decimal: "," }, '"'],
  [{ decimal: ",", thousands: ".", nulls: ["-", "0"] }, ""],
])("cells are read as their type parses them, with %j and the quote %j", async (numberFormat, quote) => {
  const options = { header: false, delimiter: ";", keepTotal: true, ...numberFormat };
  for (const type of TYPES) {
    const cell = type.descriptor.kind === "date" ? date : number;
    const cells = await fc.sample(cell, { seed: 1, numRuns: 150 });
    const content = cells.map((text) => `id;${quote}${text}${quote}\r\n`).join("");
    const codec = { parse: getCellParser(type, options) };
    const records = await readRecordsLeniently(csv(t.tuple(t.text, type), options), content);
    const expected = cells.map((text) => catchBadRecord(() => ["id", parseText({ codec }, text)]));
    expect(records).toEqual(expected);
    expect(expected).toContain(BAD_RECORD);
  }
});

test("a double of many digits is rounded as Number rounds it, also near a tie", async () => {
  const doubles = await fc.sample(fc.double({ min: 1e-4, max: 1e15, noNaN: true }), { seed: 1, numRuns: 1000 });
  const ties = ["9007199254740993.0", "9007199254740995.0", "4503599627370496.5", "-4503599627370497.5"];
  const texts = doubles.flatMap((value) => [String(value), value.toPrecision(18), (-value / 3).toPrecision(16)]);
  for (const text of [...ties, ...texts, "0.0000000000000000", "-0.0000000000000000"])
    expect(parseText(t.double, text), text).toBe(Number(text));
});

test("a date is valid if Temporal accepts it, whichever dates were read before", async () => {
  for (const text of (await fc.sample(date, { seed: 1, numRuns: 2000 })).filter((each) =>
    /^\d{4}-\d\d-\d\d$/.test(each),
  ))
    expect(catchBadRecord(() => parseText(t.date, text))).toBe(
      catchBadRecord(() => Temporal.PlainDate.from(text).toString()),
    );
});

test("a delimiter that is also number syntax ends the number", async () => {
  const type = t.tuple(t.double, t.double, t.text);
  for (const delimiter of ".-") {
    const format = csv(type, { header: false, delimiter });
    expect(await readRecordsLeniently(format, ["1", "2", "a"].join(delimiter))).toEqual([[1, 2, "a"]]);
  }
});
