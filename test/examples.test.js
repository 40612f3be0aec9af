import { execSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { runJob } from "mapshard";
import { expect, test } from "vitest";
import { loadReferenceCase } from "./hadoop/reference.js";
import { createTempDirectory, ROOT, readFiles, readJson, runCli } from "./support/jobs.js";

test.each([
  ["departments/1-map.ts", "departments/employees.csv", "seeds/departments/variants/map-only"],
  ["departments/2-reduce.ts", "departments/employees.csv", "seeds/departments/variants/one-reducer"],
  ["departments/job.ts", "departments/employees.csv", "seeds/departments"],
  ["regions/job.ts", "regions/purchases.txt", "seeds/regions"],
  ["products/job.ts", "products/shops", "seeds/products"],
  ["word-count/job.ts", "word-count/texts", "jobs/word-count"],
])("%s writes Hadoop's bytes", async (job, input, reference) => {
  const output = join(createTempDirectory(), "out");
  await runJob(join(ROOT, "examples", job), { input: join(ROOT, "examples", input), output });
  expect(readFiles(output, "latin1")).toEqual(loadReferenceCase(reference).expected);
});

test("the command of `npm run example` can be run twice", () => {
  const cwd = createTempDirectory();
  cpSync(join(ROOT, "examples/departments"), join(cwd, "examples/departments"), { recursive: true });
  // Without its build, which would rewrite dist/ under the other tests.
  const script = readJson(ROOT, "package.json").scripts.example.replace(/^.*? && /, "");
  const command = script.replaceAll("dist/cli.cjs", JSON.stringify(join(ROOT, "dist/cli.cjs")));
  for (const _ of [1, 2]) execSync(command, { cwd, stdio: "pipe" });
  expect(readFiles(join(cwd, "examples/departments/out"), "latin1")).toEqual(
    loadReferenceCase("seeds/departments").expected,
  );
});

function runExample(name, args) {
  const output = join(createTempDirectory(), "out");
  const { status, stderr } = runCli(join(ROOT, "examples", name), ["run", "job.ts", ...args.split(" "), "-o", output]);
  expect(status, stderr).toBe(0);
  const files = Object.entries(readFiles(output));
  return Object.fromEntries(files.map(([file, text]) => [file, text.replaceAll("\t", " | ").split("\n").slice(0, -1)]));
}

test("sessions", () => {
  expect(runExample("sessions", "access.log")).toMatchObject({
    "part-r-00000": [
      "192.0.2.10 | 2024-03-12T09:00:05.000Z | 265 | 3 | /",
      "192.0.2.10 | 2024-03-12T14:00:00.000Z | 20 | 2 | /login",
      "198.51.100.7 | 2024-03-12T09:01:00.000Z | 1440 | 2 | /blog/tea",
    ],
    "_unparsed/part-m-00000": [expect.stringContaining('"-" 408')],
  });
  expect(runExample("sessions", "access.log -D idleMinutes=10")["part-r-00000"]).toHaveLength(4);
});

test("join", () => {
  expect(runExample("join", "--input customers=customers.csv --input orders=orders.csv")).toMatchObject({
    "part-r-00000": ["1 | Mill Cafe | 2 | 1350", "2 | Rice, Salt & Co | 3 | 4330", "3 | Harbour Stores | 0 | 0"],
    "_orphans/part-r-00000": ["A-4 | 9 | 700"],
  });
});

test("top-words", () => {
  const lines = runExample("top-words", "mill.txt -D top=3")["part-r-00000"];
  expect(lines).toEqual(["1 | the | 7", "2 | and | 2", "3 | grain | 2"]);
});

test("inverted-index", () => {
  expect(runExample("inverted-index", "docs")["part-r-00000"]).toEqual([
    "black | salt.txt:1 tea.txt:1",
    "green | tea.txt:1",
    "hot | tea.txt:1",
    "rice | rice.txt:1",
    "salt | salt.txt:2",
    "tea | tea.txt:3",
    "wants | rice.txt:1 tea.txt:1",
    "water | rice.txt:1 salt.txt:1 tea.txt:1",
  ]);
});

test("stations", () => {
  expect(runExample("stations", "readings.txt")["part-r-00000"]).toEqual([
    "Cairo | 24.0 | 27.5 | 31.5",
    "Oslo | -3.2 | 0.7 | 5.1",
    "São Paulo | 18.0 | 19.7 | 21.4",
  ]);
});
