import { csv, defineJob, jsonl, parquet, readOutput, sequenceFile, t, testJob, text } from "mapshard";
import { describe, expect, test } from "vitest";
import { createProject, generateLines, runCli, runDefinition } from "../support/jobs.js";

const INSTANTS = ["1969-12-31T23:59:59.999999999Z", "2024-05-20T21:34:02.123456Z", "2024-05-20T21:34:02.123456001Z"];
const INPUT = `at\n${[1, 2, 0, 1].map((index) => INSTANTS[index]).join("\n")}\n`;
const READ_INSTANTS = "input: csv(t.record({ at: t.instant }))";

async function readAll(format, content, getValue) {
  const job = defineJob({ input: format, reducers: 0, map: (record, emit) => emit(null, getValue(record)) });
  return (await testJob(job, { text: content })).parts.flat().map(([, value]) => value);
}

describe.each([
  ["CSV", (at) => csv(t.record({ at })), (cell) => `at\n${cell}\n`, ({ at }) => at],
  ["text", (at) => text(t.text, at), (cell) => `a\t${cell}\n`, ({ value }) => value],
  ["a JSON number", (at) => jsonl(t.record({ at })), (cell) => `{"at":${cell}}\n`, ({ at }) => at],
  ["a JSON string", (at) => jsonl(t.record({ at })), (cell) => `{"at":"${cell}"}\n`, ({ at }) => at],
  ["nested JSON", (at) => jsonl(t.record({ all: t.array(at) })), (cell) => `{"all":[${cell}]}\n`, ({ all }) => all[0]],
])("in %s", (_name, createFormat, createContent, getValue) => {
  const readCell = async (type, cell) => (await readAll(createFormat(type), createContent(cell), getValue))[0];

  test.each([
    ["1609459200.125", "seconds"],
    ["1609459200125000", "microseconds"],
    ["1609459200125000000", "nanoseconds"],
  ])("%s needs its epochUnit", async (cell, unit) => {
    await expect(readCell(t.timestamp, cell)).rejects.toThrow(`t.timestamp.epochUnit("${unit}")`);
    expect(await readCell(t.timestamp.epochUnit(unit), cell)).toBe(1609459200125);
    expect(String(await readCell(t.instant.epochUnit(unit), cell))).toBe("2021-01-01T00:00:00.125Z");
  });

  test("milliseconds and a compact date need no epochUnit", async () => {
    expect(await readCell(t.timestamp, "1609459200125")).toBe(1609459200125);
    expect(await readCell(t.timestamp, "20240301")).toBe(Date.UTC(2024, 2, 1));
  });
});

test("csv's dateOrder reads two-digit years, and a type's own order overrides it", async () => {
  const Row = t.record({ day: t.date, at: t.timestamp, exact: t.instant.optional(), us: t.date.dateOrder("mdy") });
  const content = "day,at,exact,us\n1/2/69,1/2/68 1:05 PM,01.02.24 00:00:00.000001,1/2/24\n";
  expect(await readAll(csv(Row, { dateOrder: "dmy" }), content, (row) => JSON.stringify(Object.values(row)))).toEqual([
    JSON.stringify(["1969-02-01", Date.UTC(2068, 1, 1, 13, 5), "2024-02-01T00:00:00.000001Z", "2024-01-02"]),
  ]);
});

describe("a job's output round-trips", () => {
  const FORMATS = { csv, jsonl, parquet, text, sequenceFile };
  const TIMESTAMPS = [-1, 0, 1609459200, 20240301, 202403011200, 1609459200125, 253402300799999];

  test.each(Object.keys(FORMATS))("in %s", async (name) => {
    const isPairFormat = name === "text" || name === "sequenceFile";
    const fields =
      "{ at: t.timestamp, ats: t.array(t.timestamp), exact: t.instant, exacts: t.array(t.instant.optional()) }";
    const Row = t.record({
      at: t.timestamp,
      ats: t.array(t.timestamp),
      exact: t.instant,
      exacts: t.array(t.instant.optional()),
    });
    const rows = TIMESTAMPS.map((at, index) => ({
      at,
      ats: [at],
      exact: INSTANTS[index % 3],
      exacts: [null, INSTANTS[index % 3]],
    }));
    const { output } = await runDefinition(
      `input: jsonl(), key: t.none, value: t.record(${fields}), output: ${name}(${isPairFormat ? "t.none, " : ""}t.record(${fields})),
      map(row, emit) {
        const exact = Temporal.Instant.from(row.exact);
        emit(null, { ...row, exact, exacts: [null, exact] });
      }`,
      generateLines(rows.length, (index) => JSON.stringify(rows[index])),
    );
    const records = await Array.fromAsync(readOutput(output, FORMATS[name](...(isPairFormat ? [t.none, Row] : [Row]))));
    expect(JSON.stringify(records.map((record) => record.value ?? record))).toBe(JSON.stringify(rows));
  });

  test("a SequenceFile counts in the epochUnit", async () => {
    const writeSeconds = (milliseconds) =>
      runDefinition(
        `reducers: 0, output: sequenceFile(t.none, t.timestamp.epochUnit("seconds")),
        map: (line, emit) => emit(null, ${milliseconds})`,
        "a\n",
      );
    const { output } = await writeSeconds(5000);
    const readValues = async (value) =>
      (await Array.fromAsync(readOutput(output, sequenceFile(t.none, value)))).map((pair) => String(pair.value));
    expect(await readValues(t.long)).toEqual(["5"]);
    expect(await readValues(t.instant.epochUnit("seconds"))).toEqual(["1970-01-01T00:00:05Z"]);
    await expect(writeSeconds(5001)).rejects.toThrow("a 64-bit integer of seconds");
  });
});

