import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { runJob } from "mapshard";
import { expect, test } from "vitest";
import { createJobSource, createTempDirectory, readFiles } from "../support/jobs.js";
import { listCases, loadReferenceCase } from "./reference.js";

const WORD_COUNT = {
  key: "t.text",
  value: "t.int",
  map: "(line, emit) => { for (const word of line.split(/[ \\t]+/)) if (word) emit(word, 1); }",
  reduce: "(word, counts, emit) => emit(word, counts.toArray().reduce(sum))",
};
const BY_REMAINDER = { value: "t.text", map: '(line, emit) => emit("k" + (line % 3), line)', reduce: "undefined" };
const SECOND_REDUCER_THROWS = {
  job: {
    reduce: '(word, _, emit, ctx) => { if (ctx.partition === 1) throw new Error("reduce failed"); emit(word, 1); }',
  },
  fails: /reduce failed/,
};

/** By case: how `job` differs from word count, and the expected error (`fails`) or `parts`. Default: Hadoop's output. */
const SAME_AS_HADOOP = {
  "commit-layout": {},
  "commit-layout-v1": {},
  "counter-names": { job: { combine: "sum" } },
  "empty-file": {},
  "empty-file-map-only": {},
  "empty-directory": {},
  "empty-directory-map-only": {},
  "idle-reducer-lifecycle": {
    // `setup` has no `emit` in mapshard, so its line is emitted by the next callback.
    job: {
      reduce: `{
        setup: () => ["setup"],
        each(word, counts, emit, { state }) {
          for (const line of state.splice(0)) emit(line, null);
          emit(word, counts.toArray().reduce(sum));
        },
        cleanup: (emit, { state }) => [...state, "cleanup"].forEach((line) => emit(line, null)),
      }`,
    },
  },
  "input-missing": { options: (directory) => ({ input: join(directory, "absent") }), fails: /absent does not exist/ },
  "negative-partition": { job: { partition: "() => -1" }, fails: /Illegal partition -1 for the key "a"/ },
  "output-exists": { options: (directory) => ({ output: join(directory, "empty") }), fails: /empty already exists/ },
  "output-not-set": { options: () => ({ output: undefined }), fails: /needs an output/ },
  "reducer-throws": SECOND_REDUCER_THROWS,
  "reducer-throws-v1": SECOND_REDUCER_THROWS,
  "value-order-12": { job: BY_REMAINDER },
  "value-order-30": { job: BY_REMAINDER },
  "wrong-key-type": { job: { key: "t.int" }, fails: /emitted key does not fit its type: expected an int/ },
  "wrong-value-type": { job: { value: "t.text" }, fails: /emitted value does not fit its type: expected text/ },
};

/** docs/from-hadoop.md lists these. */
const INTENTIONAL_DIFFERENCES = {
  "all-defaults": {
    job: { key: "t.long", value: "t.text", map: "(line, emit, ctx) => emit(ctx.offset, line)", reduce: "undefined" },
    fails: /line 2: byte 4 is not valid UTF-8/,
  },
  "invalid-utf8-decoded": { fails: /line 1: byte 1 is not valid UTF-8/ },
  // mapshard's `combine` does not receive the key, so it cannot change it.
  "combiner-changes-key": { job: { combine: "sum" }, parts: ["a\t1\nb\t1\nc\t1\n"] },
  "input-subdirectory": { parts: ["a\t1\nc\t2\ne\t1\n", "b\t2\nd\t1\n"] },
  "map-file-numbering": {
    job: { combine: "sum" },
    parts: ["a\t1\n".repeat(2), "b\t1\n".repeat(4), "c\t1\n".repeat(3)],
  },
  "value-reuse": {
    job: { ...BY_REMAINDER, reduce: "(key, values, emit) => emit([...values].length, [...values].length)" },
    fails: /values can be read only once/,
  },
  "wrong-type-map-only": { job: { key: "t.int", value: "t.text" }, fails: /emitted key does not fit its type/ },
};

test.each(listCases("behaviours"))("%s", async (name) => {
  const reference = loadReferenceCase(name);
  const { job, options, fails, parts } = { ...SAME_AS_HADOOP, ...INTENTIONAL_DIFFERENCES }[name.split("/")[1]];
  const fields = Object.entries({ ...WORD_COUNT, ...job, reducers: reference.job.reducers });
  const directory = createTempDirectory({
    "job.ts": createJobSource(`export default defineJob({ ${fields.map((field) => field.join(": "))} });`),
    ...Object.fromEntries(Object.entries(reference.inputs).map(([file, bytes]) => [`in/${file}`, bytes])),
  });
  for (const subdirectory of ["in", "empty"]) mkdirSync(join(directory, subdirectory), { recursive: true });
  const output = join(directory, "out");
  const jobPromise = runJob(join(directory, "job.ts"), {
    input: join(directory, "in"),
    output,
    ...options?.(directory),
  });

  if (fails) {
    await expect(jobPromise).rejects.toThrow(fails);
    expect(existsSync(output)).toBe(false);
    expect(readdirSync(directory).sort()).toEqual(["empty", "in", "job.ts"]);
    return;
  }
  await jobPromise;
  const files = readFiles(output, "latin1");
  if (parts) expect(Object.values(files)).toEqual(["", ...parts]);
  else expect(files).toEqual(reference.expected);
});
