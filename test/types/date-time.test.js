import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { scanSubmilliseconds, scanTimestamp } from "../../src/types/datetime/iso-8601.ts";
import { parseDateTime, parseTimeOfDay } from "../../src/types/datetime/parser.ts";
import { parseText } from "../../src/types/json.ts";
import { t } from "../../src/types/t.ts";
import { ByteSink, createPaddedSource } from "../../src/util/bytes.ts";

const checkProperty = (...args) => fc.assert(fc.property(...args), { seed: 12, numRuns: 400 });
// `toEqual` treats any two instants as equal, so the tests compare their text.
const parseInstant = (text, type = t.instant) => String(parseText(type, text));

function getError(type, text) {
  try {
    return `no error: ${parseText(type, text)}`;
  } catch (error) {
    return `${error.message}\n${error.hint}`;
  }
}

function formatValue(type, value) {
  const sink = new ByteSink();
  type.codec.writeText(sink, value);
  return sink.getWrittenBytes().toString();
}

const MAX_NANOSECONDS = 8_640_000_000_000_000_000_000n;
const createInstants = (min, max) => fc.bigInt({ min, max }).map((nanoseconds) => new Temporal.Instant(nanoseconds));
const nearInstants = createInstants(-(10n ** 19n), 10n ** 19n);
const anyInstants = fc.oneof(nearInstants, createInstants(-MAX_NANOSECONDS, MAX_NANOSECONDS));

