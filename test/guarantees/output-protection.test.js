import {
  chmodSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createJobSource, createTempDirectory, readFiles } from "../support/jobs.js";
import { runJobInProcess } from "./support.js";

const JOB = createJobSource(`export default defineJob({
  key: t.text, value: t.int, params: { lookup: t.file.optional() }, map: (line, emit) => emit(line, 1),
  reduce(key, _values, emit) { if (key === "q") throw new Error("at q"); emit(key, null); },
});`);
const OLD = { "out/part-r-00000": "old\n", "out/_SUCCESS": "" };
const NEW = { _SUCCESS: "", "part-r-00000": "a\nb\n" };

function createProject(files = {}) {
  const directory = createTempDirectory({ "job.ts": JOB, "in/data": "b\na\n", ...files });
  const getPath = (name) => join(directory, name);
  const run = (input, output, options) =>
    runJobInProcess(getPath("job.ts"), { input: getPath(input), output: getPath(output), workers: 1, ...options });
  return { directory, getPath, run };
}

test.each([
  ["the input itself", "out", "out"],
  ["an input named through a link to its directory", "to-out/part-r-00000", "out"],
  ["an input that is a link into it", "to-part", "out"],
  ["an input, when the output is named through a link", "out/part-r-00000", "to-out"],
  ["the user's files, through a link", "out", "to-in"],
  ["a file", "in", "out/part-r-00000"],
])("overwrite rejects %s", async (_, input, output) => {
  const { directory, getPath, run } = createProject(OLD);
  symlinkSync(getPath("out"), getPath("to-out"));
  symlinkSync(getPath("in"), getPath("to-in"));
  symlinkSync(getPath("out/part-r-00000"), getPath("to-part"));
  const before = readFiles(directory);
  await expect(run(input, output, { overwrite: true })).rejects.toThrow(/Cannot overwrite/);
  expect(readFiles(directory)).toEqual(before);
});

test("overwrite replaces all of an output, only after success, and keeps a link to it", async () => {
  const { getPath, run } = createProject({ failing: "a\nq\nz\n" });
  await run("in", "out", { reducers: 5 });
  symlinkSync(getPath("out"), getPath("link"));
  const before = readFiles(getPath("out"));
  await expect(run("failing", "link", { overwrite: true })).rejects.toThrow(/at q/);
  expect(readFiles(getPath("out"))).toEqual(before);
  await run("in", "link", { overwrite: true });
  expect([readFiles(getPath("out")), readlinkSync(getPath("link"))]).toEqual([NEW, getPath("out")]);
});

test("overwrite treats a hard link as a copy", async () => {
  const { getPath, run } = createProject({ ...OLD, "out/part-r-00000": "b\na\n" });
  linkSync(getPath("out/part-r-00000"), getPath("part-r-00000"));
  await run("part-r-00000", "out", { overwrite: true });
  expect([readFiles(getPath("out")), readFiles(getPath("."))["part-r-00000"]]).toEqual([NEW, "b\na\n"]);
});

test.skipIf(process.platform === "win32")("an output that was private stays private", async () => {
  const { getPath, run } = createProject(OLD);
  chmodSync(getPath("out"), 0o700);
  await run("in", "out", { overwrite: true });
  expect([readFiles(getPath("out")), statSync(getPath("out")).mode & 0o777]).toEqual([NEW, 0o700]);
});

test("a job that fails removes the parent directories that it created for its output, and no others", async () => {
  const { getPath, run } = createProject({ failing: "q\n" });
  mkdirSync(getPath("mine"));
  await expect(run("failing", "mine/a/b/out")).rejects.toThrow(/at q/);
  expect(readdirSync(getPath("mine"))).toEqual([]);
});

test("of several runs on one output, one succeeds and the others are rejected", async () => {
  const { getPath, run, directory } = createProject();
  const results = await Promise.allSettled([1, 2, 3].map(() => run("in", "out")));
  const errorMessages = results.flatMap(({ reason }) => reason?.message ?? []);
  expect(errorMessages).toEqual(Array(2).fill(expect.stringMatching(/Another run is writing|already exists/)));
  expect([readFiles(getPath("out")), readdirSync(directory).sort()]).toEqual([NEW, ["in", "job.ts", "out"]]);
});

test("an output that appears while the job runs is not replaced", async () => {
  const { getPath, run } = createProject();
  const onProgress = ({ phase }) => phase === "commit" && mkdirSync(getPath("out"));
  await expect(run("in", "out", { onProgress })).rejects.toThrow(/already exists/);
  expect(readFiles(getPath("out"))).toEqual({});
});

test.each(["in/data", "lookup"])("a change to %s during the job fails it", async (name) => {
  const { getPath, run } = createProject({ lookup: "" });
  const onProgress = ({ phase }) => phase === "reduce" && writeFileSync(getPath(name), "c\n");
  const running = run("in", "out", { params: { lookup: getPath("lookup") }, onProgress });
  await expect(running).rejects.toThrow(`${getPath(name)}: the file changed while the job was reading`);
});

test("an output and spill files inside the input directory are not read, nor then overwritten as input", async () => {
  const { getPath, run } = createProject();
  await run("in", "in/out", { tmp: getPath("in") });
  await expect(run("in", "in/out", { overwrite: true })).rejects.toThrow(/an input of this job/);
  expect(readFiles(getPath("in/out"))).toEqual(NEW);
});

test("paths may contain spaces, brackets and Chinese characters", async () => {
  const { getPath, run } = createProject({ "数据 [1]/a {b}.txt": "b\na\n" });
  for (const overwrite of [false, true])
    await run("数据 [1]", "结果 (2)/[out]", { tmp: getPath("临时 [x]"), overwrite });
  expect(readFiles(getPath("结果 (2)/[out]"))).toEqual(NEW);
});
