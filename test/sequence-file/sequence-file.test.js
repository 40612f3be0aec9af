import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sequenceFile, t } from "mapshard";
import { expect, test } from "vitest";
import {
  ALL_TYPES_SOURCE,
  createAllTypesJob,
  createAllTypesRecord,
  createNumberLines,
  readAllRecords,
  readRecordsInSplits,
} from "../support/formats.js";
import { HADOOP, readJson, runCli, runDefinition } from "../support/jobs.js";

const FIXTURES = join(HADOOP, "formats/sequencefile");
const readFixture = (name) => readFileSync(join(FIXTURES, `${name}.seq`));
const { int, text } = t;
const Employee = t.record({
  empId: int,
  name: text,
  position: text,
  otherId: int,
  hireDate: text,
  salary: int,
  bonus: int,
  deptId: int,
});
const formatEmployee = (employee) =>
  `Employee{${Object.entries(employee)
    .map((field) => field.join("="))
    .join(", ")}}`;

/** For each class: its type, and a function that formats a value as the fixture's JSON has it. */
const CLASSES = {
  IntWritable: [int, (value) => value],
  LongWritable: [t.bigint, String],
  Text: [text, (value) => value],
  BytesWritable: [t.bytes, (value) => Buffer.from(value).toString("hex")],
  NullWritable: [t.none, (value) => value],
  Employee: [Employee, formatEmployee],
};
const getClass = (name) => CLASSES[name.split(/[.$]/).at(-1)];
const names = readdirSync(FIXTURES).flatMap((name) => (name.endsWith(".seq") ? name.slice(0, -4) : []));

test.each(names)("Hadoop's %s is read with any split size", async (name) => {
  const { keyClass, valueClass, records } = readJson(FIXTURES, `${name}.json`);
  const [[key, formatKey], [value, formatValue]] = [getClass(keyClass), getClass(valueClass)];
  const expected = records.map(({ key, value }) => [
    key,
    value?.repeat && value.times ? value.repeat.repeat(value.times) : value,
  ]);
  const bytes = readFixture(name);
  for (const splitSize of [bytes.length, 1377, Math.ceil(bytes.length / 400)]) {
    const read = await readRecordsInSplits(sequenceFile(key, value), bytes, splitSize);
    expect(read.map((pair) => [formatKey(pair.key), formatValue(pair.value)])).toEqual(expected);
  }
});

test("the output equals Hadoop's file byte for byte, except for the sync marker", async () => {
  const record = `t.record({ ${Employee.descriptor.fields.map(({ name, type }) => `${name}: ${type.name}`)} })`;
  const format = `sequenceFile(t.int, ${record}, { valueClass: "reference.SeedJobs$Employee" })`;
  const expected = readFixture("int-employee.none");
  const job = `input: ${format}, output: ${format}, reducers: 0, map: ({ key, value }, emit) => emit(key, value)`;
  const actual = readFileSync(join((await runDefinition(job, expected)).output, "part-m-00000"));
  const { headerLength } = readJson(FIXTURES, "int-employee.none.json");
  expected.copy(actual, headerLength - 16, headerLength - 16, headerLength);
  expect(actual).toEqual(expected);
});

test.each([
  [undefined, "{}"],
  ["gzip", '{ strings: "Text" }'],
  ["snappy", "{}"],
  ["deflate", '{ compression: "record" }'],
])("every type round-trips with --compress %s and %s", async (compress, options) => {
  const source = `sequenceFile(t.int, ${ALL_TYPES_SOURCE}, ${options})`;
  const { output } = await runDefinition(createAllTypesJob(source), createNumberLines(1500), { compress });
  const format = new Function("t", "sequenceFile", `return ${source}`)(t, sequenceFile);
  const expected = Array.from({ length: 1500 }, (_, key) => ({ key, value: createAllTypesRecord(key) }));
  expect(await readRecordsInSplits(format, readFileSync(join(output, "part-m-00000")), 30_000)).toEqual(expected);
});

test("splits are correct if a value contains the file's sync marker", async () => {
  const format = "sequenceFile(t.int, t.bytes)";
  const write = (hex) =>
    runDefinition(
      `output: ${format}, reducers: 0, map: (n, emit) => emit(+n, Buffer.from("${hex}", "hex"))`,
      createNumberLines(300),
    );
  const first = readFileSync(join((await write("")).output, "part-m-00000"));
  const sync = first.subarray(-300 * 16 - 16, -300 * 16).toString("hex");
  const file = readFileSync(join((await write(`ffffffff${sync}`.repeat(50))).output, "part-m-00000"));
  const job = `input: ${format}, key: t.int, value: t.int, combine: sum, map: ({ value }, emit) => emit(value.length, 1)`;
  expect((await runDefinition(job, file, { splitSize: 20_000 })).lines).toEqual(["1000\t300"]);
});

test("a declared type that does not match the file is reported", async () => {
  const read = (name, ...types) => readAllRecords(join(FIXTURES, `${name}.seq`), sequenceFile(...types));
  await expect(read("text-int.none", int, int)).rejects.toThrow(
    /keys are .*io\.Text, but the job declares t\.int\nDeclare t\.text/,
  );
  await expect(read("int-employee.none", int, t.record({ id: int }))).rejects.toThrow(
    "at byte 87: the value is longer than",
  );
  await expect(read("long-bytes.none", t.long, t.bytes)).rejects.toThrow("found -9223372036854775808n");
  expect((await read("text-int.none", text, t.long.optional()))[0]).toEqual({ key: "shoes", value: 35 });
});

test("cat prints keys and values", () => {
  expect(runCli(FIXTURES, ["cat", "metadata.none.seq"]).stdout).toBe("shoes\t35\nhat\t11\n");
});