describe("timestamp formats", () => {
  test.each([
    ["2024-03-01T12:00:00,5+05:30", "2024-03-01T06:30:00.5Z"],
    ["2024-03-01t12:00:00.1234567891234z", "2024-03-01T12:00:00.123456789Z"],
    ["2024-03-01T12:00Z", "2024-03-01T12:00:00Z"],
    ["2024-03-01T12", "2024-03-01T12:00:00Z"],
    ["2024-03-01T12:00:00+01:00[Europe/Paris]", "2024-03-01T11:00:00Z"],
    ["2020-12-31 21:25:58.745232+02", "2020-12-31T19:25:58.745232Z"],
    ["1880-01-01 00:53:28+00:53:28", "1880-01-01T00:00:00Z"],
    ["2024-05-20 21:34:02.123456 UTC", "2024-05-20T21:34:02.123456Z"],
    ["2024-11-03 01:30:00.1234567 -04:00", "2024-11-03T05:30:00.1234567Z"],
    ["2024-07-01 12:00:00 America/New_York", "2024-07-01T16:00:00Z"],
    ["2024-03-01 12:00:00.000000001 +0800 CST m=+0.000012", "2024-03-01T04:00:00.000000001Z"],
    ["2024-03-01 12:00:00 -0300 -03", "2024-03-01T15:00:00Z"],
    ["2024/03/01 12:00:00", "2024-03-01T12:00:00Z"],
    ["2024:03:01 12:00:00", "2024-03-01T12:00:00Z"],
    ["2024-03-01-12.00.00.000001", "2024-03-01T12:00:00.000001Z"],
    ["Fri Mar 01 2024 12:00:00 GMT+0100 (Central European Standard Time)", "2024-03-01T11:00:00Z"],
    ["Fri, 1 Mar 2024 12:00:00 -0800 (PST)", "2024-03-01T20:00:00Z"],
    ["Fri, 01 Mar 2024 12:00 EST", "2024-03-01T17:00:00Z"],
    ["Sunday, 06-Nov-94 08:49:37 GMT", "1994-11-06T08:49:37Z"],
    ["Sun Nov  6 08:49:37 1994", "1994-11-06T08:49:37Z"],
    ["Fri Mar 1 12:00:00 2024 +0100", "2024-03-01T11:00:00Z"],
    ["Wed Oct 10 20:19:24 -0700 2018", "2018-10-11T03:19:24Z"],
    ["Fri Mar  1 01:00:00 PM CET 2024", "2024-03-01T12:00:00Z"],
    ["[10/Oct/2000:13:55:36 -0700]", "2000-10-10T20:55:36Z"],
    ["[Wed Oct 11 14:32:52.000123 2000]", "2000-10-11T14:32:52.000123Z"],
    ["March 1st, 2024 at 12:05\u202fa.m.", "2024-03-01T00:05:00Z"],
    ["Thursday, 29 February 2024 5 pm GMT-3", "2024-02-29T20:00:00Z"],
    ["2024-03-01 1:00PMZ", "2024-03-01T13:00:00Z"],
    ["Mar  1 2024 12:00PM", "2024-03-01T12:00:00Z"],
    ["01MAR2024:12:00:00", "2024-03-01T12:00:00Z"],
    ["20240301", "2024-03-01T00:00:00Z"],
    ["20240301T120000Z", "2024-03-01T12:00:00Z"],
    ["20240301_120000", "2024-03-01T12:00:00Z"],
    ["20240301120000", "2024-03-01T12:00:00Z"],
    ["20240301120000123", "2024-03-01T12:00:00.123Z"],
    ["2016-12-31T23:59:60Z", "2016-12-31T23:59:59Z"],
    ["1969-12-31 23:59:59.9995", "1969-12-31T23:59:59.9995Z"],
    ["9999-12-31 23:59:59.999999", "9999-12-31T23:59:59.999999Z"],
    ["1709294400123", "2024-03-01T12:00:00.123Z"],
    [" 1709294400123.5 ", "2024-03-01T12:00:00.1235Z"],
    ["0", "1970-01-01T00:00:00Z"],
  ])("%s is %s", (text, expected) => {
    expect(parseInstant(text)).toBe(expected);
    expect(parseText(t.timestamp, text)).toBe(Temporal.Instant.from(expected).epochMilliseconds);
  });

  test.each([
    ["2024-03-01T12:00:00+99:99", "the offset +99:99 is out of range"],
    ["2024-03-01T12:00:00+01:60", "the offset +01:60 is out of range"],
    ["2024-03-01T12:00:00+053", "For another format"],
    ["2024-03-01T12:00:00.", "For another format"],
    ["2023-02-29 12:00:00", "month 2 of 2023 has no day 29"],
    ["0000-00-00 00:00:00", "there is no month 0"],
    ["2024-03-01 13:00 PM", "the hour, minute or second is out of range"],
    ["2024-03-01 12:00:60", "second 60 is out of range"],
    ["2024-03-01 12:00:00 IST", "IST is ambiguous"],
    ["2024-03-01 12:00:00 EST", "EST is ambiguous"],
    ["Fri, 01 Mar 2024 12:00:00 CST", "CST is ambiguous"],
    ["Fri Mar  1 12:00:00 PST 2024", "PST is ambiguous"],
    ["2024-11-03 01:30:00 America/New_York", "skips or repeats that time"],
    ["2024-03-01 12:00:00 Mars/Olympus", "Mars/Olympus is unknown"],
    ["0044-03-15 00:00:00+00 BC", "For another format"],
    ["Mar  1 12:00:00", "the year is missing"],
    ["01/02/2024 12:00", '.dateOrder("dmy")'],
    ["", ".optional()"],
  ])("%j is an error: %s", (text, message) => {
    expect(getError(t.timestamp, text)).toContain(message);
    expect(getError(t.instant, text)).toContain(message);
  });

  test("ISO 8601 agrees with Temporal, for any offset and fraction", async () => {
    const offsets = fc.integer({ min: -1439, max: 1439 }).map((minutes) => {
      const digits = new Date(Math.abs(minutes) * 60_000).toISOString().slice(11, 16);
      return (minutes < 0 ? "-" : "+") + digits;
    });
    await checkProperty(nearInstants, offsets, fc.nat(9), (instant, timeZone, fractionalSecondDigits) => {
      const iso = instant.toString({ timeZone, fractionalSecondDigits });
      const expected = Temporal.Instant.from(iso);
      const basic = iso.slice(0, 10).replaceAll("-", "") + iso.slice(10).replaceAll(":", "");
      for (const text of [iso, iso.replace("T", " "), iso.replace(".", ","), basic]) {
        expect(parseInstant(text)).toBe(String(expected));
        expect(parseText(t.timestamp, text)).toBe(expected.epochMilliseconds);
      }
    });
  });

  test("parses the output of Date and Intl", async () => {
    const formats = [
      ["en-US", "full", t.instant],
      ["en-GB", "long", t.instant],
      ["en-US", "short", t.instant.dateOrder("mdy")],
      ["de-DE", "medium", t.instant.dateOrder("dmy")],
      ["ja-JP", "long", t.instant],
    ].map(([locale, dateStyle, type]) => [
      new Intl.DateTimeFormat(locale, { dateStyle, timeStyle: "medium", timeZone: "UTC" }),
      type,
    ]);
    await checkProperty(fc.integer({ min: 0, max: 3e9 }), (seconds) => {
      const date = new Date(seconds * 1000);
      const expected = String(date.toTemporalInstant());
      expect(parseInstant(date.toUTCString())).toBe(expected);
      for (const [format, type] of formats) expect(parseInstant(format.format(date), type)).toBe(expected);
    });
  });

  test("the byte scanner agrees with the parser on all text that it accepts", async () => {
    const originals = [
      "2024-02-29",
      "2024-02-29T23:59:59Z",
      "1969-12-31 23:59:59.1234567-05:30",
      "2024-03-01 00:00:00 UTC",
    ];
    let acceptedCount = 0;
    for (const original of originals) {
      for (let index = 0; index < original.length; index++) {
        const edits = [..."0369-+:.TZ x", ""].map(
          (edit) => original.slice(0, index) + edit + original.slice(index + 1),
        );
        for (const text of [...edits, original.slice(0, index)]) {
          const source = createPaddedSource(Buffer.from(`${text}999`));
          const milliseconds = scanTimestamp(source, 0, text.length);
          if (Number.isNaN(milliseconds)) continue;
          acceptedCount++;
          const { epochSeconds, nanosecond } = parseDateTime(text);
          expect([milliseconds, scanSubmilliseconds(source, 0, text.length)], text).toEqual([
            epochSeconds * 1000 + Math.floor(nanosecond / 1e6),
            nanosecond % 1e6,
          ]);
        }
      }
    }
    expect(acceptedCount).toBeGreaterThan(100);
  });
});

