import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { HADOOP, readFiles, runDefinition } from "../support/jobs.js";
import { listCases, loadReferenceCase } from "./reference.js";

const PRELUDE = `
  const orders = csv(t.record({ order: t.text, customer: t.text, item: t.text, amount: t.int }), { header: false });
  const readings = csv(t.record({ city: t.text, day: t.text, degrees: t.int }), { header: false });
  const byBytes = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));
  const classifySize = (total) => (total >= 100 ? "large" : "small");
  const items = { input: orders, key: t.text, value: t.int, map: (o, emit) => emit(o.item, o.amount), combine: sum };`;

const renameFiles = (files, rename) =>
  Object.fromEntries(Object.entries(files).map(([name, bytes]) => [rename(name), bytes]));
const removeEmptyPartFiles = (files) =>
  Object.fromEntries(Object.entries(files).filter(([name, bytes]) => bytes !== "" || name === "_SUCCESS"));

/** The mapshard version of each reference job. If the output layout differs, `asHadoop` converts it to Hadoop's. */
const JOBS = {
  // A column has one type, so Hadoop's float mean is emitted as the double with the same text form.
  averages: {
    job: `defineJob({ input: readings, key: t.text, value: t.int, reducers: 2,
      map: (r, emit) => emit(r.city, r.degrees),
      reduce(city, values, emit) {
        const all = values.toArray();
        const mean = all.reduce((a, b) => a + b) / all.length;
        for (const each of [mean, +Math.fround(mean).toPrecision(8), mean / 10000]) emit(city, each);
      },
      output: text(t.text, t.double, { javaNumbers: true }) })`,
  },
  "descending-sort": {
    job: `defineJob({ key: t.bigint.desc(), value: t.text, reducers: 2,
      input: csv(t.record({ order: t.text, customer: t.text, item: t.text, amount: t.bigint }), { header: false }),
      map: (o, emit) => emit(o.amount, o.order),
      reduce: (amount, ids, emit) => emit(amount, ids.toArray().sort(byBytes).join()) })`,
  },
  "gzip-output": { job: "defineJob({ ...items, reducers: 2 })", options: { compress: "gzip" } },
  "inverted-index": {
    job: `defineJob({ key: t.text, value: t.text, reducers: 3,
      map(line, emit, { file, offset }) {
        for (const word of line.match(/[^ \\t]+/g) ?? []) emit(word, require("node:path").basename(file) + "@" + offset);
      },
      reduce: (word, locations, emit) => emit(word, locations.toArray().sort(byBytes).join()) })`,
  },
  // KeyFieldBasedPartitioner's hash starts at 0, where that of Text starts at 1.
  "key-fields": {
    job: `defineJob({ input: readings, reducers: 3,
      key: t.tuple(t.text, t.int.desc()), value: t.record({ city: t.text, day: t.text, degrees: t.int }),
      map: (r, emit) => emit([r.city, r.degrees], r),
      partition: ([city], _r, n) => (Int8Array.from(Buffer.from(city)).reduce((h, b) => (31 * h + b) | 0, 0) & 0x7fffffff) % n,
      reduce(_key, rows, emit) { for (const row of rows) emit(null, row); },
      output: text({ separator: "," }) })`,
  },
  // Every partition has a file, even if it is empty.
  "lazy-output": { job: "defineJob({ ...items, reducers: 9 })", asHadoop: removeEmptyPartFiles },
  // A base path for each record corresponds to `byColumn`'s directory for each value, here in a second stage.
  "multiple-outputs-base-path": {
    job: `defineJob({ input: from(defineJob(items)), key: t.text, value: t.int, map: (p, emit) => emit(p.key, p.value),
      partition: byColumn("path", (item, total) => classifySize(total) + "-" + item) })`,
    asHadoop: (files) => renameFiles(files, (name) => name.replace(/^path=(\w+)-(.*)\/part.*/, "$1/$2")),
    fromHadoop: (files) => renameFiles(files, (name) => name.replace(/-r-\d+$/, "")),
    counters: [],
  },
  // A named output is a directory: `_large/part-r-00001` for `large-r-00001`.
  "multiple-outputs-named": {
    job: `defineJob({ ...items, reducers: 2, outputs: { large: text(), small: text(), unused: text() },
      reduce(item, [total], _emit, ctx) { ctx.write[classifySize(total)](item, total); ctx.count(classifySize(total)); } })`,
    asHadoop: (files) => renameFiles(files, (name) => name.replace(/^_(\w+)\/part/, "$1")),
  },
  "null-keys": {
    job: `defineJob({ ...items, key: t.none, map: (o, emit) => emit(null, o.amount), reducers: 3,
      reduce(_key, [total], emit) {
        const pairs = [[null, total], [null, null], [null, null], ["k", null], [null, "v"], ["", ""], ["k", ""], [null, ""]];
        for (const pair of pairs) emit(...pair);
      } })`,
  },
  "null-values": {
    job: "defineJob({ key: t.text, value: t.none, map: (line, emit) => emit(line, null), combine: first, reducers: 2 })",
  },
  // Output file names always start with `part`.
  "output-separator": {
    job: 'defineJob({ ...items, reducers: 2, output: text({ separator: " → " }) })',
    asHadoop: (files) => renameFiles(files, (name) => name.replace("part", "totals")),
  },
  "reduce-side-join": {
    job: `defineJoin({ key: t.text, reducers: 2,
      inputs: { customers: { input: text(), key: (c) => c.key }, orders: { input: orders, key: (o) => o.customer } },
      reduce(id, { customers: [customer], orders }, emit, ctx) {
        if (!customer) ctx.count("unknown customer");
        const lines = Array.from(orders, (o) => o.order + ":" + o.amount).sort(byBytes);
        for (const line of lines.length > 0 ? lines : ["-"]) emit(id, [customer?.value ?? "?", line]);
      } })`,
    input: (directory) => ({ customers: join(directory, "customers.tsv"), orders: join(directory, "orders.csv") }),
  },
  "secondary-sort": {
    job: `defineJob({ input: readings, key: t.text, value: t.record({ degrees: t.int, day: t.text }), reducers: 3,
      map: (r, emit) => emit(r.city, r), sortBy: ["-degrees"],
      reduce: (city, days, emit) => emit(city, Array.from(days, (d) => d.degrees + "@" + d.day).join(" ")) })`,
  },
  "top-n": {
    job: `defineJob({ key: t.none, value: t.text, params: { n: t.int },
      map: {
        setup: (ctx) => (ctx.count("map setup"), []),
        each: (line, _emit, ctx) => void ctx.state.push(line),
        cleanup: (emit, ctx) => best(ctx).forEach((line) => emit(null, line)),
      },
      reduce: {
        setup: (ctx) => (ctx.count("reduce setup"), []),
        each: (_key, lines, _emit, ctx) => void ctx.state.push(...lines),
        cleanup: (emit, ctx) => best(ctx).forEach((line, index) => emit(index + 1, line)),
      } });
      const amount = (line) => +line.split(",")[3];
      const best = ({ state, params }) => state.sort((a, b) => amount(b) - amount(a) || byBytes(a, b)).slice(0, params.n)`,
    options: { params: { n: 4 } },
  },
  "total-order-sort": {
    job: `defineJob({ input: text(), key: t.text, value: t.text, map: (p, emit) => emit(p.key, p.value),
      partition: byRange(["fig", "pear", "梨"]) })`,
  },
  "word-count": {
    job: "defineJob({ input: words(), key: t.text, value: t.int, map: (w, emit) => emit(w, 1), combine: sum, reducers: 7 })",
  },
};

