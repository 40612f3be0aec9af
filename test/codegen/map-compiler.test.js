import { describe, expect, test, vi } from "vitest";
import { bind, js } from "../../src/codegen/code.ts";
import { csv, defineJob, lines, sum, t, testJob, words } from "../../src/index.ts";
import { EmitGuard } from "../../src/tasks/emit-guard.ts";
import { createInlineOperator, MapCompiler } from "../../src/tasks/map-compiler.ts";

describe("a loop over a batch of columns, with several operators", () => {
  const ROW_COUNT = 200;
  const SINK_CAPACITY = 7;
  const OPERATORS = [
    { parameter: "{ quantity }", condition: "quantity % 3 !== 0", results: [] },
    { parameter: "row", results: ["{ name: row.name.toUpperCase(), total: row.quantity * 2 }"] },
    { parameter: "row", condition: "row.total > 10", results: ["row.name", "row.total"] },
  ];

  /** Equivalent to OPERATORS. */
  function mapRow({ name, quantity }, emit) {
    if (quantity % 3 !== 0 && quantity * 2 > 10) emit(name.toUpperCase(), quantity * 2);
  }

  function createRows() {
    return Array.from({ length: ROW_COUNT }, (_, quantity) => ({ name: `item${quantity}`, quantity }));
  }

  /** A negative quantity makes the source fall back, and the sink throws for a value above 1000. */
  function createLoop(rows, operators = OPERATORS) {
    const batch = {
      row: 0,
      names: rows.map(({ name }) => name),
      quantities: Int32Array.from(rows, (row) => row.quantity),
    };
    const source = {
      argument: batch,
      canScan: () => true,
      generateCode: ({ argument, fallBack }) => ({
        prologue: js`const { names, quantities } = ${argument}; let row = ${argument}.row;`,
        position: js`row`,
        hasNext: js`row < names.length`,
        savePosition: js`${argument}.row = row;`,
        statements: js`if (quantities[row] < 0) ${fallBack} const index = row++;`,
        record: js`({ name: names[index], quantity: quantities[index] })`,
      }),
    };
    const buffered = [];
    const flushed = [];
    const sink = {
      generateWrite: () => js`if (value > 1000) throw new Error("too large");
        ${bind(buffered, "buffered")}.push([key, value]);`,
      generateIsFull: () => js`${bind(buffered, "buffered")}.length === ${SINK_CAPACITY}`,
      flush: () => flushed.push(buffered.splice(0)),
    };
    const guard = new EmitGuard();
    const pipeline = new MapCompiler(sink, {}, guard).createPipeline(operators.map(createInlineOperator), mapRow);
    const loop = pipeline(source, { next: () => rows[batch.row++] });
    return { loop, batch, guard, flushed, getPairs: () => [...flushed.flat(), ...buffered] };
  }

  function getExpectedPairs(rows) {
    const pairs = [];
    for (const row of rows) mapRow(row, (...pair) => pairs.push(pair));
    return pairs;
  }

  test("writes what the unfused map emits, and flushes the sink whenever it is full", () => {
    const rows = createRows();
    const { loop, flushed, getPairs } = createLoop(rows);
    expect(loop(Infinity)).toBe(ROW_COUNT);
    expect(getPairs()).toEqual(getExpectedPairs(rows));
    expect(new Set(flushed.map(({ length }) => length))).toEqual(new Set([SINK_CAPACITY]));
  });

  test.each([
    ["the source falls back", { name: "item", quantity: -1 }],
    ["an operator throws", { name: null, quantity: 1 }],
  ])("stops before a record for which %s, and resumes after it", (_, row) => {
    const rows = createRows().with(100, row);
    const { loop, batch, getPairs } = createLoop(rows);
    expect([loop(Infinity), batch.row]).toEqual([100, 100]);
    batch.row++;
    expect(loop(Infinity)).toBe(ROW_COUNT - 101);
    expect(getPairs()).toEqual(getExpectedPairs(rows.toSpliced(100, 1)));
  });

  test("fails the task if the sink throws, with the map's frame in the trace", () => {
    const { loop, batch, guard } = createLoop(createRows().with(100, { name: "item", quantity: 1000 }));
    expect(() => loop(Infinity)).toThrow(
      expect.objectContaining({ message: "too large", stack: expect.stringContaining("mapRow") }),
    );
    expect(batch.row).toBe(101);
    expect(() => guard.throwIfFailed()).toThrow("too large");
  });

  test("requires a key and a value from the last operator", () => {
    expect(() => createLoop([], OPERATORS.slice(0, 2))).toThrow("must have 2 outputs");
  });
});

// A loop that fell back for every record would give the right output, only slowly.
test.each([
  ["csv", csv(t.record({ name: t.text, n: t.int })), (row, emit) => emit(row.name, row.n), "name,n\n"],
  ["lines", lines(), (line, emit) => emit(line, 1), ""],
  ["words", words(), (word, emit) => emit(word, 1), ""],
])("the fused loop reads the records of %s without the reader's next()", async (_, format, map, header) => {
  const recordCount = 1000;
  for (const combine of [undefined, sum]) {
    let next;
    const openReader = async (request) => {
      const reader = await format.openReader(request);
      next = vi.spyOn(reader, "next");
      return reader;
    };
    const job = defineJob({ input: { ...format, openReader }, key: t.text, value: t.int, map, combine });
    const { counters } = await testJob(job, { text: header + "north,1\n".repeat(recordCount) });
    expect(counters).toMatchObject({ MAP_INPUT_RECORDS: recordCount, MAP_OUTPUT_RECORDS: recordCount });
    expect(next.mock.calls.length).toBeLessThan(5);
  }
});