describe("dateOrder", () => {
  test.each([
    ["01/02/03", "dmy", "2003-02-01"],
    ["01/02/03", "mdy", "2003-01-02"],
    ["01/02/03", "ymd", "2001-02-03"],
    ["31.12.68", "dmy", "2068-12-31"],
    ["1-1-69", "dmy", "1969-01-01"],
    ["1. 3. 2024", "dmy", "2024-03-01"],
    ["20-Feb-21", "dmy", "2021-02-20"],
    ["20-Feb-21", "mdy", "2021-02-20"],
    ["20-Feb-21", "ymd", "2020-02-21"],
    ["Feb 20, 81", "mdy", "1981-02-20"],
    ["2/29/00 12:00:00 AM", "mdy", "2000-02-29"],
    ["01MAR24:00:00:00", "dmy", "2024-03-01"],
  ])("%s is ambiguous, and in the order %s is %s", (text, order, expected) => {
    expect(parseDateTime(text).status).toBe("ambiguous");
    expect(parseText(t.date.dateOrder(order), text)).toBe(expected);
  });

  test("does not change a date that has its year first", () => {
    expect(parseText(t.date.dateOrder("dmy"), "2024/3/1")).toBe("2024-03-01");
  });

  test("is never swapped to make a date valid", () => {
    expect(getError(t.date.dateOrder("mdy"), "13/02/2024")).toMatch(/no month 13.*dateOrder, which is "mdy"/);
  });

  test("does not make an hour a year", () => {
    expect(parseDateTime("Mar 1, 12:00:00", "mdy")).toBeUndefined();
  });
});

describe("t.date", () => {
  test.each(["Fri Mar 01 2024 00:00:00 GMT+0100 (CET)", "2024-03-01 00:00:00.000000+00", "2024-Mar-01", "2024. 3. 1."])(
    "reads %s",
    (text) => expect(parseText(t.date, text)).toBe("2024-03-01"),
  );

  test.each(["2024-03-01 00:00:00.000001", "2024-03-01 01:00+01:00", "1709251200"])("does not truncate %s", (text) => {
    expect(getError(t.date, text)).toMatch(/use t\.timestamp/);
  });

  test("parses more distinct dates than it caches", () => {
    const days = Array.from({ length: 20_000 }, (_, day) => new Date(day * 86_400_000).toISOString().slice(0, 10));
    expect(days.map((day) => parseText(t.date, day.replaceAll("-", "/")))).toEqual(days);
  });
});

describe("epoch numbers", () => {
  test.each([
    ["1609459200", "seconds", "2021-01-01T00:00:00Z"],
    ["1609459200.123456789", "seconds", "2021-01-01T00:00:00.123456789Z"],
    ["-0.0000000001", "seconds", "1969-12-31T23:59:59.999999999Z"],
    ["1.6094592e9", "seconds", "2021-01-01T00:00:00Z"],
    ["86400", "seconds", "1970-01-02T00:00:00Z"],
    ["253402300799", "seconds", "9999-12-31T23:59:59Z"],
    ["32503680000000", "milliseconds", "3000-01-01T00:00:00Z"],
    ["1609459200123456", "microseconds", "2021-01-01T00:00:00.123456Z"],
    ["-1000000000000001", "microseconds", "1938-04-24T22:13:19.999999Z"],
    ["1609459200123999999", "nanoseconds", "2021-01-01T00:00:00.123999999Z"],
  ])("%s is an error that suggests %s, and is then %s", (text, unit, expected) => {
    for (const type of [t.timestamp, t.instant])
      expect(getError(type, text)).toContain(`${type.name}.epochUnit("${unit}")`);
    expect(parseInstant(text, t.instant.epochUnit(unit))).toBe(expected);
    expect(parseText(t.timestamp.epochUnit(unit), text)).toBe(Temporal.Instant.from(expected).epochMilliseconds);
  });

  test("twelve digits that are both a date and milliseconds are an error with both hints", () => {
    expect(getError(t.timestamp, "202403011200")).toMatch(/dateOrder\("ymd"\).*epochUnit\("milliseconds"\)/);
    expect(parseText(t.timestamp.dateOrder("ymd"), "202403011200")).toBe(Date.UTC(2024, 2, 1, 12));
    expect(parseText(t.timestamp.epochUnit("milliseconds"), "202403011200")).toBe(202403011200);
    expect(parseText(t.timestamp, "946612011200")).toBe(946612011200);
  });

  test.each(["20240231", "20240231120000", "1.60946E+12"])("%s is not read as milliseconds", (text) => {
    expect(getError(t.timestamp, text)).toMatch(/^expected a time/);
  });

  test("with an epochUnit, digits are never a date, and other formats are still parsed", () => {
    const type = t.timestamp.epochUnit("seconds");
    expect(parseText(type, "20240301")).toBe(20_240_301_000);
    expect(parseText(type, "2024-03-01")).toBe(Date.UTC(2024, 2, 1));
  });

  test("a unit that is too large is a range error", () => {
    for (const type of [t.timestamp, t.instant])
      expect(getError(type.epochUnit("seconds"), "1609459200123456")).toContain('epochUnit, which is "seconds"');
  });
});

