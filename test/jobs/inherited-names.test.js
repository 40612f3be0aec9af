// Every object inherits `constructor` and the like, which must not be mistaken for a field, param or counter of that name.
import { csv, defineJob, first, jsonl, parquet, readOutput, sequenceFile, t, testJob, text } from "mapshard";
import { describe, expect, test } from "vitest";
import { createProject, runCli, runDefinition } from "../support/jobs.js";

describe.each(["constructor", "toString", "valueOf", "hasOwnProperty"])("a field named %s", (name) => {
  const fields = `t.record({ id: t.int, ${name}: t.text.optional() })`;
  const Row = t.record({ id: t.int, [name]: t.text.optional() });
  const EXPECTED = [
    { id: 1, [name]: null },
    { id: 2, [name]: "Ferrari" },
  ];
  const ROWS = [{ id: 1 }, EXPECTED[1]];
  const LINES = ROWS.map((row) => `${JSON.stringify(row)}\n`).join("");
  const getValues = ({ parts }) => JSON.stringify(parts.flat().map(([, value]) => value));

  test("is null where a JSON line or a testJob record lacks it", async () => {
    const job = defineJob({ input: jsonl(Row), reducers: 0, map: (row, emit) => emit(null, row[name] ?? "none") });
    for (const input of [{ text: LINES }, ROWS])
      expect(getValues(await testJob(job, input))).toBe('["none","Ferrari"]');
  });

  test("is null where an emitted key or value lacks it", async () => {
    const definition = { input: jsonl(), key: Row, value: Row, map: (row, emit) => emit(row, row) };
    for (const combine of [undefined, first, { id: first, [name]: first }])
      expect(getValues(await testJob(defineJob({ ...definition, combine }), ROWS))).toBe(JSON.stringify(EXPECTED));
  });

  test("is null in each output format", async () => {
    for (const format of [csv, jsonl, parquet, text, sequenceFile]) {
      const isPairFormat = format === text || format === sequenceFile;
      const output = format(...(isPairFormat ? [t.none, Row] : [Row]));
      const job = defineJob({ input: jsonl(), reducers: 0, output, map: (row, emit) => emit(null, row) });
      expect(getValues(await testJob(job, ROWS))).toBe(JSON.stringify(EXPECTED));
    }
  });

  test("is reported as undefined if it is required", async () => {
    const job = defineJob({ key: t.none, value: t.record({ [name]: t.text }), map: (_line, emit) => emit(null, {}) });
    await expect(testJob(job, ["a"])).rejects.toThrow(new RegExp(`value\\.${name} does not fit.*found undefined`));
  });

  test("must have its own combiner", () => {
    const definition = { key: t.none, value: Row, map() {}, combine: { id: first } };
    expect(() => defineJob(definition)).toThrow(`combine.${name}`);
  });

  test("partitions byColumn", async () => {
    const { output } = await runDefinition(
      `input: jsonl(), key: t.none, value: ${fields}, partition: byColumn("${name}"), output: jsonl(${fields}),
      map: (row, emit) => emit(null, row)`,
      LINES,
    );
    const rows = await Array.fromAsync(readOutput(`${output}/${name}=Ferrari`, jsonl()));
    expect(rows.map(({ id }) => id)).toEqual([2]);
  });
});

describe.each(["constructor", "toString", "__proto__"])("the name %s", (name) => {
  test("can be a param, a counter and an untyped field", async () => {
    const { lines, counters } = await runDefinition(
      `input: jsonl(), key: t.none, value: t.json(), params: { ["${name}"]: t.text.default("unset") }, output: jsonl(),
      map(row, emit, ctx) { ctx.count("${name}"); emit(null, [row, ctx.params["${name}"]]); }`,
      `{"${name}":1}\n`,
    );
    expect(lines).toEqual([`[{"${name}":1},"unset"]`]);
    expect(Object.entries(counters)).toContainEqual([name, 1]);
  });

  test("can be a column of the commands, in CSV and JSON Lines", () => {
    const directory = createProject("", {
      "a.csv": `id,${name}\n1,b\n2,\n3,a\n`,
      "a.jsonl": `{"id":1,"${name}":"b"}\n{"id":2}\n{"id":3,"${name}":"a"}\n`,
    });
    for (const file of ["in/a.csv", "in/a.jsonl"]) {
      const runCommand = (command) => runCli(directory, [command, file, "--by", name, "-o", "-", "--quiet"]).stdout;
      expect(
        runCommand("sort")
          .match(/\d/g)
          .filter((id) => id !== "2"),
      ).toEqual(["3", "1"]);
      expect(runCommand("count").match(/\b1\b/g)).toHaveLength(3);
      expect(runCommand("count")).toContain(name);
    }
  });
});
