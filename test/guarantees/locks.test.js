import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, renameSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { readHeartbeat, startHeartbeat } from "../../src/storage/local/liveness.ts";
import { CLI, createProject, readFiles, runCli } from "../support/jobs.js";

const JOB = `reducers: 0, params: { hang: t.boolean.default(false) },
  async map(line, emit, ctx) {
    if (ctx.params.hang) await new Promise((resolve) => { console.log("started"); setTimeout(resolve, 600_000); });
    emit(line, null);
  }`;
const RUN = ["run", "job.ts", "in", "-o", "out", "--tmp", "tmp", "--quiet"];
const FOREIGN_OWNER = "container-1-100-0-abc";

/** Starts a run that holds the lock on `out` until it is killed. */
async function startHolder() {
  const cwd = createProject(JOB, "a\n");
  const child = spawn(process.execPath, [CLI, ...RUN, "-D", "hang=true"], { cwd });
  onTestFinished(() => child.kill("SIGKILL"));
  await once(child.stderr, "data");
  const lockName = readdirSync(cwd).find((name) => name.startsWith(".mapshard-"));
  const lock = join(cwd, lockName);
  return { cwd, child, lock, owner: readdirSync(lock)[0] };
}

/** Creates the lock of a killed run, with the owner id that `renameOwner` returns. */
async function createLock(renameOwner) {
  const { cwd, child, lock, owner } = await startHolder();
  child.kill("SIGKILL");
  await once(child, "exit");
  const directory = join(lock, renameOwner(owner, child.pid));
  renameSync(join(lock, owner), directory);
  return { cwd, directory };
}

function expectTakeover(cwd) {
  expect(runCli(cwd, RUN).stderr).toBe("");
  expect(readFiles(join(cwd, "out"))).toEqual({ _SUCCESS: "", "part-m-00000": "a\n" });
  expect([readdirSync(cwd).sort(), readdirSync(join(cwd, "tmp"))]).toEqual([["in", "job.ts", "out", "tmp"], []]);
}

describe.runIf(process.platform === "linux")("a run on this machine", () => {
  test("holds the lock while it is stopped", async () => {
    const { cwd, child } = await startHolder();
    child.kill("SIGSTOP");
    expect(runCli(cwd, RUN).stderr).toContain("Another run is writing out");
  });

  test("does not hold it as a zombie", async () => {
    const { cwd, child } = await startHolder();
    // The child cannot be reaped before this test yields to the event loop.
    child.kill("SIGKILL");
    expectTakeover(cwd);
    expect(readFileSync(`/proc/${child.pid}/status`, "utf8")).toContain("zombie");
  });

  test("does not hold it once another process has its pid", async () => {
    const { cwd } = await createLock((owner, pid) => owner.replace(`-${pid}-`, `-${process.pid}-`));
    expectTakeover(cwd);
  });
});

describe("a run in another container or on another host", () => {
  test("has a heartbeat", async () => {
    const { lock, owner } = await startHolder();
    utimesSync(join(lock, owner), 0, 0);
    await vi.waitUntil(() => readHeartbeat(join(lock, owner)) > 0, { timeout: 30_000 });
    expect(readHeartbeat(join(lock, owner))).toBeGreaterThan(0);
  });

  test("holds the lock while its heartbeat continues, and no longer", async () => {
    const { cwd, directory } = await createLock(() => FOREIGN_OWNER);
    {
      using _heartbeat = startHeartbeat(directory);
      const contender = spawn(process.execPath, [CLI, ...RUN], { cwd });
      expect(String(await once(contender.stderr, "data"))).toContain("Another run is writing out");
      await once(contender, "exit");
    }
    expectTakeover(cwd);
  }, 90_000);

  test("has its spill files removed only once they are a day old", () => {
    const cwd = createProject(JOB, "a\n");
    const [recent, stale] = ["1", "2"].map((suffix) => `_mapshard-${FOREIGN_OWNER}${suffix}`);
    for (const name of [recent, stale]) mkdirSync(join(cwd, "tmp", name), { recursive: true });
    utimesSync(join(cwd, "tmp", stale), 0, 0);
    runCli(cwd, RUN);
    expect(readdirSync(join(cwd, "tmp"))).toEqual([recent]);
  });
});
