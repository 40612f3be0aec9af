import { readdirSync } from "node:fs";
import { join } from "node:path";
import * as fc from "fast-check";
import { byColumn, byRange, csv, defineJob, defineJoin, from, runJob, sum, t, testJob, text, words } from "mapshard";
import { describe, expect, test } from "vitest";
import { createJobSource, createTempDirectory, readFiles, runCli } from "../support/jobs.js";

const Row = t.record({ id: t.int, note: t.text });
const side = { input: csv(Row), key: (row) => row.id };
const defineTwoWayJoin = (reduce, overrides) =>
  defineJoin({ key: t.int, inputs: { left: side, right: side }, reduce, ...overrides });
const getNotes = (rows) => Array.from(rows, (row) => row.note);

describe("defineJoin", () => {
  test("gives each key the records of each side, as filtering the inputs would", async () => {
    const rows = fc.array(fc.record({ id: fc.integer({ min: -3, max: 3 }), note: fc.string({ unit: "grapheme" }) }));
    const job = defineJoin({
      key: t.int,
      inputs: { a: side, b: side, c: side },
      reduce: (id, { a, b, c }, emit) =>
        emit(id, { c: getNotes(c), a: getNotes(a), b: getNotes(b.toArray()), n: b.length }),
      output: text(t.int, t.json()),
    });
    await fc.assert(
      fc.property(fc.record({ a: rows, b: rows, c: rows }), async (inputs) => {
        const ids = [...new Set(Object.values(inputs).flatMap((all) => all.map(({ id }) => id)))].sort((x, y) => x - y);
        const expected = ids.map((id) => {
          const [a, b, c] = ["a", "b", "c"].map((name) => getNotes(inputs[name].filter((row) => row.id === id)));
          return [id, { a, b, c, n: b.length }];
        });
        expect((await testJob(job, inputs)).parts[0]).toEqual(expected);
      }),
      { seed: 5, numRuns: 60 },
    );
  });

  const INPUTS = { left: { text: "id,note\n1,a\n1,b\n2,c\n" }, right: { text: "note,id\nx,1\ny,3\n" } };

  test("allows nested loops over a side, and decodes new records for each", async () => {
    const job = defineTwoWayJoin((id, { left }, emit) => {
      for (const outer of left) {
        for (const inner of left) {
          emit(id, outer.note + inner.note);
          inner.note = "changed";
        }
      }
    });
    expect((await testJob(job, INPUTS)).files["part-r-00000"]).toBe("1\taa\n1\tab\n1\tba\n1\tbb\n2\tcc\n");
  });

  test("keeps sides readable while an async reduce waits, and no longer", async () => {
    const asyncJob = defineTwoWayJoin(async (id, { right }, emit) => {
      await new Promise(setImmediate);
      emit(id, getNotes(right).join());
    });
    expect((await testJob(asyncJob, INPUTS)).parts[0].map(([, joined]) => joined)).toEqual(["x", "", "y"]);
    const retainingJob = defineTwoWayJoin({
      each(_id, { left }, _emit, ctx) {
        ctx.state = left;
      },
      cleanup: (emit, ctx) => emit(0, ctx.state.toArray()),
    });
    await expect(testJob(retainingJob, INPUTS)).rejects.toThrow("read after reduce had finished with its key");
  });

  test("takes params, side outputs and a partitioner", async () => {
    const job = defineJoin({
      key: t.int,
      params: { shift: t.int },
      outputs: { alone: text() },
      inputs: { left: side, right: { input: csv(Row), key: (row, ctx) => row.id + ctx.params.shift } },
      partition: byRange(),
      reducers: 2,
      reduce: (id, { left, right }, emit, ctx) => (left.length && right.length ? emit : ctx.write.alone)(id, null),
    });
    const { parts, outputs } = await testJob(job, INPUTS, { params: { shift: 1 } });
    expect([parts.flat(), outputs.alone.map(([id]) => id)]).toEqual([[[2, null]], [1, 4]]);
  });

  test("runs the upstream job of an input on that input's files, and can itself be an upstream job", async () => {
    const count = defineJob({ input: words(), key: t.text, value: t.int, map: (w, emit) => emit(w, 1), combine: sum });
    const counts = { input: from(count), key: (pair) => pair.key };
    const change = defineJoin({
      key: t.text,
      inputs: { before: counts, after: counts },
      reduce: (word, { before: [old], after: [now] }, emit) => emit(word, (now?.value ?? 0) - (old?.value ?? 0)),
      output: text(t.text, t.int),
    });
    const job = defineJob({ input: from(change), key: t.int, value: t.text, map: (p, emit) => emit(p.value, p.key) });
    const { files, stages } = await testJob(job, { before: { text: "a a b" }, after: ["b", "c", "c", "c"] });
    expect(files).toEqual({ "part-r-00000": "-2\ta\n0\tb\n3\tc\n" });
    expect(stages.map(({ counters }) => counters.MAP_INPUT_RECORDS)).toEqual([3, 4, 4]);
  });

  test("names the input and line of a record whose key does not fit", async () => {
    const job = defineJoin({ key: t.int, inputs: { left: side, ids: { key: Number } }, reduce() {} });
    await expect(testJob(job, { left: [], ids: { text: "1\nx\n" } })).rejects.toThrow(
      /^ids line 2: The emitted key does not fit/,
    );
    await expect(testJob(job, { left: [] })).rejects.toThrow("an array of records or { text } for ids");
  });

  test.each([
    ["an unread field", t.int, (row) => row.id, [1, 2]],
    ["a field that is read", t.text, ({ note }) => note.toUpperCase(), ["É", "A,B"]],
    [
      "a record that is passed on",
      t.text,
      (row) => JSON.stringify(row),
      ['{"id":1,"note":"é"}', '{"id":2,"note":"a,b"}'],
    ],
  ])("text reaches key and reduce as strings: %s", async (_, key, getKey, [first, second]) => {
    const input = { input: csv(Row), key: getKey };
    const reduce = (id, { left, right }, emit) => emit(id, [...getNotes(left), ...getNotes(right)]);
    const job = defineJoin({ key, inputs: { left: input, right: input }, reduce, partition: byRange(), reducers: 2 });
    const { parts } = await testJob(job, {
      left: { text: 'id,note\n1,é\n2,"a,b"\n' },
      right: { text: "id,note\n1,é\n" },
    });
    expect(new Map(parts.flat())).toEqual(
      new Map([
        [first, ["é", "é"]],
        [second, ["a,b"]],
      ]),
    );
  });

  const ONE_EACH = { left: [{ id: 1, note: "a" }], right: [{ id: 1, note: "b" }] };

  test.each([
    ["a function", (_id, value) => (value?.[0] ? 0 : 1)],
    ["byColumn", byColumn("side", (_id, value) => (value?.[0] ? "left" : "right"))],
  ])("keeps a key's sides together, though %s reads the value", async (_, partition) => {
    const job = defineTwoWayJoin((id, { left, right }, emit) => emit(id, left.length + right.length), {
      partition,
      reducers: 2,
    });
    expect((await testJob(job, ONE_EACH)).parts.flat()).toEqual([[1, 2]]);
  });

  test.each([
    [(id, { left }, emit) => emit(id, left.map(String)), "A side is not an array, and has no map"],
    [(id, { left }, emit) => emit(id, left), "toArray()"],
  ])("reports a side that is used as an array (%#)", async (reduce, message) => {
    await expect(testJob(defineTwoWayJoin(reduce), ONE_EACH)).rejects.toThrow(message);
  });

  test.each([
    [{ inputs: { left: side } }, "two or more inputs"],
    [{ inputs: { left: side, right: { input: csv(Row), key: "id" } } }, "inputs.right.key must be a function"],
    [{ inputs: { left: side, right: { input: "a.csv", key: Number } } }, "inputs.right.input must be a format"],
    [{ reduce: undefined }, "A join needs a reduce"],
    [{ reducers: 0 }, "at least one reducer"],
    [{ combine: sum }, 'no field "combine"'],
  ])("rejects an invalid definition (%#)", (change, message) => {
    expect(() => defineTwoWayJoin(() => {}, change)).toThrow(message);
  });
});