describe("t.instant", () => {
  const COUNT = `${READ_INSTANTS}, key: t.instant, value: t.int, map: (row, emit) => emit(row.at, 1), combine: sum`;
  const COUNTS = [`${INSTANTS[0]}\t1`, `${INSTANTS[1]}\t2`, `${INSTANTS[2]}\t1`];

  test("is a key", async () => {
    expect((await runDefinition(COUNT, INPUT)).lines).toEqual(COUNTS);
  });

  test.each([
    ["byRange()", 2],
    [`byRange([Temporal.Instant.from("${INSTANTS[2]}")])`, 2],
    [`byList([Temporal.Instant.from("${INSTANTS[0]}"), Temporal.Instant.from("${INSTANTS[1]}")])`, 3],
  ])("is partitioned %s", async (partition, reducers) => {
    const { lines, partitions } = await runDefinition(
      `${COUNT}, reducers: ${reducers}, partition: ${partition}`,
      INPUT,
    );
    expect(lines).toEqual(COUNTS);
    expect(partitions.filter(({ records }) => records > 0)).toHaveLength(reducers);
  });

  test("has a min and a max", async () => {
    const { lines } = await runDefinition(
      `${READ_INSTANTS}, key: t.none, value: t.tuple(t.instant, t.instant.optional()), combine: [min, max],
      map: (row, emit) => emit(null, [row.at, row.at])`,
      INPUT,
    );
    expect(lines).toEqual([`${INSTANTS[0]}\t${INSTANTS[2]}`]);
  });

  test("orders values under sortBy, and passes untyped between stages", async () => {
    const { lines } = await runDefinition(
      `const sorted = defineJob({
        ${READ_INSTANTS}, key: t.none, value: t.record({ at: t.instant }), sortBy: ["-at"],
        map: (row, emit) => emit(null, row),
        reduce(key, rows, emit) { for (const row of rows) emit(row.at, [row]); },
      });
      export default defineJob({
        input: from(sorted), reducers: 0, output: jsonl(), map: ({ key, value }, emit) => emit(null, [key.epochNanoseconds % 10n, value[0].at]),
      });`,
      INPUT,
    );
    expect(lines).toEqual([
      `[1,"${INSTANTS[2]}"]`,
      `[0,"${INSTANTS[1]}"]`,
      `[0,"${INSTANTS[1]}"]`,
      `[-1,"${INSTANTS[0]}"]`,
    ]);
  });

  test("is a param, in map and in reduce", async () => {
    const { lines } = await runDefinition(
      `key: t.instant, value: t.none, params: { since: t.instant, more: t.array(t.tuple(t.instant.optional(), t.int)) },
      map: (line, emit, ctx) => emit(ctx.params.since, null),
      reduce: (key, values, emit, ctx) => emit(key, ctx.params.more[0][0].add({ nanoseconds: 1 }))`,
      "a\n",
      {
        params: {
          since: "2024-05-20 21:34:02.123456 UTC",
          more: [
            [Temporal.Instant.from(INSTANTS[1]), 1],
            [null, 2],
          ],
        },
      },
    );
    expect(lines).toEqual([`${INSTANTS[1]}\t${INSTANTS[2]}`]);
  });

  test("rejects a Date, with a hint to convert it", async () => {
    const job = defineJob({ key: t.instant, value: t.none, map: (_line, emit) => emit(new Date(0), null) });
    await expect(testJob(job, ["a"])).rejects.toThrow("toTemporalInstant()");
  });
});

test("a -D param in seconds is an error that names epochUnit", () => {
  const runWith = (type) =>
    runCli(
      createProject(
        `reducers: 0, params: { since: ${type} }, map: (line, emit, ctx) => emit(null, ctx.params.since)`,
        "a\n",
      ),
      [..."run job.ts in -o - --quiet -D since=1609459200".split(" ")],
    );
  expect(runWith("t.timestamp")).toMatchObject({ status: 2, stderr: expect.stringContaining('epochUnit("seconds")') });
  expect(runWith('t.timestamp.epochUnit("seconds")').stdout).toBe("1609459200000\n");
});
