import { expect, test } from "vitest";
import { defineJob } from "../../src/api/define-job.ts";
import { listFieldPaths } from "../../src/formats/projection.ts";
import { inferReadSchema } from "../../src/planner/analysis/projection-pushdown.ts";
import { t } from "../../src/types/t.ts";

/** Functions are created from strings, so that no formatter or compiler changes their source. */
const compileFunction = (source) => source && new Function(`return ${source};`)();

function getReadSchema(map, partition, key = t.text) {
  const value = t.record({ a: t.text, b: t.text, day: t.date });
  const { spec } = defineJob({ key, value, map: compileFunction(map), partition: compileFunction(partition) });
  return inferReadSchema(spec, spec.inputs[0]);
}

test.each([
  ["(row, emit) => emit(row.a, row.b.length)", ["a", "b"]],
  ["(row, emit) => emit(row?.a, r\\u006fw['b c'])", ["a", "b c"]],
  ["(row) => { const { a, b } = row; }", ["a", "b"]],
  ["row => row.a", ["a"]],
  ["async row => row.a", ["a"]],
  ["asyncRow => asyncRow.a", ["a"]],
  ["functional => functional.a", ["a"]],
  ["async function each($, emit) { emit($.a, $.größe); }", ["a", "größe"]],
  ["({ map(row, emit) { emit(row.a, 1); } }).map", ["a"]],
  ["({ a, b: renamed, }, emit) => emit(a, renamed)", ["a", "b"]],
  ["(row, emit, later = () => row.b) => emit(row.a, later())", ["a", "b"]],
  ["(row, emit) => emit(arrow.x, rows.y)", []],
])("%s reads %j", async (source, fields) => {
  expect([...(await getReadSchema(source)).requiredColumns].sort()).toEqual(fields);
});

test.each([
  ["(row, emit) => emit(row.a.b.c, row.a?.['d'])", ["a.b.c", "a.d"]],
  ["({ a }, emit) => emit(a.b.trim(), a.c.length)", ["a.b", "a.c"]],
  ["(row) => { const { b, c } = row.a; }", ["a.b", "a.c"]],
  ["(row, emit) => emit(row.a.b, row.a)", ["a"]],
  ["(row, emit) => emit(row.a.b, row.a[name])", ["a"]],
  ["(row, emit) => emit(row.a.b, row.a.toString())", ["a"]],
  ["(row) => { const { b, ...rest } = row.a; }", ["a"]],
])("%s reads the paths %j", async (source, expected) => {
  const { requiredColumns } = await getReadSchema(source);
  expect(listFieldPaths(requiredColumns).map((path) => path.join("."))).toEqual(expected);
});

test.each([
  "(row, emit) => emit(row.a, row)",
  "(row, emit) => emit(row[name], 1)",
  "(row, emit) => emit({ ...row })",
  "(row, emit) => emit({ row })",
  "(row, emit) => emit(row.valueOf().a)",
  "(row, emit) => emit(row.__lookupGetter__)",
  "(row, emit) => emit(eval('ro' + 'w').a)",
  "function (row, emit) { emit(arguments[0].a); }",
  "({ a, ...rest }, emit) => emit(a, rest)",
  "({ [name]: a }, emit) => emit(a)",
  "({ a: { b } }, emit) => emit(b)",
  "([a, b], emit) => emit(a, b)",
  "(...all) => all[1](all[0].a)",
  "((row) => row.a).bind(null)",
  "(row) => (row?.method)()",
  "(row, emit) => { with (scope) emit(row.a); }",
])("%s may read any field", async (source) => {
  expect((await getReadSchema(source)).requiredColumns).toBeUndefined();
});

const ENTIRE_RECORD = undefined;

test.each([
  ["(word, emit) => emit(word, null)", [ENTIRE_RECORD]],
  ["(word, emit) => word.length > 3 && emit(word, null)", []],
  ["(word, emit) => word !== '' && emit(word, null)", []],
  ["(row, emit) => { if (row.n > 0) emit(row.a, { a: row.b, b: row.b }); }", ["a", "b"]],
  ["({ a, b }, emit) => emit(a, { b, a: b.trim() })", ["a"]],
  ["(row, emit) => emit(row.a, row)", ["a", "b"]],
  ["(row, emit) => emit(row.a, { day: row.b })", ["a"]],
  ["(row, emit) => emit(row.a, { [name]: row.b })", ["a"]],
  ["(row, emit) => emit(...keys, row.a)", []],
  ["(row, emit, ctx) => ctx.state.push(() => emit(row.a, null))", []],
  ["(row, emit) => { { const emit = console.log; emit(row.a, null); } }", []],
  ["(row, emit) => other(row.a, null)", []],
  ["(row, emit) => emit(row.a, row)", ["b"], "(key) => key.length"],
  ["(row, emit) => emit(row.a, row)", ["a"], "(key, { b }) => b.length"],
  ["(row, emit) => emit('', row)", [], "(key, value) => pick(value)"],
  ["(row, emit) => emit([row.a, row.b], null)", ["a"], undefined, t.tuple(t.text, t.json())],
])("%s accepts a slice for %j", async (map, expectedFields, partition, key) => {
  const { acceptsSlice } = await getReadSchema(map, partition, key);
  // A reader asks about the entire record if that is text, and otherwise about its fields.
  const fields = map.startsWith("(word") ? [ENTIRE_RECORD] : ["a", "b", "day"];
  expect(fields.filter((field) => acceptsSlice?.(field))).toEqual(expectedFields);
});
