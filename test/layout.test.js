// Checks the layers of src/ against the table in docs/architecture.md.
import { globSync, readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "./support/jobs.js";

const SOURCE_DIRECTORY = join(ROOT, "src");
const page = readFileSync(join(ROOT, "docs/architecture.md"), "utf8");
const table = page.slice(page.indexOf("## Layers")).split("\n## ")[0];
/** From the top layer down. */
const LAYERS = Array.from(table.matchAll(/^\| `(\w+)\/`/gm), ([, directory]) => directory);

/** For each source file, the files that it imports: statically, for types only, or with `import()`. */
const IMPORTS = new Map(
  globSync("**/*.ts", { cwd: SOURCE_DIRECTORY }).map((nativePath) => {
    const path = nativePath.replaceAll("\\", "/");
    const matches = readFileSync(join(SOURCE_DIRECTORY, path), "utf8").matchAll(/(?:from |import\()"(\.[^"]+\.ts)"/g);
    return [path, Array.from(matches, ([, specifier]) => posix.join(posix.dirname(path), specifier))];
  }),
);

/** Returns the files of the first cycle in `graph`, or undefined. */
function findCycle(graph) {
  const acyclicPaths = new Set();
  const visit = (path, ancestors) => {
    if (ancestors.includes(path)) return [...ancestors.slice(ancestors.indexOf(path)), path];
    if (acyclicPaths.has(path)) return undefined;
    const cycle = (graph.get(path) ?? [])
      .values()
      .map((next) => visit(next, [...ancestors, path]))
      .find(Boolean);
    acyclicPaths.add(path);
    return cycle;
  };
  return graph
    .keys()
    .map((path) => visit(path, []))
    .find(Boolean);
}

test("architecture.md lists the directories of src/", () => {
  const directories = readdirSync(SOURCE_DIRECTORY).filter((name) => !name.endsWith(".ts"));
  expect(LAYERS.toSorted()).toEqual(directories.toSorted());
});

test("no file imports a higher layer", () => {
  // The entry points at the root of src/ get -1, which is above every layer.
  const getLayerIndex = (path) => LAYERS.indexOf(path.split("/")[0]);
  const upwardImports = [...IMPORTS].flatMap(([path, targets]) =>
    targets.filter((target) => getLayerIndex(target) < getLayerIndex(path)).map((target) => `${path} -> ${target}`),
  );
  expect(upwardImports).toEqual([]);
});

test("no import cycle exists, even of types", () => {
  expect(findCycle(IMPORTS)).toBeUndefined();
  const cyclicImports = new Map(IMPORTS).set("util/errors.ts", ["index.ts"]);
  expect(findCycle(cyclicImports)).toContain("util/errors.ts");
});

test.each(["docs/architecture.md", "CONTRIBUTING.md"])("each source path that %s names exists", (name) => {
  const paths = [...IMPORTS.keys()].map((path) => `/src/${path}`);
  const matches = readFileSync(join(ROOT, name), "utf8").matchAll(/`(?!test\/|bench\/)([\w/-]+\.ts)`/g);
  const missingPaths = Array.from(matches, ([, path]) => path).filter(
    (path) => path !== "job.ts" && !paths.some((candidate) => candidate.endsWith(`/${path}`)),
  );
  expect(missingPaths).toEqual([]);
});
