import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory, readFiles, runCli } from "../support/jobs.js";

test("init writes a job and a test that run with the commands that it prints", () => {
  const parent = createTempDirectory();
  const cwd = join(parent, "new directory");
  const { status, stderr } = runCli(parent, ["init", "new directory"]);
  expect(status).toBe(0);
  const [runArgs, testArgs] = stderr.match(/^ {2}.*/gm).map((line) => line.trim().split(" ").slice(1));
  expect(spawnSync("npx", ["--no", "--offline", ...runArgs], { cwd }).status).toBe(0);
  expect(readFiles(join(cwd, "out"))["part-r-00000"]).toBe("east\t1\t9.00\nnorth\t3\t11.30\nsouth\t2\t19.25\n");

  const runTest = () => spawnSync(process.execPath, testArgs, { cwd, encoding: "utf8" });
  expect(runTest().status).toBe(0);
  writeFileSync(join(cwd, "job.ts"), readFileSync(join(cwd, "job.ts"), "utf8").replace("sales: 1,", "sales: 0.5,"));
  expect(runTest()).toMatchObject({ status: 1, stdout: expect.stringContaining("job.ts:12") });
});

test("init --dataset writes a pipeline and a test that run in a CommonJS project", () => {
  const cwd = createTempDirectory({ "package.json": '{ "type": "commonjs" }' });
  const { status, stderr } = runCli(cwd, ["init", "--dataset"]);
  expect(status).toBe(0);
  const [runArgs, testArgs] = stderr.match(/^ {2}.*/gm).map((line) => line.trim().split(" ").slice(1));
  const runNode = (args) => spawnSync(process.execPath, args, { cwd, encoding: "utf8" });
  expect(runNode(runArgs)).toMatchObject({
    stderr: "",
    stdout: expect.stringMatching(/south.*19\.25.*north.*10\.5.*east/s),
  });

  expect(runNode(testArgs).status).toBe(0);
  writeFileSync(join(cwd, "pipeline.mts"), readFileSync(join(cwd, "pipeline.mts"), "utf8").replace(">=", ">"));
  expect(runNode(testArgs).status).toBe(1);
});

test("init writes nothing if one of its files exists", () => {
  const cwd = createTempDirectory({ "sales.csv": "mine" });
  expect(runCli(cwd, ["init"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("sales.csv already exists"),
  });
  expect(readFiles(cwd)).toEqual({ "sales.csv": "mine" });
});

test("init creates no link if mapshard is installed in a parent directory", () => {
  const cwd = createTempDirectory({ "node_modules/mapshard/package.json": "{}" });
  runCli(cwd, ["init", "jobs"]);
  expect(readdirSync(join(cwd, "jobs")).sort()).toEqual(["job.test.mjs", "job.ts", "sales.csv"]);
});
