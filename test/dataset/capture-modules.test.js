// Closure capture in scripts of each module system, in compiled apps, and with packages.
import { join } from "node:path";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { CHECK_SOURCE, createApp, runNode } from "./capture-support.js";

/** Asserts that each `check` of a script gave `expected` three times. */
function expectChecks({ results }, ...expected) {
  expect(results).toEqual(expected.map((value) => [value, value, value]));
}

const TYPESCRIPT_APP = {
  "package.json": '{ "type": "module" }',
  "rates.ts": `export let rate: number = 1;
export const setRate = (value: number): void => { rate = value; };
export const handle = process.getBuiltinModule("node:net").createServer();
export class Price {
  readonly amount: number;
  constructor(amount: number) { this.amount = amount; }
  getTotal<Unused>(): number {
    if (this.amount < 0) throw new Error("negative");
    return this.amount * rate;
  }
}`,
  "main.ts": `import { basename } from "node:path";
import { Dataset } from "mapshard";
import * as rates from "./rates.ts";
${CHECK_SOURCE}
async function main() {
  console.error("top level");
  rates.setRate(5);
  const price = new rates.Price(3);
  await check((x: number) => [new rates.Price(x).getTotal(), price.getTotal(), rates.rate, basename("/a/b")]);
  const error = await Dataset.from([-1]).map((x) => new rates.Price(x).getTotal()).toArray().catch((error) => error);
  console.log(JSON.stringify(error.details.trace));
}
main();`,
};

test.each([
  ["stripped TypeScript", undefined],
  ["a CommonJS bundle with name helpers", { format: "cjs", bundle: true, keepNames: true, target: "es2020" }],
  ["a minified ES module bundle", { format: "esm", bundle: true, minify: true }],
])("%s", async (_name, options) => {
  const directory = createApp(TYPESCRIPT_APP);
  const entry = options ? `out/main.${options.format === "cjs" ? "cjs" : "mjs"}` : "main.ts";
  const paths = { entryPoints: [join(directory, "main.ts")], outfile: join(directory, entry) };
  if (options) await build({ ...options, ...paths, platform: "node", packages: "external", sourcemap: true });
  const { results, stderr } = await runNode(directory, entry);
  expect(results[0]).toEqual(Array(3).fill([10, 15, 5, "b"]));
  expect(results[1]).toMatch(/^ {4}at .*\(rates\.ts:8:32\)\n {4}at main\.ts:14:\d+$/);
  expect(stderr).toBe("top level\n");
});

test("CommonJS, in sloppy mode, with require and import() in callbacks", async () => {
  const directory = createApp({
    "settings.js": "exports.factor = 1; exports.scale = function (x) { return x * exports.factor; };",
    "lazy.js": "module.exports = 7;",
    "main.js": `const { Dataset } = require("mapshard");
const settings = require("./settings.js");
${CHECK_SOURCE}
settings.factor = 4;
function readAlias(x) { arguments[0] = 010; return x; }
function callHoisted() { { function inner() { return "hoisted"; } } return inner(); }
(async () => {
  await check((x) => [settings.scale(x), readAlias(x), callHoisted(), require("node:path").basename(__filename)]);
  const dataset = Dataset.from([1]).mapAsync(async () => [require("./lazy.js"), (await import("node:os")).EOL]);
  console.log(JSON.stringify(await dataset.toArray({ workers: 2 })));
})();`,
  });
  const { results, stderr } = await runNode(directory, "main.js");
  expect(results).toEqual([Array(3).fill([8, 8, "hoisted", "main.js"]), [[7, "\n"]]]);
  expect(stderr).toBe("");
});

const PACKAGES = {
  "node_modules/units/package.json": '{ "type": "module", "exports": "./index.js" }',
  "node_modules/units/index.js": `const startTime = performance.now() + Math.random();
let suffix = "m";
let callCount = 0;
const count = () => ++callCount;
export const UNKNOWN = {};
export const configure = (value) => { suffix = value; };
export const format = (x) => (count() && callCount > 0 ? x + suffix : "uncounted");
export const find = () => (startTime > 0 ? UNKNOWN : undefined);
export class Length {
  constructor(value) { this.value = value; }
  add(other) { return other instanceof Length ? new Length(this.value + other.value) : "foreign"; }
}`,
  "node_modules/native/index.js": `const { createHash } = require("node:crypto");
const state = { seed: createHash("md5"), name: "initial" };
exports.state = state;
exports.getName = () => Object.values(state)[1];`,
  "node_modules/ids/index.js": `let pool;
exports.createId = () => (pool ??= Array.from({ length: 100 }, () => Math.random())).pop();`,
};

test("a package is imported again, or copied if the script has changed its state or holds its instances", async () => {
  const directory = createApp({
    ...PACKAGES,
    "main.mjs": `import { Dataset } from "mapshard";
import { getName } from "native";
import { configure, find, format, Length, UNKNOWN } from "units";
${CHECK_SOURCE}
await check(() => [UNKNOWN === find(), getName()]);
configure("ft");
await check((x) => format(x));
const length = new Length(1);
await check((x) => length.add(new Length(x)).value);`,
  });
  const run = await runNode(directory, "main.mjs");
  expectChecks(run, [true, "initial"], "2ft", 3);
  expect(run.stderr).toBe("");
});

test("state that workers cannot have makes the run use the calling thread", async () => {
  const directory = createApp({
    ...PACKAGES,
    "state.js": "exports.value = 1;",
    "main.js": `const { Dataset } = require("mapshard");
const { createId } = require("ids");
const { getName, state } = require("native");
${CHECK_SOURCE}
state.name = "changed";
require("./state.js").value = 2;
Array.prototype.getLast = function () { return this.at(-1); };
(async () => {
  await check(() => getName());
  await check(() => typeof createId());
  await check(() => require("./state.js").value);
  await check((x) => [x].getLast());
})();`,
  });
  const run = await runNode(directory, "main.js");
  expectChecks(run, "changed", "number", 2, 2);
  for (const cause of ["the package native", "random values", "loads ./state.js", '"Array.prototype.getLast"'])
    expect(run.stderr).toContain(cause);
});