describe("the modifiers", () => {
  test("combine in any order", () => {
    const type = t.timestamp.optional().epochUnit("seconds").desc().dateOrder("dmy");
    expect(type).toBe(t.timestamp.dateOrder("dmy").epochUnit("seconds").desc().optional());
    expect(["", "5", "2/1/70"].map((text) => parseText(type, text))).toEqual([null, 5000, 86_400_000]);
  });

  test("reject other types and values", () => {
    expect(() => t.long.epochUnit("seconds")).toThrow("not t.long");
    expect(() => t.text.dateOrder("dmy")).toThrow("not t.text");
    expect(() => t.timestamp.epochUnit("s")).toThrow('"seconds", "milliseconds"');
  });

  test("distinguish two defaults of t.instant", () => {
    const parseEmpty = (nanoseconds) => parseText(t.instant.default(new Temporal.Instant(nanoseconds)), "");
    expect([1n, 2n].map((nanoseconds) => parseEmpty(nanoseconds).epochNanoseconds)).toEqual([1n, 2n]);
  });
});

describe("the text form round-trips", () => {
  test("for t.timestamp, with any epochUnit", async () => {
    const types = ["seconds", "milliseconds", "nanoseconds"].map((unit) => t.timestamp.epochUnit(unit));
    const special = fc.constantFrom(0, 20240301, 202403011200, 20240301120000, 253402300799, 1e11, 1e13);
    await checkProperty(
      fc.oneof(special, fc.integer(), fc.integer({ min: -2e13, max: 2e13 }), fc.maxSafeInteger()),
      (value) => {
        for (const type of types) expect(parseText(type, formatValue(type, value))).toBe(value);
      },
    );
  });

  test("for t.instant, in Temporal too", async () => {
    await checkProperty(anyInstants, (instant) => {
      const text = formatValue(t.instant, instant);
      expect([parseInstant(text), String(Temporal.Instant.from(text))]).toEqual([String(instant), String(instant)]);
    });
  });
});

test("the keys of t.instant are in chronological order, and decode exactly", async () => {
  const encodeKey = (instant) => {
    const sink = new ByteSink();
    t.instant.codec.writeKey(sink, instant);
    expect(t.instant.codec.readKey(sink).epochNanoseconds).toBe(instant.epochNanoseconds);
    return sink.getWrittenBytes();
  };
  const instants = fc.oneof(anyInstants, createInstants(-2_000_000n, 2_000_000n));
  await checkProperty(instants, instants, (a, b) => {
    expect(Buffer.compare(encodeKey(a), encodeKey(b))).toBe(Temporal.Instant.compare(a, b));
  });
});

test.each([
  "Oslo",
  "May",
  "Sunset 2024-03-01",
  "1.2.3",
  "10.20.30.40",
  "123-45-6789",
  "12345678",
  "20 Febtober 1981",
  "2024-03-01 report",
  `1${" ".repeat(1e6)}x`,
])("text %# is not a date", (text) => expect(parseDateTime(text)).toBeUndefined());

test.each([
  ["9:05", 32_700e9],
  ["10:30:15.5", 37_815.5e9],
  ["1:05 PM", 47_100e9],
  ["12 am", 0],
  ["25:00", undefined],
  ["9", undefined],
  ["5 apples", undefined],
])("the time of day %s is %s", (text, expected) => expect(parseTimeOfDay(text)).toBe(expected));
