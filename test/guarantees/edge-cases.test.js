// End-to-end tests of small jobs for which users of other engines report wrong results.
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory, generateLines, runDefinition } from "../support/jobs.js";

const KEYS = "key: t.text, value: t.none, map: (line, emit) => emit(line, null)";
const definePairs = (type) => `input: text(t.text, t.${type}), key: t.text, value: t.${type},
  map: ({ key, value }, emit) => emit(key, value)`;
const getPartTexts = ({ files, text }) => files.map(({ name }) => text[name]);

test.each(["3", "-1", "NaN", "0.5", "undefined"])(
  "the partition %s of 3 is rejected with its line number",
  async (index) => {
    const job = `${KEYS}, reducers: 3, partition: (key) => (key === "d" ? ${index} : "abc".indexOf(key))`;
    await expect(runDefinition(job, "a\nb\nc\nd\n")).rejects.toThrow(
      new RegExp(`line 4: Illegal partition ${index} for the key "d".* 0 to 2`),
    );
  },
);

test("a negative hash loses its sign as in Hadoop", async () => {
  const job = "key: t.int, value: t.none, reducers: 3, map: (line, emit) => emit(+line, null)";
  expect(getPartTexts(await runDefinition(job, "-7\n-2147483648\n"))).toEqual(["-2147483648\n", "-7\n", ""]);
});

test.each([
  [1, ["10\n20\n30\n"], "unused-partitioner"],
  [5, ["10\n", "20\n", "30\n", "", ""], "empty-parts"],
])(
  "a three-way partitioner with %i reducers keeps Hadoop's files, and gets a finding",
  async (reducers, parts, kind) => {
    const result = await runDefinition(`${KEYS}, partition: (key) => key / 10 - 1`, "10\n20\n30\n", { reducers });
    expect([getPartTexts(result), result.findings.map((finding) => finding.kind)]).toEqual([parts, [kind]]);
  },
);

test("a salted key is merged to one total, although a map attempt dies", async () => {
  const marker = JSON.stringify(join(createTempDirectory(), "died"));
  const job = `import { existsSync, writeFileSync } from "node:fs";
    const salted = defineJob({ key: t.tuple(t.text, t.int), value: t.int, combine: sum, reducers: 4,
      map(line, emit, { offset }) {
        if (offset === 2000 && !existsSync(${marker})) { writeFileSync(${marker}, ""); process.exit(1); }
        emit([line, (offset / 4) % 4], 1);
      } });
    export default defineJob({ input: from(salted), key: t.text, value: t.int, combine: sum,
      map({ key, value }, emit, ctx) { ctx.count("died", +existsSync(${marker})); emit(key[0], value); } });`;
  const { lines, counters } = await runDefinition(job, "hot\n".repeat(1000), { splitSize: 1000 });
  expect([lines, counters.died]).toEqual([["hot\t1000"], 4]);
});

test("values can be kept for a second pass, and an early return does not affect the next key", async () => {
  const job = `${definePairs("int")}, reduce(key, values, emit) {
    if (key === "j") for (const value of values) return emit(key, value);
    const all = values.toArray();
    for (const value of all) emit(key, value / all.reduce(sum));
  }`;
  expect((await runDefinition(job, "j\t5\nk\t1\nj\t6\nk\t3\n")).lines).toEqual(["j\t5", "k\t0.25", "k\t0.75"]);
});

test.each([
  ["int", "k\t2000000000\nk\t2000000000\n", "4000000000"],
  ["long", "j\t9007199254740991\nj\t2\n", "9007199254740993"],
])("a sum that overflows t.%s fails the job", async (type, input, total) => {
  await expect(runDefinition(`${definePairs(type)}, combine: sum`, input)).rejects.toThrow(
    `${total} does not fit t.${type}`,
  );
});

test.each([1, 4])("doubles in three files have the exact sum, with %i workers", async (workers) => {
  const input = { a: "k\t0.1\n", b: "k\t0.2\n", c: "k\t0.3\n" };
  expect(
    (await runDefinition(`${definePairs("double")}, combine: sum`, input, { workers, splitSize: 1 })).lines,
  ).toEqual(["k\t0.6"]);
});

test("each field of a key has its direction, and text sorts by its UTF-8 bytes", async () => {
  const job = "key: t.tuple(t.int, t.int.desc()), value: t.none, map: (line, emit) => emit(JSON.parse(line), null)";
  expect((await runDefinition(job, "[5,9]\n[5,10]\n[40,1]\n[-2,3]\n")).lines).toEqual([
    "-2\t3",
    "5\t10",
    "5\t9",
    "40\t1",
  ]);
  expect((await runDefinition(KEYS, "😀\n～\n")).lines).toEqual(["～", "😀"]);
});

test("each file's header and byte order mark are dropped once, however it is split", async () => {
  const job = `input: csv(t.record({ dept: t.int, pay: t.int })), key: t.int, value: t.int, combine: sum,
    map: ({ dept, pay }, emit) => emit(dept, pay)`;
  const file = "\ufeffdept,pay\n10,5\n10,6";
  const { lines, counters } = await runDefinition(job, { a: file, b: file }, { splitSize: 8 });
  expect([lines, counters.MAP_INPUT_RECORDS]).toEqual([["10\t22"], 4]);
});

test("hidden files are skipped with a note, and a glob that matches only hidden files is rejected", async () => {
  const files = { "part-r-00000": "a\n", "_report.json": "{}", ".part-r-00000.crc": "crc" };
  const { lines, notes } = await runDefinition(KEYS, files);
  expect(lines).toEqual(["a"]);
  for (const name of ["_report.json", ".part-r-00000.crc"]) expect(notes.join()).toContain(name);
  const directory = createTempDirectory(files);
  expect((await runDefinition(KEYS, {}, { input: join(directory, "*") })).lines).toEqual(["a"]);
  await expect(runDefinition(KEYS, {}, { input: join(directory, "*.json") })).rejects.toThrow("No file matches");
});

test("rows that cycle through 500 values on four workers make one file for each", async () => {
  const job = `${KEYS}, partition: byColumn("n")`;
  const { files, text } = await runDefinition(
    job,
    generateLines(200_000, (row) => row % 500),
    { workers: 4, splitSize: "64k" },
  );
  expect(files).toHaveLength(500);
  for (const { name } of files) expect(text[name]).toBe(`${dirname(name).slice("n=".length)}\n`.repeat(400));
});
