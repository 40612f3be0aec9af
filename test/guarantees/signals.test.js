// Ctrl-C and SIGTERM while the job's own code runs. test/stress/faults.test.js sends them at each storage call.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { CLI, createProject } from "../support/jobs.js";

const LOOP = 'const loop = () => { require("node:fs").writeFileSync("looping", ""); for (;;); };';
const COPY = "key: t.text, value: t.int, reducers: 2, map: (line, emit) => emit(line, 1)";

test.skipIf(process.platform === "win32").each([
  ["SIGINT", "loading", "params: loop()"],
  ["SIGINT", "sampling", "partition: byRange(), map: loop"],
  ["SIGTERM", "mapping", "map: loop"],
  ["SIGINT", "combining", "combine: loop"],
  ["SIGTERM", "reducing", "reduce: loop"],
  ["SIGHUP", "in a later stage", `input: from(defineJob({ ${COPY} })), map: loop`],
])("%s in an infinite loop while %s exits 130, and leaves nothing", async (signal, _phase, fields) => {
  const cwd = createProject(`${LOOP} export default defineJob({ ...{ ${COPY} }, ${fields} });`, "a\na\n");
  const child = spawn(process.execPath, [CLI, ..."run job.ts in -o out --tmp . --quiet".split(" ")], { cwd });
  onTestFinished(() => void child.kill("SIGKILL"));
  await vi.waitUntil(() => existsSync(join(cwd, "looping")), { timeout: 60_000 });
  child.kill(signal);
  expect(await once(child, "exit")).toEqual([130, null]);
  expect(readdirSync(cwd).sort()).toEqual(["in", "job.ts", "looping"]);
});
