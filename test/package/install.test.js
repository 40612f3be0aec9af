// Installs what is committed into an empty project outside the checkout, and uses it in each way that a user would.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, globSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { afterAll, beforeAll, expect, test } from "vitest";
import { loadReferenceCase } from "../hadoop/reference.js";
import { createJobSource, createTempDirectory, ROOT, readFiles } from "../support/jobs.js";

const NPM_FLAGS = ["--no-audit", "--no-fund", "--prefer-offline"];
const workspace = mkdtempSync(join(tmpdir(), "mapshard.package."));
const clone = join(workspace, "mapshard");
const env = { ...process.env, PATH: join(workspace, "node_modules/.bin") + delimiter + process.env.PATH };
const exec = (cwd, command, ...args) => execFileSync(command, args, { cwd, env, encoding: "utf8", stdio: "pipe" });
const findTarball = () => globSync(join(clone, "*.tgz"))[0];

beforeAll(() => {
  exec(workspace, "git", "clone", "--quiet", ROOT, clone);
  exec(clone, "npm", "ci", "--ignore-scripts", ...NPM_FLAGS);
  exec(clone, "npm", "pack");
  writeFileSync(join(workspace, "package.json"), "{}");
  exec(workspace, "npm", "install", "pnpm@12", "@yarnpkg/cli-dist@4", ...NPM_FLAGS);
});

afterAll(() => rmSync(workspace, { recursive: true, force: true }));

/** Runs the README's install command for `manager` in a new project that holds an example job. */
function installAsInReadme(manager) {
  const project = createTempDirectory({ "package.json": "{}" });
  cpSync(join(ROOT, "examples/products"), project, { recursive: true });
  const readme = readFileSync(join(clone, "README.md"), "utf8");
  const [command] = new RegExp(`^${manager} .*/path/to/mapshard\\S*`, "m").exec(readme);
  const args = command
    .split(" ")
    .map((argument) =>
      argument.replace("file:///path/to/mapshard", pathToFileURL(clone).href).replace("/path/to/mapshard", clone),
    );
  exec(project, ...args);
  return project;
}

/** `cli` and `node` are the package manager's commands for mapshard and for Node. */
function expectJobRuns(project, cli, node) {
  const generateCall = (output) => `runJob("job.ts", { input: "shops", output: "${output}" });`;
  writeFileSync(join(project, "main.mjs"), `import { runJob } from "mapshard"; await ${generateCall("from-esm")}`);
  writeFileSync(join(project, "main.cjs"), `require("mapshard").${generateCall("from-cjs")}`);
  exec(project, ...cli, "run", "job.ts", "shops", "-o", "from-cli");
  for (const main of ["main.mjs", "main.cjs"]) exec(project, ...node, main);
  for (const output of ["from-cli", "from-esm", "from-cjs"]) {
    expect(readFiles(join(project, output), "latin1")).toEqual(loadReferenceCase("seeds/products").expected);
  }
  exec(project, ...cli, "init", "starter");
  expect(existsSync(join(project, "starter/node_modules"))).toBe(false);
  expect(exec(project, ...node, "--test", "starter/job.test.mjs")).toContain("fail 0");
}

function expectTypesCheck(project) {
  const tsc = [join(ROOT, "node_modules/typescript/bin/tsc"), "--strict", "--noEmit", "--module", "nodenext"];
  expect(exec(project, process.execPath, ...tsc, "job.ts")).toBe("");
}

test("installed by npm from git, the command, the library and the types work", () => {
  const project = installAsInReadme("npm");
  expectJobRuns(project, ["npm", "exec", "--no", "--", "mapshard"], [process.execPath]);
  expectTypesCheck(project);
});

test("installed by pnpm, the command, the library and the types work", () => {
  const project = installAsInReadme("pnpm");
  expectJobRuns(project, ["pnpm", "mapshard"], [process.execPath]);
  expectTypesCheck(project);
});

test("under Yarn's Plug'n'Play, jobs run, import packages, and load formats on demand", () => {
  const project = installAsInReadme("yarn");
  expect([".pnp.cjs", "node_modules"].map((name) => existsSync(join(project, name)))).toEqual([true, false]);
  const cli = ["yarn", "mapshard"];
  expectJobRuns(project, cli, ["yarn", "node"]);

  exec(project, "yarn", "add", "string-width@9");
  const job = `import stringWidth from "string-width";
    export default defineJob({
      reducers: 0, output: parquet(t.record({ width: t.int })), map: (line, emit) => emit(null, { width: stringWidth(line) }),
    });`;
  writeFileSync(join(project, "widths.ts"), createJobSource(job));
  writeFileSync(join(project, "words.txt"), "古池\n");
  exec(project, ...cli, "run", "widths.ts", "words.*", "-o", "widths", "--compress", "snappy");
  expect(exec(project, ...cli, "cat", "widths")).toBe('{"width":4}\n');
});

test("every relative link in the packaged Markdown leads to a packaged file", () => {
  const directory = createTempDirectory();
  exec(directory, "tar", "-xzf", findTarball());
  const pages = globSync(join(directory, "package/**/*.md"));
  expect(pages).toContain(join(directory, "package/docs/cli.md"));
  const deadLinks = pages.flatMap((page) =>
    Array.from(readFileSync(page, "utf8").matchAll(/\]\((?!\w+:)([^)#\s]+)/g), ([, target]) => target)
      .filter((target) => !existsSync(join(dirname(page), target)))
      .map((target) => `${page}: ${target}`),
  );
  expect(deadLinks).toEqual([]);
});
