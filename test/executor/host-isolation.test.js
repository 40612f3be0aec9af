// What a program that calls the library sees of a run. Each test starts such a host program as a process.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createJobSource, createTempDirectory, ROOT, readFiles, runDefinition } from "../support/jobs.js";

const COPY_JOB = "export default defineJob({ reducers: 0, map: (line, emit) => emit(null, line) });";
const IS_WINDOWS = process.platform === "win32";

/** `main` can use `mapshard`'s exports and `options`. */
function createHost(job, main) {
  const options = 'const options = { input: "data", output: "out", tmp: "tmp" };';
  const cwd = createTempDirectory({
    data: "a\nb\n",
    "job.ts": createJobSource(job),
    "main.mjs": createJobSource(`${options}\n${main}`),
  });
  for (const name of ["node_modules", "tmp"]) mkdirSync(join(cwd, name));
  symlinkSync(ROOT, join(cwd, "node_modules/mapshard"), "junction");
  return cwd;
}

/** The host must exit by itself, so a handle that is left open shows as a timeout. */
function runHost(cwd, options) {
  return spawnSync(process.execPath, ["main.mjs"], { cwd, encoding: "utf8", timeout: 60_000, ...options });
}

const listLeftovers = (cwd) => [
  ...readdirSync(cwd).filter((name) => !["data", "job.ts", "main.mjs", "node_modules", "tmp"].includes(name)),
  ...readdirSync(join(cwd, "tmp")),
];

test("no V8 flag changes and no global is patched, during or after a call", () => {
  const main = `import { cachedDataVersionTag, setFlagsFromString } from "node:v8";
    import { runInNewContext } from "node:vm";
    const { exit, argv, stdout: { write } } = process;
    // The tag is a hash of V8's version and of its flags.
    const getState = () => JSON.stringify([cachedDataVersionTag(), runInNewContext("typeof gc"), Object.keys(globalThis),
      process.exit === exit, process.stdout.write === write, process.argv === argv, process.env]);
    const states = new Set([getState()]);
    const addState = () => void states.add(getState());
    await runJob("job.ts", { ...options, memory: "100m", onLog: addState, onProgress: addState });
    await explainJob("job.ts", { input: "data", onLog: addState });
    await testJob(defineJob({ reducers: 0, map: addState }), ["a"]);
    addState();
    const stateCount = states.size;
    setFlagsFromString("--no-maglev-optimistic-peeled-loops");
    addState();
    console.log(stateCount, states.size);`;
  const cwd = createHost(`console.log("loading"); globalThis.leaked = 1; process.env.LEAKED = "1"; ${COPY_JOB}`, main);
  expect(runHost(cwd)).toMatchObject({ status: 0, stdout: "1 2\n", stderr: "" });
});

describe.each([
  ["runJob", 'runJob("job.ts", options)'],
  ["explainJob", 'explainJob("job.ts", { input: "data" })'],
])("under %s, the top level of a job", (_name, call) => {
  const main = `console.log(await ${call}.then(() => "done", (error) => error.name + ": " + error.message));`;

  test.each([
    ["leaves a rejected promise", 'Promise.reject(new Error("no database"));', /Error: no database\n.*job\.ts:2/],
    ["throws from a timer", 'setImmediate(() => { throw new Error("late"); }); await new Promise(() => {});', /late/],
    ["calls process.exit", "process.exit(0);", /process\.exit/],
    ["calls process.exit from a timer", "await new Promise(() => setTimeout(() => process.exit(0)));", /process\.exit/],
  ])("%s, and the host catches the error", (_case, topLevel, message) => {
    const cwd = createHost(`${topLevel} ${COPY_JOB}`, main);
    const { status, stdout, stderr } = runHost(cwd);
    expect([status, stderr, listLeftovers(cwd)]).toEqual([0, "", []]);
    expect(stdout).toMatch(/^MapshardError: /);
    expect(stdout).toMatch(message);
  });

  test("starts an interval, and the host still exits", () => {
    const cwd = createHost(`setInterval(() => {}, 1000); ${COPY_JOB}`, main);
    expect(runHost(cwd)).toMatchObject({ status: 0, stdout: "done\n", stderr: "" });
  });
});

test("a signal ends an infinite loop at the top level", async () => {
  const controller = new AbortController();
  const options = { signal: controller.signal, onLog: () => controller.abort(new Error("stopped")) };
  await expect(runDefinition(`console.log("looping"); for (;;); ${COPY_JOB}`, "a", options)).rejects.toThrow("stopped");
});

test("a driver process that is killed fails the call", async () => {
  const job = `process.kill(process.pid, "SIGKILL"); ${COPY_JOB}`;
  await expect(runDefinition(job, "a")).rejects.toThrow("The driver process ended before the job did");
});

