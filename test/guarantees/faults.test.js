// A subset of test/stress/faults.test.js, and the faults that are not injected at one call.
import { existsSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sweepFault } from "../support/fault-sweep.js";
import { createJobSource, createTempDirectory, MIN_MEMORY, runCli } from "../support/jobs.js";
import { runDefinitionInProcess } from "./support.js";

const COPY = "key: t.text, value: t.int, map: (line, emit) => emit(line, 1)";

test("a full disk at any call of an overwrite leaves the old output", async () => {
  expect((await sweepFault("an overwrite", "a full disk")).failureCount).toBeGreaterThan(10);
});

test("after a persistent I/O error at any call of an overwrite, the next run recovers", async () => {
  expect((await sweepFault("an overwrite", "a persistent I/O error")).failureCount).toBeGreaterThan(10);
});

test("an I/O error while the sample is read fails the job, and never moves a key to another partition", async () => {
  expect((await sweepFault("a sampled job", "an I/O error")).failureCount).toBeGreaterThan(10);
});

test.each(["a spilling job", "a sampled job", "a chain from gzip to byColumn"])(
  "a flipped bit in a scratch file of %s fails it",
  async (scenario) => {
    const { callCount, failureCount } = await sweepFault(scenario, "a flipped bit in a spill file");
    expect(callCount).toBeGreaterThan(0);
    expect(failureCount).toBe(callCount);
  },
);

test("only their owner can access spill files", async () => {
  const tmp = createTempDirectory();
  const modes = new Set();
  const onProgress = ({ phase, bytes }) => {
    if (phase !== "reduce" || bytes > 0) return;
    for (const name of readdirSync(tmp, { recursive: true })) modes.add(statSync(join(tmp, name)).mode & 0o777);
  };
  await runDefinitionInProcess(COPY, "a\n", { tmp, memory: MIN_MEMORY, onProgress });
  expect(modes).toEqual(new Set([0o700, 0o600]));
  expect(readdirSync(tmp)).toEqual([]);
});

test("spill files are deleted as the reduce tasks finish", async () => {
  const tmp = createTempDirectory();
  const sizes = [];
  const onLog = () => {
    const stats = readdirSync(tmp, { recursive: true }).map((name) => statSync(join(tmp, name)));
    sizes.push(stats.reduce((total, { size }) => total + size, 0));
  };
  const job = `key: t.int, value: t.text, reducers: 16, map: (line, emit) => emit(+line, line.padEnd(1000)),
    reduce: { setup: () => console.log("starting"), each() {} }`;
  await runDefinitionInProcess(job, [...Array(30_000).keys()].join("\n"), { tmp, memory: MIN_MEMORY, onLog });
  expect(sizes[0]).toBeGreaterThan(30e6);
  expect(sizes.at(-1)).toBeLessThan(sizes[0] * 0.6);
});

test("a job whose staged files are removed before the commit does not commit the rest", async () => {
  const directory = createTempDirectory();
  const output = join(directory, "out");
  const onProgress = ({ phase }) => {
    if (phase === "commit") rmSync(join(directory, readdirSync(directory)[0]), { recursive: true });
  };
  await expect(runDefinitionInProcess(COPY, "a\n", { output, onProgress })).rejects.toThrow(
    /was removed while the job was writing/,
  );
  expect(existsSync(output)).toBe(false);
});

test.each([
  [
    "exhausts the heap",
    "",
    "const objects = []; for (;;) objects.push({ n: objects.length });",
    /out of JavaScript heap/,
  ],
  ["exits as its module loads", "process.exit(0);", "", /process\.exit/],
  ["exits in reduce", "", "process.exit(0);", /process\.exit/],
  ["exits in a timer of its module", "setTimeout(() => process.exit(0));", "for (;;);", /process\.exit/],
])("a job that %s fails", (_, topLevel, body, message) => {
  const source = createJobSource(`${topLevel} export default defineJob({ ${COPY}, reduce() { ${body} } });`);
  const cwd = createTempDirectory({ "job.ts": source, in: "a\n" });
  const env = { ...process.env, NODE_OPTIONS: "--max-old-space-size=48" };
  const { status, stderr } = runCli(cwd, "run job.ts in -o out --tmp .".split(" "), { env });
  expect(stderr).toMatch(message);
  expect([status, existsSync(join(cwd, "out"))]).toEqual([1, false]);
});
