import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { buildSync, transformSync } from "esbuild";
import { runJob } from "mapshard";
import { describe, expect, test } from "vitest";
import { createJobSource, createTempDirectory, ROOT, readFiles, runDefinition } from "../support/jobs.js";

const JOB = `import { defineJob, sum, t, words } from "mapshard";
  export default defineJob({ input: words(), key: t.text, value: t.int, combine: sum, map: (word: string, emit) => emit(word, 1) });`;
const OPTIONS = '{ input: "data", output: "out" }';
const REPORT = "(result) => console.log(result.counters.MAP_INPUT_RECORDS)";

function createApp(files) {
  const cwd = createTempDirectory({ data: "b a b", ...files });
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(ROOT, join(cwd, "node_modules/mapshard"), "junction");
  return cwd;
}

/** The process must end by itself, so a handle that is left open shows as a timeout. */
const runNode = (cwd, ...args) => spawnSync(process.execPath, args, { cwd, encoding: "utf8", timeout: 20_000 });

describe("runJob from", () => {
  const ESM = `import { runJob } from "mapshard"; runJob(new URL("./job.ts", import.meta.url), ${OPTIONS}).then(${REPORT});`;
  const CJS = `require("mapshard").runJob(require("node:path").join(__dirname, "job.ts"), ${OPTIONS}).then(${REPORT});`;
  const compileJob = (format) => transformSync(JOB, { loader: "ts", format }).code;
  const BY_TSC = `Object.defineProperty(exports, "__esModule", { value: true }); const m = require("mapshard");
    exports.default = (0, m.defineJob)({ input: m.words(), key: m.t.text, value: m.t.int, combine: m.sum, map: (w, emit) => emit(w, 1) });`;

  test.each([
    ["an ES module", "main.mjs", { "main.mjs": ESM, "job.ts": JOB }],
    ["CommonJS", "main.cjs", { "main.cjs": CJS, "job.ts": JOB }],
    ["an app compiled to ES modules", "lib/main.mjs", { "lib/main.mjs": ESM, "lib/job.js": compileJob("esm") }],
    ["an app compiled to CommonJS by esbuild", "lib/main.js", { "lib/main.js": CJS, "lib/job.js": compileJob("cjs") }],
    ["an app compiled to CommonJS by tsc", "lib/main.js", { "lib/main.js": CJS, "lib/job.js": BY_TSC }],
  ])("%s", (_name, main, files) => {
    const cwd = createApp(files);
    expect(runNode(cwd, main)).toMatchObject({ status: 0, stdout: "3\n", stderr: "" });
    expect(readFiles(join(cwd, "out"))["part-r-00000"]).toBe("a\t1\nb\t2\n");
  });

  test("a bundled app that leaves mapshard external", () => {
    const cwd = createApp({ "src/main.ts": ESM, "src/job.ts": JOB, "package.json": '{ "type": "module" }' });
    const flags = { bundle: true, minify: true, format: "esm", external: ["mapshard"] };
    buildSync({ absWorkingDir: cwd, entryPoints: ["src/main.ts", "src/job.ts"], outdir: "lib", ...flags });
    expect(runNode(cwd, "lib/main.js")).toMatchObject({ status: 0, stdout: "3\n" });
  });
});

test("leaves no handle, descriptor or listener behind, whether jobs succeed, fail or are stopped", () => {
  const cwd = createApp({
    "job.ts": JOB,
    "fails.ts": JOB.replace("emit(word, 1)", "emit(word, 0.5)"),
    "loops.ts": JOB.replace("emit(word, 1)", '{ console.log("looping"); for (;;); }'),
    "main.mjs": `import { closeSync, openSync } from "node:fs";
      import { getEventListeners } from "node:events";
      import { runJob } from "mapshard";
      const { signal } = new AbortController();
      const getState = () => {
        const opened = Array.from({ length: 20 }, () => openSync("data"));
        opened.forEach((descriptor) => closeSync(descriptor));
        return [opened.at(-1), process.eventNames().map((name) => process.listenerCount(name)), getEventListeners(signal, "abort").length];
      };
      const runRound = (n) => {
        const stop = new AbortController();
        const run = (job, options) => runJob(job, { input: "data", output: job + n, signal, ...options });
        return Promise.allSettled([run("job.ts"), run("fails.ts"), run("loops.ts", { signal: stop.signal, onLog: () => stop.abort() })]);
      };
      await runRound(1);
      const before = getState();
      const outcomes = (await runRound(2)).map(({ reason }) => reason?.name ?? "done");
      console.log(JSON.stringify({ before, after: getState(), outcomes }));`,
  });
  const { status, stdout, stderr } = runNode(cwd, "main.mjs");
  expect([status, stderr]).toEqual([0, ""]);
  const { before, after, outcomes } = JSON.parse(stdout);
  expect(outcomes).toEqual(["done", "MapshardError", "AbortError"]);
  expect(after).toEqual(before);
});

