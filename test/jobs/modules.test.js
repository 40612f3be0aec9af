// A job can import whatever Node can. Node is the reference: it runs each case too.
import { spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";
import { runJob, testJob } from "mapshard";
import { describe, expect, test } from "vitest";
import { createJobSource, createTempDirectory, ROOT, readFiles, runCli, runDefinition } from "../support/jobs.js";

const runNode = (cwd, ...args) => spawnSync(process.execPath, args, { cwd, encoding: "utf8", timeout: 60_000 });

function createProject(files) {
  const directory = createTempDirectory({ data: "a\nb\n", "package.json": '{ "type": "module" }', ...files });
  mkdirSync(join(directory, "node_modules"), { recursive: true });
  for (const [name, target] of [
    ["mapshard", ROOT],
    ["@node-rs", join(ROOT, "node_modules/@node-rs")],
  ])
    symlinkSync(target, join(directory, "node_modules", name), "junction");
  return directory;
}

/** A module that exports `add(a, b)`. */
const WASM_ADD = Buffer.from("AGFzbQEAAAABBwFgAn9/AX8DAgEABwcBA2FkZAAACgkBBwAgACABags=", "base64");
const THROWS_IF_STRICT = "try { Object.freeze({}).x = 1; return false; } catch { return true; }";

describe("a job sees what Node sees of", () => {
  test.each([
    [
      "import.meta, as an object",
      "const { dirname, filename, url, main } = import.meta; export default [dirname, filename, url, main];",
    ],
    [
      "import.meta.resolve",
      'export default ["./absent.txt", "dual", "node:fs"].map((name) => import.meta.resolve(name));',
      {
        "lib/node_modules/dual/package.json": '{ "exports": { "import": "./a.mjs", "require": "./b.cjs" } }',
        "lib/node_modules/dual/a.mjs": "",
      },
    ],
    [
      "a package with top-level await",
      'export { default } from "slow";',
      {
        "node_modules/slow/package.json": '{ "type": "module" }',
        "node_modules/slow/index.js": "export default await new Promise((resolve) => setTimeout(resolve, 5, 42));",
      },
    ],
    ["a native addon", 'import { crc32 } from "@node-rs/crc32"; export default crc32("hello");'],
    [
      "a WebAssembly module",
      'import { add } from "./add.wasm"; export default add(2, 3);',
      { "lib/add.wasm": WASM_ADD },
    ],
    [
      "strict and sloppy files together",
      `import sloppy from "./sloppy.cjs"; import strict from "./strict.cjs";
       export default [(() => { ${THROWS_IF_STRICT} })(), sloppy(), strict()];`,
      {
        "lib/sloppy.cjs": `with (Math) leaked = 010; module.exports = () => { ${THROWS_IF_STRICT} };`,
        "lib/strict.cjs": `"use strict"; module.exports = () => { ${THROWS_IF_STRICT} };`,
      },
    ],
    [
      "CommonJS cycles, locations and optional dependencies",
      'export { default } from "./a.cjs";',
      {
        "lib/a.cjs": `exports.early = 1; exports.b = require("./b.cjs"); // require("./style.css")
          exports.where = [__dirname, module.filename, require.resolve("./b.cjs"), this === exports];
          exports.later = () => require("not-installed");
          try { exports.later(); } catch (error) { exports.code = error.code; }`,
        "lib/b.cjs": '#!/usr/bin/env node\nmodule.exports = { ...require("./a.cjs"), ...require("./c.json") };',
        "lib/c.json": '{ "c": 3 }',
        "lib/style.css": "",
      },
    ],
    [
      "a computed require that registers with its package",
      'import registry from "./registry.cjs"; export default registry.load("fr");',
      {
        "lib/registry.cjs":
          'exports.names = []; exports.load = (name) => (require("./l/" + name + ".cjs"), exports.names);',
        "lib/l/fr.cjs": 'require("../registry.cjs").names.push("fr");',
      },
    ],
    [
      "computed imports",
      `import load from "./load.cjs"; const name: string = "./other.js";
       const loader = { import(name: string) { return name; } };
       export default [(await import(name)).default, loader.import(name), ...(await load(name))];`,
      {
        "lib/other.js": "export default await 7;",
        "lib/load.cjs": `module.exports = async (name) =>
          [(await import(name)).default, (await import("./other.js")).default, 'import("./other.js")'];`,
      },
    ],
    [
      "an ES module that CommonJS requires, and JSON",
      'import a from "./a.cjs"; import c from "./c.json" with { type: "json" }; export default [a, c];',
      { "lib/a.cjs": 'module.exports = require("./b.js").b;', "lib/b.js": "export const b = 2;", "lib/c.json": "[3]" },
    ],
  ])("%s", (_name, source, files = {}) => {
    const directory = createProject({
      ...files,
      "lib/value.ts": source,
      "print.ts": 'import value from "./lib/value.ts"; console.log(JSON.stringify(value));',
      "job.ts": createJobSource(`import value from "./lib/value.ts";
        export default defineJob({ reducers: 0, map: (_line, emit) => emit(null, JSON.stringify(value)) });`),
    });
    const expected = runNode(directory, "print.ts");
    expect(expected.status).toBe(0);
    // Two splits, and so two instances of the module.
    const actual = runCli(directory, ["run", "job.ts", "data", "-o", "-", "--quiet", "--split-size", "1"]);
    expect(actual).toMatchObject({ status: 0, stdout: expected.stdout.repeat(2) });
  });
});

test("import.meta.url works in a .tsx file", () => {
  const job = "export default defineJob({ reducers: 0, map: (line, emit) => emit(line, import.meta.url.slice(-8)) });";
  const { stdout } = runCli(createProject({ "job.tsx": createJobSource(job) }), [
    "run",
    "job.tsx",
    "data",
    "-o",
    "-",
    "--quiet",
  ]);
  expect(stdout).toBe("a\t/job.tsx\nb\t/job.tsx\n");
});

test("a job file may await at its top level, in every command, and what it prints stays out of the data", async () => {
  const directory = createProject({
    "job.ts":
      createJobSource(`const suffix = await new Promise((resolve) => setTimeout(resolve, 5, "!")); console.log("loaded");
      export default defineJob({ key: t.text, value: t.int, reducers: 2, partition: byRange(),
        map: (line, emit) => emit(line, 1), reduce: (key, _values, emit) => emit(key, suffix) });`),
  });
  expect(runCli(directory, ["run", "job.ts", "data", "-o", "-", "--quiet"]).stdout).toBe("a\t!\nb\t!\n");
  expect(JSON.parse(runCli(directory, ["explain", "job.ts", "data", "--json"]).stdout).ok).toBe(true);
  expect((await testJob(join(directory, "job.ts"), ["a"])).parts.flat()).toEqual([["a", "!"]]);
});

test("a signal ends a top-level await that never settles", async () => {
  const controller = new AbortController();
  const job =
    'process.stdout.write("waiting"); await new Promise(() => {}); export default defineJob({ reducers: 0, map() {} });';
  const options = { signal: controller.signal, onLog: () => controller.abort(new Error("stopped")) };
  await expect(runDefinition(job, "a", options)).rejects.toThrow("stopped");
});

test("each split gets a fresh instance of a CommonJS file", () => {
  const directory = createProject({
    "next.cjs": "let count = 0; module.exports = () => ++count;",
    "job.ts": createJobSource(`import next from "./next.cjs";
      export default defineJob({ reducers: 0, map: (line, emit) => emit(line, next()) });`),
  });
  const flags = ["-o", "-", "--quiet", "--split-size", "1", "--workers", "1"];
  expect(runCli(directory, ["run", "job.ts", "data", ...flags]).stdout).toBe("a\t1\nb\t1\n");
});

test("an exception in a CommonJS file gives its line, through its source map if it has one", () => {
  const compiled = transformSync("type A = 1;\n\nexport function fail(call: () => void) {\n  call();\n}", {
    loader: "ts",
    format: "cjs",
    sourcemap: "inline",
    sourcefile: "fail.ts",
  });
  const directory = createProject({
    "lib/fail.cjs": compiled.code,
    "lib/throw.cjs": '\nexports.raise = () => { throw new Error("bad"); };',
    "job.ts": createJobSource(`import { fail } from "./lib/fail.cjs"; import { raise } from "./lib/throw.cjs";
      export default defineJob({ reducers: 0, map() { fail(raise); } });`),
  });
  const { stderr } = runCli(directory, ["run", "job.ts", "data", "-o", "out"]);
  expect(stderr.match(/[\w/.]+:\d+(?=:\d+)/g)).toEqual(["lib/throw.cjs:2", "lib/fail.ts:4", "job.ts:3"]);
});

test("a native addon is rejected before a job is sent to a cluster", async () => {
  const directory = createProject({
    "job.ts": createJobSource('import "@node-rs/crc32"; export default defineJob({ reducers: 0, map() {} });'),
  });
  const options = { input: join(directory, "data"), output: join(directory, "out"), runner: "hadoop" };
  await expect(runJob(join(directory, "job.ts"), options)).rejects.toThrow(/\.node, and native addons/);
});

describe("a script that runs itself", () => {
  const createScript = (guard) =>
    createJobSource(`const minimum = process.argv[2] ?? "";
      export default defineJob({ reducers: 0, map(line, emit) { if (line >= minimum) emit(line, process.argv.length); } });
      ${guard} await runJob(import.meta.filename, { input: "data", output: "out" });`);

  test("gives its workers the same argv", () => {
    const directory = createProject({ "script.ts": createScript("if (import.meta.main)") });
    expect(runNode(directory, "script.ts", "b")).toMatchObject({ status: 0, stderr: "" });
    expect(readFiles(join(directory, "out"))["part-m-00000"]).toBe("b\t3\n");
  });

  test("without a guard gets an error that names import.meta.main", () => {
    const { status, stderr } = runNode(createProject({ "script.ts": createScript("") }), "script.ts");
    expect([status, stderr]).toEqual([1, expect.stringContaining("if (import.meta.main)")]);
  });
});

test.each(["map", "reduce"].flatMap((phase) => ["setup", "each", "cleanup"].map((step) => [phase, step])))(
  "an unhandled rejection in %s.%s fails the job",
  async (phase, step) => {
    const steps = `{ each() {}, ${step}() { (async () => { throw new Error("lookup failed"); })(); } }`;
    const callbacks = phase === "map" ? `map: ${steps}` : `map: (line, emit) => emit(line, 1), reduce: ${steps}`;
    await expect(runDefinition(`key: t.text, value: t.int, ${callbacks}`, "a\n")).rejects.toThrow("lookup failed");
  },
);
