import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory, generateLines, runDefinition } from "../support/jobs.js";

/** A job module with `isFirstAttempt()`, which is true only once in the run. */
function defineWithRetry(definition) {
  const marker = JSON.stringify(join(createTempDirectory(), "marker"));
  return `import { mkdirSync } from "node:fs";
    const isFirstAttempt = () => mkdirSync(${marker}, { recursive: true }) !== undefined;
    const LARGE = "x".repeat(1_000_000);
    export default defineJob({ key: t.text, value: t.int, ${definition} });`;
}

const WRITE_AND_DIE = `if (isFirstAttempt()) { ctx.write.trace(LARGE, null); process.exit(); }`;

test.each([
  ["map", `map(line, emit, ctx) { ${WRITE_AND_DIE} emit(line, 1); }`],
  ["reduce", `map: (line, emit) => emit(line, 1), reduce(key, _, emit, ctx) { ${WRITE_AND_DIE} emit(key, 1); }`],
])("the side output of a %s attempt that died is not committed", async (_, callbacks) => {
  const { text } = await runDefinition(defineWithRetry(`outputs: { trace: text() }, ${callbacks}`), "a\n");
  expect(text).toEqual({ _SUCCESS: "", "part-r-00000": "a\t1\n" });
});

test("the bad records of an attempt that died are not committed", async () => {
  const job = defineWithRetry(`map(line, emit, ctx) {
    if (line === "a" && isFirstAttempt()) try { ctx.skip(LARGE); } finally { process.exit(); }
    emit(line, 1);
  }`);
  expect((await runDefinition(job, "a\n", { maxBadRecords: 1 })).text).toEqual({
    _SUCCESS: "",
    "part-r-00000": "a\t1\n",
  });
});

test("a file that several tasks write keeps no bytes of an attempt that died", async () => {
  const job = defineWithRetry(`independentKeys: true, map: (line, emit) => emit(line, 1),
    reduce(key, _, emit) {
      if (key === "~" && isFirstAttempt()) { for (let i = 0; i < 5; i++) emit(LARGE, 0); process.exit(); }
      emit(key, 1);
    }`);
  const input = `${generateLines(20_000, (index) => String(index).padStart(1000, "0"))}~\n`;
  const { text, tasks } = await runDefinition(job, input);
  expect(tasks.filter(({ label }) => label.includes(", range ")).length).toBeGreaterThan(1);
  expect(text["part-r-00000"] === input.replaceAll("\n", "\t1\n")).toBe(true);
});

test("an attempt that began inside a quoted field leaves nothing", async () => {
  // Each line of the field is a valid row, except for its id.
  const input = `id,note\n1,"${generateLines(20_000, () => "secret,text")}"\n2,last\n`;
  const job = `input: csv(t.record({ id: t.int, note: t.text }), { quote: '"' }), key: t.int, value: t.int,
    outputs: { notes: text() }, map(row, emit) { emit(row.id, 1); }`;
  const { text } = await runDefinition(job, input, { splitSize: "16k", maxBadRecords: 100_000 });
  expect(text).toEqual({ _SUCCESS: "", "part-r-00000": "1\t1\n2\t1\n" });
});