describe("a join on threads", () => {
  const JOB = createJobSource(`
    const side = { input: csv(t.record({ id: t.int, n: t.int, pad: t.text })), key: (row) => row.id };
    export default defineJoin({ key: t.int, inputs: { big: side, small: side }, reducers: 2,
      reduce(id, { big, small }, emit) {
        for (const { n } of small) {
          let next = 0;
          for (const row of big) if (row.n === next && row.pad.length === 200) next++;
          emit(id, [n, next, big.length]);
        }
      } });`);
  const createRows = (id, count) => Array.from({ length: count }, (_, n) => `${id},${n},${"é".repeat(200)}\n`).join("");

  test("reads a side that does not fit in memory again for each record of the other", async () => {
    const header = "id,n,pad\n";
    const files = {
      big: header + createRows(1, 40_000) + createRows(3, 2),
      small: header + createRows(1, 2) + createRows(2, 1) + createRows(3, 1),
    };
    const directory = createTempDirectory({ "job.ts": JOB, ...files });
    const [tmp, output] = [createTempDirectory(), join(directory, "out")];
    const input = { big: join(directory, "big"), small: join(directory, "small") };
    await runJob(join(directory, "job.ts"), { input, output, tmp, memory: "90m" });
    expect(readFiles(output)).toMatchObject({
      "part-r-00000": "2\t0\t0\t0\n",
      "part-r-00001": "1\t0\t40000\t40000\n1\t1\t40000\t40000\n3\t0\t2\t2\n",
    });
    expect(readdirSync(tmp)).toEqual([]);
  });

  test("lists the required inputs if one is missing", () => {
    const directory = createTempDirectory({ "job.ts": JOB, data: "" });
    for (const inputs of [["data"], ["--input", "big=data"], ["--input", "large=data"]]) {
      const { status, stderr } = runCli(directory, ["run", "job.ts", ...inputs, "-o", "out"]);
      expect([status, stderr]).toEqual([2, expect.stringContaining("Give --input big=PATH --input small=PATH.")]);
    }
  });
});
