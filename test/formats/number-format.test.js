import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { testJob } from "../../src/driver/test-job.ts";
import { createBuiltinJob } from "../../src/frontends/builtin/builtin-job.ts";
import { csv, defineJob, sum, t } from "../../src/index.ts";
import { createTempDirectory, runCli } from "../support/jobs.js";

async function computeStatistic(statistic, text, options = {}) {
  const { files } = await testJob(
    await createBuiltinJob({ command: "count", by: [], aggregations: [{ statistic, column: "v" }], csv: options }),
    { text },
  );
  return files["part-r-00000"].trim().split(",").at(-1);
}

function createTypedSum(type) {
  return async (text, options) => {
    const map = ({ v }, emit) => emit(null, v);
    const job = defineJob({
      input: csv(t.record({ v: type }), options),
      key: t.none,
      value: t.decimal(4),
      map,
      combine: sum,
    });
    return (await testJob(job, { text })).parts[0][0][1];
  };
}

const SUMS = {
  "t.double": createTypedSum(t.double),
  "t.decimal": createTypedSum(t.decimal(4)),
  "an optional t.double": createTypedSum(t.double.optional()),
  "count --sum": async (text, options) => Number(await computeStatistic("sum", text, options)),
};

const AMBIGUOUS_FILES = [
  "k;v\na;-1.200\nb;-45\n",
  'k;v\n"a";"12.345"\n',
  "k;v\na; 1.200 \n",
  "k;v;hour\na;1.200;12.30\n",
  "k\tv\na\t950\nb\t12.400\n",
  "day|v\n01.03.2024|1.200\n",
  'k,v,price\na,1.200,"4,50"\n',
  "k,v,population\na,1.200,3.645.000\n",
];

describe.each(Object.entries(SUMS))("%s", (_, sumColumn) => {
  test.each([
    ["k,v\na,1.200\nb,-45\n", -43.8],
    ["k,v\na,2.345\n", 2.345],
    ['k,v,n\na,2.345,"1,200"\n', 2.345],
    ["k\tv\na\t1.200\nb\t2.500\n", 3.7],
    ["k\tv\na\t1.234\nb\t2\n", 3.234],
    ["k;v\na;1.200\nb;4.50\n", 5.7],
    ["k;v\na;1.200\nb;0.125\n", 1.325],
    ["k;v\na;1234.567\n", 1234.567],
    ["k;v\na;1.200\nb;-45\n", -43.8, { decimal: "." }],
    ["k;v\na;1.200\nb;-45\n", 1155, { decimal: ",", thousands: "." }],
    ["k;v\na;1,5E+03\nb;,5\nc;−1\n", 1499.5, { decimal: "," }],
    ["k,v\na,１２．５\n", 12.5],
    ["k,v\na,8.990E+01\nb,-4.510E+001\n", 44.8],
    ["k,v\na,−9\nb,\u00a05\u00a0\nc,+.5\nd,1.\n", -2.5],
  ])("reads %j as %d", async (text, expected, options) => {
    expect(await sumColumn(text, options)).toBe(expected);
  });

  test.each(AMBIGUOUS_FILES)("rejects the ambiguous point in %j", async (text) => {
    await expect(sumColumn(text)).rejects.toThrow(/ambiguous.*decimal.*thousands/s);
  });

  test.each(["0x10", "1_000", "1e", "1.2.3", "1 2", "--1"])("rejects %s", async (cell) => {
    await expect(sumColumn(`k,v\na,${cell}\n`)).rejects.toThrow(`found "${cell}"`);
  });
});

test.each(AMBIGUOUS_FILES)("sort rejects the ambiguous point in %j", async (text) => {
  const job = await createBuiltinJob({
    command: "sort",
    by: [{ name: "v", isDescending: false }],
    reducers: 1,
    csv: {},
  });
  await expect(testJob(job, { text })).rejects.toThrow(/ambiguous.*--decimal , --thousands \./s);
});

test.each([t.float, t.int, t.long, t.bigint])("$name rejects 1.000 in a file with semicolons", async (type) => {
  await expect(createTypedSum(type)("k;v\na;1.000\n")).rejects.toThrow(/ambiguous.*decimal.*thousands/s);
});

