import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { testJob } from "../../src/driver/test-job.ts";
import { createBuiltinJob } from "../../src/frontends/builtin/builtin-job.ts";

const FORMATS = {
  CSV: (name, values) => [`id,${name}`, ...values.map((value, id) => `r${id},"${value.replaceAll('"', '""')}"`)],
  "JSON Lines": (name, values) => values.map((value, id) => JSON.stringify({ id, [name]: value })),
};

/** Values are separated by `|` in the tables below. */
const splitValues = (list) => list.split("|");

describe.each(Object.keys(FORMATS))("in %s", (format) => {
  async function sortValues(values, { name = "v", type, isDescending = false, ...csv } = {}) {
    const job = await createBuiltinJob({
      command: "sort",
      by: [{ name, declaredType: type, isDescending }],
      reducers: 1,
      csv,
    });
    const { files } = await testJob(job, { text: FORMATS[format](name, values).join("\n") });
    return files["part-r-00000"].match(/(?<=^r|^\{"id":)\d+/gm).map((id) => values[id]);
  }

  test.each([
    ["|1981/2/3|1981/2/20|1981/12/3"],
    ["1969-12-31T23:59:59.5Z|19700102|20-FEB-1981|March 1, 1981|1981-03-02|1981/3/10|1981年4月1日|1709251200000"],
    ["2024-03-01T10:00:00+05:30|Fri, 01 Mar 2024 06:00:00 GMT|2024-03-01 06:00:01|2024-02-29T23:00:00-08:00"],
    ["2024-03-01 10:00:00.0000001|2024-03-01T10:00:00.0000002Z|2024/3/1 10:00:00.0000003"],
    ["12/31/2023 11:50:00 PM|01/02/2024 09:15:00 AM|01/02/2024 01:05:00 PM", { dateOrder: "mdy" }],
    ["31.12.99|01.03.24|2.3.24|01.04.24", { dateOrder: "dmy", decimal: ",", thousands: "." }],
    ["12/31/2023|1/2/2024|2/1/2024"],
    ["31.12.2023|02.01.2024|01.02.2024", { type: "date" }],
    ["0000-00-00|2023-12-31|2024/1/1"],
    ["2024-01-01 9:00:00 CST|2024-01-01 10:00:00 CST"],
    ["2023M12|2024M2|2024年10月"],
    ["4Q2023|Q1 FY2024|H2 2024"],
    ["09:00-17:00|10:00-11:00|13:00-14:00"],
    ["9:00 AM - 10:00 AM|11:00 AM - 12:00 PM|1:00 PM - 2:00 PM"],
    ["9:00 Uhr|10:00 Uhr"],
    ["23:00:00|1-00:00:00|10-03:00:00"],
    ["01234|02134-1234|10001|90210-0001"],
    ["1012 KG|2511 KG|9711 KM", { name: "postcode" }],
    ["01-02-03|09-01-28|11-12-13", { name: "Sort Code" }],
    ["1B|2B|3M|4K", { name: "apt" }],
    ["1.2.3|1.9|1.10.1", { name: "wbs_code" }],
    ["250.00|401.9|E11.9|V70.0"],
    ["9/11|Alien|Heat"],
    ["^1.2.0|^1.9.0|^1.10.0"],
    ["iOS 9.3|iOS 10.1|iOS 17.2.1"],
    ["9.0.1 (123)|10.0.1 (99)"],
    ["3.10|3.25|3.9"],
    ["3.10|3.9", { type: "number" }],
    ["Dec 2023|January 2024|Feb 2024"],
    ["12.2023|01.2024|11.2024"],
    ["31.12.2023|01.03.2024", { name: "release", dateOrder: "dmy" }],
    ["0|950|12.400|1.200.000", { decimal: ",", thousands: "." }],
    ["12 Broadway|140 Broadway|PO Box 5"],
    ["10B|1B|A7"],
    ["300|1917|12 Monkeys|Alien"],
    ["9|１２．５|100"],
    ["Eve|Zoe|E\u0301mile|\u00c9mma"],
    ["E\u0301mile|Zoe", { type: "text" }],
    ["0h45|1h30|10h05"],
    ["9.30am|10.15am|1.00pm"],
    ["1 hour ago|3 days ago|12 days ago"],
    ["#9|#10|#100"],
    [`5'9"|5'11"|6'0"`],
    ["900 kg|1.2e3 kg"],
    ["12/2023|01/2024|2/2024"],
    ["Q4 2023|Q1 2024|2024-Q2"],
    ["2024-3|2024-10|2025-1"],
    ["N/A|2023-12-31|2024/1/1|TBD"],
    ["0000-00-00|2023-12-31|2024/1/1", { nulls: ["0000-00-00"] }],
    ["|9:30:00|10:05:00|25:10:00|100:00:00"],
    ["-1:30|0:45|9:05|10:00"],
    ["12:05 AM|9 am|11:59 AM|12:00 PM|1:05 PM|22:00"],
    ["09:30|09:30:15|10:00"],
    ["10:00+05:00|09:00Z|08:00-04:00"],
    ["59.5s|1:02.50|9:59.99|1:00:00"],
    ["9:30|45:10|1:02:03", { type: "duration" }],
    ["1:02:03|9:30|45:10", { type: "time" }],
    ["0|250ms|90s|5m|1h30m|2 hours|1 day, 2 hours|3d"],
    ["-1 day, 23:00:00|9:00:00|1 day, 2:03:04|2 days 00:00:01|3.00:00:00"],
    ["PT45S|PT9M|PT1H30M|P1D"],
    ["|1.2.3|1.9|1.10|1.10.1|2.0"],
    ["v1.0.0-alpha|1.0.0-beta.2|1.0.0-beta.11|v1.0.0-rc.1|1.0.0|1.0.1|v1.9.0|1.10.0"],
    ["3.9.0a1|3.9.0rc1|3.9.0|3.9.0.post1|3.10.0"],
    ["1.9|1.10|2.0", { name: "app_version" }],
    ["1.9|1.10|2.0", { type: "natural" }],
    ["1.9.12|1.10.11|2.1.10", { type: "natural" }],
    ["9.1.1.1|10.0.0.2|10.0.0.10|192.168.100.200|::1|2001:db8::2|2001:db8::a|2001:DB8:0:0:0:0:0:10|fe80::1"],
    ["10.0.2.0/24|10.0.10.0/24|10.0.10.1:80|10.0.10.1:443"],
    ["0-4|5-9|10-14|85+"],
    ["a|file2|file10|file10b|v2|w1", { type: "natural" }],
    ["950|1 200|3\u00a0000|12\u202f000|1'000'000"],
    ["-1 200,5|9,5|1 000", { decimal: "," }],
    ["($900)|-$20|$-5|0|$4.50|$ 9|10|USD 20.00|100 USD"],
    ["$950|$1,200.50|$12,000", { thousands: "," }],
    ["-5,50 €|9,- €|€ 950|1.200 €|EUR 12.000,00", { decimal: ",", thousands: "." }],
    ["kr 9|kr 100"],
    ["€4|£5|$10", { type: "number" }],
    ["(900)|100.5-|(20)|−9|50"],
    ["(900)|(20)", { type: "number" }],
    ["-5%|0|0.5%|9 %|12%|100%"],
    ["|300 g|1 lb|0.5kg|5 kg|12 kg|1 t"],
    ["5 mm|2cm|1 m|12 m|1.5 km"],
    ["950|12K|300k|1.2M|2B"],
    ["$900|$5k|$1.2m|$3bn"],
    ["512 B|900 KB|1010 KB|1 MB|2 GiB"],
    ["512B|4.0K|1.2M", { name: "size" }],
    ["1 apple|3 apples|12 apples"],
    ["1st|2nd|10th"],
    ["-5°C|9°C|21°C"],
    ["NA|-inf|-1e300|9|10|Infinity|many"],
    ["9|10|12A|12B|C536379"],
    ["10 Main St|221B Baker Street|5 Oak Ave|9 Elm"],
    ["A1|A10|A2|ORD-10|ORD-9|PEN001|PHP-123"],
    ["10A|12K|1B|3C"],
    ["07-45-77|20-00-00|60-16-13"],
    ["(212) 555-0100|+44 20 7946 0958|555-0100"],
    ["2024-03-01_b.csv|2024-10-01_a.csv"],
    ["April|August|June|May|NA|Zoe|april"],
    ["EU|NA|US"],
    ["NA|EU|US", { type: "text", nulls: ["NA"] }],
    ["10|1981/12/3|1981/2/3|9", { type: "text" }],
  ])("orders %s %j", async (list, options) => {
    const expected = splitValues(list);
    expect(await sortValues(expected.toReversed(), options)).toEqual(expected);
    expect(await sortValues(expected, { ...options, isDescending: true })).toEqual(expected.toReversed());
  });

  test.each([
    ["01/02/2024|03/01/2024", /ambiguous.*--date-order dmy or --date-order mdy/s],
    ["13/02/2024|02/13/2024|01/02/2024", /ambiguous/],
    ["1/2/2024|31.12.2023", /ambiguous/],
    ["3.8|3.9|3.10|3.11", /decimal number or a version.*:number or :natural/s],
    ["janvier 2024|décembre 2023", /expected a date/],
    ["Q4'23|Q1'24", /expected a date/],
    ["9 (5%)|10 (6%)", /expected a number.*:natural/s],
    ["2 years|10+ years|< 1 year", /expected a number/],
    ["1.10.12|1.9.11", /ambiguous.*:natural/s],
    ["13/02/2024", /no month 13.*Check --date-order/s, { dateOrder: "mdy" }],
    ["2023-02-28|2023-02-29|2023-03-01", /no day 29.*--nulls "2023-02-29"/s],
    ["2024-03-01|2024-03-02|45352", /expected a date, found "45352"/],
    ["Mar 1 12:00:00|Feb 9 08:00:00", /year is missing/],
    ["5 Jan|3 Feb", /expected a date/],
    ["3. März 2024|1. Dezember 2023", /expected a date/],
    ["2024-03-01|TBD", /expected a date, found "TBD"/, { type: "date" }],
    ["45:10|1:02:03", /:time.*:duration/],
    ["$1,200|$950", /--decimal , to read it as 1.2, or --thousands , to read it as 1200/],
    ["0|950|1.200.000|12.400", /--decimal , --thousands \. to read it as 1200000/],
    ["$5|€4", /not in USD.*:number/s],
    ["5 kg|3 km", /"3 km" cannot be compared with values in "kg"/],
    ["5 kg|10 kg|3 stone", /"3 stone" cannot be compared/],
    ["50%|0.7", /"0.7" cannot be compared/],
    ["$5|$10|$5 - $10", /expected a number/],
    ["7.5|12.25|about 9.5", /expected a number, found "about 9.5"/],
    ["7|12|٩", /expected a number, found "٩"/],
    ["€950|€1.200", /"€1.200" is ambiguous.*--decimal , --thousands \./s],
    ["2|1 1/2|3/4", /expected a number, found "1 1\/2"/],
    ["100 CR|50 DR", /"50 DR" cannot be compared/],
    ["7|12|<5", /expected a number, found "<5"/],
    ["(212)|(90)", /negative number or a code.*:number or :text/s],
    ["4.5|4.25|7|8|9|10|1.2.3", /"1.2.3" is a version.*:natural/s],
    ["5|12A", /"12A"/, { type: "number" }],
  ])("rejects %s", async (list, message, options) => {
    await expect(sortValues(splitValues(list), options)).rejects.toThrow(message);
  });

  describe("after the sample", () => {
    const numbers = Array.from({ length: 300 }, (_, index) => String(index));

    test.each(["1 200", "$400", "1.2M"])("%s is still ordered by value", async (value) => {
      expect(await sortValues([...numbers, value, "5000000"])).toEqual([...numbers, value, "5000000"]);
    });

    test.each(["1.2.3", "2024/3/1", "9:30", "10.0.0.1", "1,5", "5 kg", "12%"])("%s is rejected", async (value) => {
      await expect(sortValues([...numbers, value])).rejects.toThrow(value);
    });

    test.each(["2023-12-31|2024/2/1|2024/10/1", "300 g|5 kg|12 kg", "9:30|10:05", "A10|A9"])(
      "%s is ordered in a column that starts with placeholders",
      async (list) => {
        const values = splitValues(list);
        const sorted = await sortValues([...Array(1100).fill("pending"), ...values.toReversed()]);
        expect(sorted.filter((value) => value !== "pending")).toEqual(values);
      },
    );
  });

  test.each([
    ["a date in another order", (index) => `13/1/${1700 + index}`, "1/13/2024", /first dates are in the order dmy/],
    ["a time in another zone", (index) => `${1700 + index}-01-01 10:00:00 CST`, "2024-01-01T10:00Z", /a time in CST/],
  ])("rejects %s after the sample", async (_name, createValue, value, message) => {
    const values = Array.from({ length: 300 }, (_, index) => createValue(index));
    await expect(sortValues([...values, value])).rejects.toThrow(message);
  });

  test("keeps equal values in input order", async () => {
    for (const list of ["0|-0|0.0|-0e3", "1100 g|1.1 kg|1100g", "2024-03-01T01:00:00+01:00|1 March 2024|2024-03-01"])
      expect(await sortValues(splitValues(list))).toEqual(splitValues(list));
  });

  test("orders instants in any format and zone as Date does", async () => {
    const spellings = [
      (date) => date.toISOString(),
      (date) => date.toUTCString(),
      (date) => date.toLocaleString("en-US", { timeZone: "UTC" }),
      (date) => date.toTemporalInstant().toString({ timeZone: "+05:30" }),
      (date) => date.toTemporalInstant().toString({ timeZone: "-08:00" }).replace("T", " "),
    ];
    const instant = fc.tuple(fc.integer({ min: -2e9, max: 2e9 }), fc.constantFrom(...spellings));
    const rows = (await fc.sample(instant, { seed: 1, numRuns: 500 })).map(([seconds, spell]) => ({
      seconds,
      text: spell(new Date(seconds * 1000)),
    }));
    const expected = rows.toSorted((a, b) => a.seconds - b.seconds).map(({ text }) => text);
    const texts = rows.map(({ text }) => text);
    expect(await sortValues(texts, { dateOrder: "mdy" })).toEqual(expected);
  });

  test("orders :natural as a numeric collator does", async () => {
    const text = fc.string({ unit: fc.constantFrom(..."xy0119"), minLength: 1, maxLength: 14 });
    const values = await fc.sample(text, { seed: 2, numRuns: 500 });
    const expected = values.toSorted(new Intl.Collator("en", { numeric: true }).compare);
    expect(await sortValues(values, { type: "natural" })).toEqual(expected);
  });
});