/** The other counters depend on whether a job has a combiner. */
const COUNTERS = ["MAP_INPUT_RECORDS", "MAP_OUTPUT_RECORDS", "REDUCE_INPUT_GROUPS", "REDUCE_OUTPUT_RECORDS"];

function decompressFiles(files) {
  const decompress = (name, bytes) =>
    name.endsWith(".gz") ? gunzipSync(Buffer.from(bytes, "latin1")).toString() : bytes;
  return Object.fromEntries(Object.entries(files).map(([name, bytes]) => [name, decompress(name, bytes)]));
}

describe("the reference jobs produce Hadoop's output", () => {
  test.each(listCases("jobs"))("%s", async (name) => {
    const identity = (files) => files;
    const {
      job,
      options,
      input = identity,
      asHadoop = identity,
      fromHadoop = identity,
      counters = COUNTERS,
    } = JOBS[name.slice(5)];
    const reference = loadReferenceCase(name);
    const source = `${PRELUDE} export default ${job};`;
    const result = await runDefinition(source, {}, { input: input(join(HADOOP, name, "input")), ...options });
    const { "_stage-1/_job.json": _, ...files } = readFiles(result.output, "latin1");
    expect(asHadoop(decompressFiles(files))).toEqual(fromHadoop(decompressFiles(reference.expected)));

    const userCounters = Object.assign({}, ...Object.values(reference.userCounters ?? {}));
    const builtinCounters = Object.fromEntries(counters.map((counter) => [counter, reference.counters[counter]]));
    // Hadoop's word count reads lines, and mapshard's reads words.
    if (name === "jobs/word-count") builtinCounters.MAP_INPUT_RECORDS = builtinCounters.MAP_OUTPUT_RECORDS;
    expect(result.counters).toMatchObject({ ...builtinCounters, ...userCounters });
  });
});
