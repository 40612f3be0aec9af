import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createProject, generateLines, readJson, runCli, runDefinition } from "../support/jobs.js";

/** One hot key, so that there is a finding which quotes it. */
const EMAILS = generateLines(3000, (index) => `user${index < 2900 ? 0 : index}@example.com`);
const BY_EMAIL = "key: t.text, value: t.int, map: (email, emit) => emit(email, 1)";
const COUNT_ONLY = `${BY_EMAIL}, reduce: (_email, values, emit) => emit("user", values.toArray().length)`;
const readFirstStage = (stage) =>
  `input: from(defineJob({ ${stage} })), key: t.text, value: t.int, combine: sum, map: (_pair, emit) => emit("all", 1)`;

/** The names and contents of everything below `directory`. */
function readEverything(directory) {
  const names = readdirSync(directory, { recursive: true });
  const files = names.map((name) => join(directory, name)).filter((path) => statSync(path).isFile());
  return [...names, ...files.map((path) => readFileSync(path, "utf8"))].join("\n");
}

describe("the output holds no key that the job did not write", () => {
  test.each([
    ["a reduce", `${COUNT_ONLY}, reducers: 4`],
    ["a format that writes only values", `${BY_EMAIL}, output: jsonl(t.int)`],
    ["byList", `${COUNT_ONLY}, partition: byList(["user0@example.com"])`],
    ["byList with one reducer", `${COUNT_ONLY}, partition: byList(["user0@example.com"]), reducers: 1`],
    ["byRange", `${COUNT_ONLY}, partition: byRange(["user2950@example.com"])`],
    ["an earlier stage", readFirstStage(`${BY_EMAIL}, reducers: 4`)],
    ["an earlier stage's byColumn", readFirstStage(`${BY_EMAIL}, partition: byColumn("email", (key) => key)`)],
  ])("%s", async (_name, job) => {
    const { output, text, lines, ...result } = await runDefinition(job, EMAILS);
    expect(JSON.stringify(result)).toContain("user0@example.com");
    expect(readEverything(output)).not.toMatch(/example\.com/);
    expect(runCli(output, ["report", ".", "-o", "-"])).toMatchObject({
      status: 0,
      stdout: expect.stringContaining("--report FILE"),
    });
  });
});

test.each([
  ["the job writes them", BY_EMAIL, {}],
  ["saveKeys is set", COUNT_ONLY, { saveKeys: true }],
])("_job.json has the keys if %s", async (_name, job, options) => {
  const { output } = await runDefinition(job, EMAILS, options);
  expect(readJson(output, "_job.json").partitions[0].heaviestKeys[0]).toEqual({
    key: '"user0@example.com"',
    records: 2900,
  });
});

describe("run --report", () => {
  const RUN = ["run", "job.ts", "in", "-o", "out", "--report"];

  test("renders the keys that the summary shows, outside the output", () => {
    const directory = createProject(`${COUNT_ONLY}, reducers: 4`, EMAILS);
    expect(runCli(directory, [...RUN, "page.html"])).toMatchObject({
      status: 0,
      stderr: expect.stringContaining("user0@"),
    });
    expect(readFileSync(join(directory, "page.html"), "utf8")).toMatch(/The key &[#\w]+;user0@example.com/);
    expect(readEverything(join(directory, "out"))).not.toContain("example.com");
  });

  test.each([
    ["out/page.html", "is inside a job's output directory"],
    ["job.ts", "is not a mapshard report"],
    ["absent/page.html", "absent/page.html"],
    ["-", "must be a file path"],
  ])("rejects %s before the job runs", (path, message) => {
    const directory = createProject(COUNT_ONLY, EMAILS);
    expect(runCli(directory, [...RUN, path]).stderr).toContain(message);
    expect(existsSync(join(directory, "out"))).toBe(false);
  });
});