test("two jobs that start each other are rejected", () => {
  const startJob = (name) => `await runJob("${name}", { input: "data", output: "out" }); ${COPY_JOB}`;
  const cwd = createHost(startJob("main.mjs"), startJob("job.ts"));
  const { status, stderr } = runHost(cwd);
  expect([status, stderr]).toEqual([1, expect.stringContaining("job.ts runs itself as a job")]);
});

describe.skipIf(IS_WINDOWS)("a signal to the host", () => {
  /** Resolves once a map task is running. The task ends when the file `resume` exists. */
  async function startHost(main) {
    const job = `import { existsSync } from "node:fs";
      export default defineJob({ reducers: 0, map(line, emit) { console.log("mapping"); while (!existsSync("resume")); emit(null, line); } });`;
    const cwd = createHost(job, `${main} await runJob("job.ts", options);`);
    const host = spawn(process.execPath, ["main.mjs"], { cwd, detached: true });
    onTestFinished(() => void host.kill("SIGKILL"));
    // The driver process inherits standard output, so "close" comes only after it has exited too.
    const closed = once(host, "close");
    host.stdout.resume();
    await once(host.stderr, "data");
    return { cwd, host, closed };
  }

  test("that kills it also stops the job, which cleans up", async () => {
    const { cwd, host, closed } = await startHost("");
    expect(listLeftovers(cwd)).not.toEqual([]);
    host.kill("SIGKILL");
    await closed;
    expect(listLeftovers(cwd)).toEqual([]);
  });

  test("and its process group does not stop the job, if the host handles it", async () => {
    const handler = 'process.on("SIGINT", () => process.getBuiltinModule("fs").writeFileSync("resume", ""));';
    const { cwd, host, closed } = await startHost(handler);
    process.kill(-host.pid, "SIGINT");
    expect(await closed).toEqual([0, null]);
    expect(readFiles(join(cwd, "out"))["part-m-00000"]).toBe("a\nb\n");
  });
});

test("the host's standard input and output are the job's", () => {
  const main = `console.log("before"); await runJob("job.ts", { input: "-", output: "-" }); console.log("after");`;
  const input = "line\n".repeat(100_000);
  const { status, stdout } = runHost(createHost(COPY_JOB, main), { input });
  expect([status, stdout === `before\n${input}after\n`]).toEqual([0, true]);
});

test.skipIf(process.platform !== "linux")("an input can be one of the host's descriptors", () => {
  const cwd = createHost(COPY_JOB, 'await runJob("job.ts", { input: ["/dev/fd/3", "/dev/fd/40"], output: "-" });');
  const script = `"$0" main.mjs 3< <(echo a) 40< <(echo b)`;
  const { status, stdout, stderr } = spawnSync("bash", ["-c", script, process.execPath], { cwd, encoding: "utf8" });
  expect([status, stdout, stderr]).toEqual([0, "a\nb\n", ""]);
});

test("params reach the job as the caller's own objects would", async () => {
  class Range {
    min = 1;
    get max() {
      return 2;
    }
  }
  const job = `reducers: 0,
    params: { at: t.instant, range: t.record({ min: t.int, max: t.int }), id: t.bigint, bytes: t.bytes, extra: t.json() },
    map(_line, emit, { params: { at, range, id, bytes, extra } }) { emit(null, [at, range.max, id, ...bytes, JSON.stringify(extra)].join()); }`;
  const params = {
    at: Temporal.Instant.from("2024-01-02T03:04:05.000000006Z"),
    range: Object.assign(new Range(), { undeclared() {} }),
    id: 2n ** 60n,
    bytes: Uint8Array.of(7),
    extra: { tags: ["a", null] },
  };
  const { lines } = await runDefinition(job, "a", { params });
  expect(lines).toEqual([`2024-01-02T03:04:05.000000006Z,2,${2n ** 60n},7,{"tags":["a",null]}`]);
  const withInstance = { params: { ...params, extra: new Range() } };
  await expect(runDefinition(job, "a", withInstance)).rejects.toThrow("a value that JSON can hold");
});

test("a circular param is rejected", async () => {
  const params = { tree: {} };
  params.tree.parent = params.tree;
  await expect(runDefinition(COPY_JOB, "a", { params })).rejects.toThrow(
    "options.params.tree.parent is a circular reference",
  );
});

test("an error from onLog fails the job with that error, and leaves no output", async () => {
  const output = join(createTempDirectory(), "out");
  const error = new Error("log is closed");
  const onLog = vi.fn(() => {
    throw error;
  });
  await expect(runDefinition("reducers: 0, map: (line) => console.log(line)", "a\nb", { output, onLog })).rejects.toBe(
    error,
  );
  expect([existsSync(output), onLog.mock.calls]).toEqual([false, [["a\n"]]]);
});
