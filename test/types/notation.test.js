// The codecs format and parse numbers and times without JavaScript's built-ins, which are the oracle here.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { writeIsoTimestamp } from "../../src/types/datetime/iso-8601.ts";
import { writeNumberText } from "../../src/types/digits.ts";
import { toShortestFloat } from "../../src/types/floats.ts";
import { parseText } from "../../src/types/json.ts";
import { t } from "../../src/types/t.ts";
import { ByteSink } from "../../src/util/bytes.ts";

const checkProperty = (values, check) => fc.assert(fc.property(values, check), { seed: 1, numRuns: 5000 });

function formatWith(writeText, value) {
  const sink = new ByteSink();
  writeText(sink, value);
  return sink.getWrittenBytes().toString();
}

const digits = fc
  .integer({ min: 1, max: 17 })
  .chain((count) => fc.bigInt(-(10n ** BigInt(count)), 10n ** BigInt(count)));
const decimals = fc.tuple(digits, fc.nat(18)).map(([units, scale]) => Number(`${units}e-${scale}`));

test("writeNumberText matches String", async () => {
  await checkProperty(fc.oneof(decimals, fc.double()), (value) => formatWith(writeNumberText, value) === String(value));
});

test("toShortestFloat uses the lowest precision that round-trips", async () => {
  await checkProperty(fc.oneof(decimals.map(Math.fround), fc.float({ noNaN: true })), (float) => {
    const forms = [1, 2, 3, 4, 5, 6, 7, 8, 9].map((precision) => Number(float.toPrecision(precision)));
    return toShortestFloat(float) === forms.find((form) => Math.fround(form) === float);
  });
});

test("t.bigint parses as BigInt does", async () => {
  await checkProperty(
    fc.oneof(digits, fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)),
    (n) => parseText(t.bigint, String(n)) === n,
  );
});

test("timestamps are formatted and parsed as Date does", async () => {
  const dates = fc.date({
    min: new Date("0000-01-01"),
    max: new Date("9999-12-31T23:59:59.999Z"),
    noInvalidDate: true,
  });
  await checkProperty(fc.tuple(dates, fc.constantFrom(1, 1000, 86_400_000)), ([date, unit]) => {
    const instant = Math.floor(date / unit) * unit;
    const iso = new Date(instant).toISOString().replace(".000", "");
    expect(formatWith(writeIsoTimestamp, instant)).toBe(iso);
    expect(parseText(t.timestamp, iso)).toBe(instant);
    expect(parseText(t.timestamp, iso.replace("T", " ").replace("Z", ""))).toBe(instant);
  });
});

test.each(["2023-02-29", "1900-02-29", "2024-00-10", "2024-13-01", "2024-04-31", "2024-04-00", "20x4-01-01"])(
  "%s is not a valid date",
  (day) => {
    expect(() => parseText(t.date, day)).toThrow("expected a date");
    expect(() => parseText(t.timestamp, `${day}T10:00:00Z`)).toThrow("expected a time");
  },
);

test.each(["24:00:00", "10:60:00", "10:00:60", "1x:00:00", "10:00:00.2x0"])("%s is not a valid time", (time) => {
  expect(() => parseText(t.timestamp, `2024-01-01T${time}Z`)).toThrow("expected a time");
});