test("every split of a file resolves an ambiguous point identically, and each file independently", () => {
  const rows = "a;1.200\n".repeat(2000);
  const cwd = createTempDirectory({ early: `k;v\na;0.5\n${rows}`, late: `k;v\n${rows}a;0.5\n` });
  const sumFiles = (...args) => runCli(cwd, ["count", "--sum", "v", "--split-size", "1k", "-o", "-", ...args]);
  expect(sumFiles("early").stdout).toBe("count,v_sum\n2001,2400.5\n");
  expect(sumFiles("early", "late").stderr).toMatch(/late line 2.*ambiguous/);
});

test("the number format applies to JSON strings, and not to JSON numbers", async () => {
  const text = '{"v":1.200}\n{"v":"1.200"}\n{"v":0.5}\n';
  expect(await computeStatistic("sum", text, { decimal: ",", thousands: "." })).toBe("1201.7");
});

describe("count", () => {
  const toFile = (cells) => `v\n${cells.join("\n")}\n`;

  test.each([
    ["sum", "0.1234567 0.2", "0.3234567"],
    ["sum", "1e-300 2e-300", "3e-300"],
    ["sum", "1e300 1e300", "2e+300"],
    ["sum", "9007199254740991 2", "9007199254740993"],
    ["sum", "-0 -0.0", "0"],
    ["min", "-0 0", "0"],
    ["max", "1709251200000000001 1709251200000000002", "1709251200000000002"],
    ["min", "0.30000000000000004 0.3000000000000000401", "0.30000000000000004"],
    ["mean", "0.1 0.2 0.3", "0.2"],
    ["mean", "1.1 1.1 1.1", "1.1"],
    ["mean", "1e-20 2e-20", "1.5e-20"],
  ])("the %s of %s is %s", async (statistic, cells, expected) => {
    expect(await computeStatistic(statistic, toFile(cells.split(" ")))).toBe(expected);
  });

  test.each([
    ["sum", "1e500"],
    ["max", "1e309"],
    ["min", `0.${"1234567".repeat(8)}`],
  ])("the %s of %s is rejected, not rounded", async (statistic, cell) => {
    await expect(computeStatistic(statistic, toFile([cell]))).rejects.toThrow(/needs more than \d+ digits/);
  });

  test("sums, minimums and maximums agree with bigint arithmetic", async () => {
    const SCALE = 80;
    const toUnits = (text) => {
      const [, integer, fraction = "", exponent = 0] = /^(-?\d+)(?:\.(\d*))?(?:e(.*))?$/.exec(text);
      return BigInt(integer + fraction) * 10n ** BigInt(SCALE + Number(exponent) - fraction.length);
    };
    const cell = fc.stringMatching(/^-?\d{1,14}(\.\d{0,14})?(e-?[12]?\d)?$/, { size: "medium" });
    const property = fc.asyncProperty(fc.array(cell, { minLength: 1 }), async (cells) => {
      const units = cells.map(toUnits).sort((a, b) => Number(a - b));
      const expected = { sum: units.reduce((a, b) => a + b), min: units[0], max: units.at(-1) };
      for (const [statistic, value] of Object.entries(expected))
        expect(toUnits(await computeStatistic(statistic, toFile(cells)))).toBe(value);
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });
});

test.each([
  [t.double, (number) => number],
  [t.float.desc(), (number) => number],
  [t.record({ x: t.double.optional(), y: t.array(t.float) }), (number) => ({ x: number, y: [number] })],
])("-0 and 0 are one key of $name", async (key, toKey) => {
  const map = (number, emit) => emit(toKey(number), 1);
  const reduce = (group, values, emit) => emit(group, values.toArray().length);
  for (const aggregation of [{ combine: sum }, { reduce }]) {
    const { parts } = await testJob(defineJob({ key, value: t.int, map, ...aggregation }), [-0, 0, -0], {
      reducers: 7,
    });
    expect(parts.flat()).toEqual([[toKey(0), 3]]);
  }
});