test("runs several jobs at once, each with its own params and log", async () => {
  const job = `reducers: 0, params: { n: t.int }, map(line, emit, { params }) { console.log(params.n); emit(line, params.n); }`;
  const runs = [1, 2, 3, 4].map(async (n) => {
    const log = [];
    const { lines } = await runDefinition(job, "x", { params: { n }, onLog: (text) => log.push(text) });
    return [lines, log];
  });
  expect(await Promise.all(runs)).toEqual([1, 2, 3, 4].map((n) => [[`x\t${n}`], [`${n}\n`]]));
});

test("reports monotonic progress through each phase", async () => {
  const events = [];
  await runDefinition(JOB.replace(/import.*/, ""), "a b c\n".repeat(100), {
    splitSize: 100,
    onProgress: (p) => events.push(p),
  });
  expect([...new Set(events.map(({ phase }) => phase))]).toEqual(["map", "reduce", "commit"]);
  const mapEvents = events.filter(({ phase }) => phase === "map");
  expect(mapEvents).toEqual(mapEvents.toSorted((a, b) => a.fraction - b.fraction));
  expect(mapEvents.at(-1)).toEqual({
    phase: "map",
    fraction: 1,
    bytes: 600,
    totalBytes: 600,
    records: 300,
    recordsPerSecond: expect.any(Number),
    remainingSeconds: 0,
  });
});

test.each(["start", "map", "reduce", "commit"])(
  "a signal at %s rejects with its reason, and leaves nothing",
  async (at) => {
    const directory = createTempDirectory({ "job.ts": createJobSource(JOB.replace(/import.*/, "")), data: "a" });
    const [tmp, output] = [createTempDirectory(), join(directory, "out")];
    const stop = new AbortController();
    const reason = new Error("enough");
    const onProgress = ({ phase }) => phase === at && stop.abort(reason);
    const running = runJob(join(directory, "job.ts"), {
      input: join(directory, "data"),
      output,
      tmp,
      signal: stop.signal,
      onProgress,
    });
    if (at === "start") stop.abort(reason);
    await expect(running).rejects.toBe(reason);
    expect([existsSync(output), readdirSync(directory).sort(), readdirSync(tmp)]).toEqual([
      false,
      ["data", "job.ts"],
      [],
    ]);
  },
);

test("an error from onProgress fails the job with that error", async () => {
  const error = new Error("mine");
  const onProgress = ({ fraction }) => {
    if (fraction > 0) throw error;
  };
  await expect(runDefinition("reducers: 0, map() {}", "a", { onProgress })).rejects.toBe(error);
});

test.each([
  [{ overwrite: "false" }, "overwrite must be true or false"],
  [{ signal: new AbortController() }, "signal must be an AbortSignal"],
  [{ input: null }, "The job needs an input"],
])("the options %o are rejected", async (options, message) => {
  await expect(runDefinition("reducers: 0, map() {}", "a", options)).rejects.toThrow(message);
});

test("an editor's lock file in an input directory, which is a hidden dangling link, is skipped", async () => {
  const directory = createTempDirectory({ "job.ts": JOB, "in/data": "a b" });
  symlinkSync("user@host.1234", join(directory, "in/.#data"));
  const { notes } = await runJob(join(directory, "job.ts"), {
    input: join(directory, "in"),
    output: join(directory, "out"),
  });
  expect(notes).toContainEqual(expect.stringContaining(".#data"));
});
