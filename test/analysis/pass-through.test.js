// Text that `map` only passes to `emit` stays a `TextSlice`. Neither user code nor the output may show the difference.
import { byColumn, byHash, byList, csv, defineJob, jsonl, max, t, testJob, text } from "mapshard";
import { expect, test } from "vitest";

const Row = t.record({ name: t.text, note: t.text.default("none"), extra: t.text.optional() });
const ROWS = [
  { name: "b", note: "é" },
  { name: "a", extra: "x" },
  { name: 'c "d"', note: "z", extra: "" },
  { name: "b", note: "y", extra: "w" },
];
const INPUTS = {
  csv: [csv(Row), 'name,note,extra\nb,é,\na,,x\n"c ""d""",z,""\nb,y,w\n'],
  jsonl: [jsonl(Row), ROWS.map((row) => JSON.stringify(row)).join("\n")],
};

const MAPS = [
  [t.text, t.text, (row, emit) => emit(row.name, row.note)],
  [t.text.desc(), Row, (row, emit) => emit(row.name, row)],
  [Row.optional(), t.text.optional(), (row, emit) => emit(row, row.extra)],
  [
    t.tuple(t.text, t.text),
    t.record({ a: t.text }).optional(),
    ({ name, note }, emit) => emit([name, note], { a: note }),
  ],
];

const JOB_VARIANTS = {
  "no reducers": () => ({ reducers: 0 }),
  "typed text": (key, value) => ({ reducers: 0, output: text(key, value) }),
  "types on the output alone": (key, value) => ({
    key: undefined,
    value: undefined,
    reducers: 0,
    output: text(key, value),
  }),
  "JSON lines": () => ({ reducers: 0, output: jsonl() }),
  CSV: () => ({ reducers: 0, output: csv(Row) }),
  "a built-in combiner": () => ({ combine: max }),
  "a combiner that reads its values": () => ({
    combine: (a, b) => (JSON.stringify(a).length > JSON.stringify(b).length ? a : b),
  }),
  "byHash of the value": () => ({ reducers: 5, partition: byHash((_key, value) => value) }),
  byList: () => ({ partition: byList(["b", ["a", "none"]], (key) => key) }),
  byColumn: () => ({ partition: byColumn("first", (key) => Object.values(key)[0]) }),
  "an illegal partition": () => ({ reducers: 2, partition: () => 2 }),
};

const CASES = Object.keys(INPUTS).flatMap((format) => Object.keys(JOB_VARIANTS).map((name) => [format, name]));

test.each(CASES)("from %s, with %s", async (format, name) => {
  const [input, content] = INPUTS[format];
  const results = [];
  for (const [key, value, map] of MAPS) {
    const getResult = async (each) => {
      const job = defineJob({ input, key, value, map: each, ...JOB_VARIANTS[name](key, value) });
      return testJob(job, { text: content }).then(
        ({ files, parts }) => ({ files, parts }),
        (error) => error.details.reason,
      );
    };
    // A bound function has no source to read, so its records are fully decoded.
    results.push(await getResult(map.bind(null)));
    expect(await getResult(map), String(map)).toEqual(results.at(-1));
  }
  expect(JSON.stringify(results[1])).toMatch(name === "an illegal partition" ? /Illegal partition/ : /"files".*none/);
});

const TYPE_GETTER = { get: Function("return typeof this.name"), enumerable: true };

// From source text, in sloppy mode, as in a CommonJS file.
test.each([
  "emit('', { name: row.name, get type() { return typeof this.name; } })",
  "emit('', { name: row.name, __proto__: Object.defineProperty({}, 'type', getter) })",
  "emit('', { name: row.name, '__proto__': new Proxy({}, { get: (_, key, self) => key === 'type' ? typeof self.name : undefined }) })",
  "emit('', { inner: { name: row.name }, get type() { return typeof this.inner.name; }, name: '' })",
  "emit('', Object.defineProperty({ name: row.name }, 'type', getter))",
  "emit('', new Proxy({ name: row.name }, { get: (target, key) => key === 'type' ? typeof target.name : target[key] }))",
  "row.read = getter.get; row.type = (row?.read)(); emit('', row)",
  "row.__defineGetter__('type', getter.get); emit('', row)",
  "emit('', { name: row.name, type: typeof arguments[0].name })",
  "emit('', { name: row.name, type: eval('typeof row.name') })",
  "const send = arguments[1]; with ({ emit: (key, { name }) => send(key, { name, type: typeof name }) }) emit('', { name: row.name })",
])("user code sees a string in %s", async (body) => {
  const map = Function("getter", `return function (row, emit) { ${body}; }`)(TYPE_GETTER);
  const value = t.record({ name: t.text, inner: t.record({ name: t.text }).optional(), type: t.text });
  for (const [input, text] of Object.values(INPUTS)) {
    const { parts } = await testJob(defineJob({ input, key: t.text, value, map }), { text });
    expect(parts[0].map(([, { type }]) => type)).toEqual(ROWS.map(() => "string"));
  }
});
