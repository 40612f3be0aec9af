// Real file systems, including a full one, and real concurrent processes.
import { execFile, spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { CLI, createJobSource, createTempDirectory, MIN_MEMORY, readFiles } from "../support/jobs.js";

const JOB = createJobSource(
  "export default defineJob({ key: t.text, value: t.int, map: (line, emit) => emit(line, 1) });",
);
const CHAIN = createJobSource(`const first = defineJob({ reducers: 0, outputs: { seen: text() },
    map(line, emit, ctx) { ctx.write.seen(line, 0); emit(line, 1); } });
  export default defineJob({ input: from(first), key: t.text, value: t.int, map: ({ key }, emit) => emit(key, 2) });`);
const LARGE = Array.from({ length: 200_000 }, (_, n) => `${n}`.padEnd(99, ".")).join("\n");

/** Runs `script` in a private mount namespace, with a tmpfs of 1 MB at `small`. */
function spawnWithSmallDisk(script, cwd) {
  const setUp = `mkdir small && mount -t tmpfs -o size=1m tmpfs small || exit 99
    node=$1 cli=$2; run() { "$node" "$cli" run "\${job:-job.ts}" "$@" --quiet --memory ${MIN_MEMORY} 2>&1; echo "status $?"; }`;
  const command = ["--map-root-user", "--mount", "sh", "-c", `${setUp}\n${script}`, "sh", process.execPath, CLI];
  return spawnSync("unshare", command, { cwd, encoding: "utf8" });
}

function runOnSmallDisk(script, { skip }) {
  const cwd = createTempDirectory({ "job.ts": JOB, "chain.ts": CHAIN, large: LARGE, tiny: "a\n" });
  skip(spawnWithSmallDisk("true", createTempDirectory()).status !== 0, "a tmpfs cannot be mounted here");
  return spawnWithSmallDisk(script, cwd).stdout;
}

describe("a full disk", () => {
  test("under --tmp is named, and left empty for a job that fits", (context) => {
    const script = "run large -o out --tmp small; ls -A small; run tiny -o out --tmp small; cat out/part*";
    expect(runOnSmallDisk(script, context)).toMatch(
      /^error: Cannot .*small\/.*the disk is full.\nFree some space.*--tmp.\nstatus 1\nstatus 0\na\t1\n$/,
    );
  });

  test.for([
    ["an earlier stage's output", "job=chain.ts; run large -o out"],
    ["standard output", "run large --reducers 0 -o -"],
    ["a copy of standard input", "cat large | run - -o out"],
  ])("under --tmp is attributed to neither -o nor an input line, for %s", ([, command], context) => {
    expect(runOnSmallDisk(`${command} --tmp small`, context)).toMatch(
      /^error: Cannot .*small\/.*the disk is full.\n( {2}stage: .*\n)?Free some space.*--tmp.\nstatus 1\n$/,
    );
  });

  test("under the output keeps the old one", (context) => {
    const script = "run tiny -o small/out; run large -o small/out --overwrite; ls -A small; cat small/out/part*";
    expect(runOnSmallDisk(script, context)).toMatch(
      /^status 0\nerror: Cannot .*small\/.*the disk is full.\nFree some space.*-o.\nstatus 1\nout\na\t1\n$/,
    );
  });
});

describe("mounts", () => {
  test("--tmp may be on another file system than the output", (context) => {
    const script = "job=chain.ts; run tiny -o out --tmp small; ls -A small; cat out/part* out/_stage-1/_seen/*";
    expect(runOnSmallDisk(script, context)).toBe("status 0\na\t2\na\t0\n");
  });

  test("overwrite detects an input that is reached through another mount", (context) => {
    const script = `mkdir alias; mount --bind small alias
      run tiny -o small/out; run alias/out -o small/out --overwrite; cat small/out/part*`;
    expect(runOnSmallDisk(script, context)).toMatch(/^status 0\nerror: .*an input of this job.\n.*\nstatus 2\na\t1\n$/);
  });

  test("overwrite rejects a mount point before the job runs", (context) => {
    expect(runOnSmallDisk("run tiny -o small --overwrite", context)).toMatch(
      /mount point.*\n.*small\/out.\nstatus 2\n$/,
    );
  });
});

test("of four processes that write one output, one succeeds", async () => {
  for (let round = 0; round < 5; round++) {
    const cwd = createTempDirectory({ "job.ts": JOB, 0: "0", 1: "1", 2: "2", 3: "3" });
    const startRun = (input) =>
      new Promise((resolve) => {
        const args = [CLI, "run", "job.ts", input, "-o", "to/out", "--quiet"];
        execFile(process.execPath, args, { cwd }, (error, _, stderr) => resolve(error ? stderr : "succeeded"));
      });
    const results = await Promise.all(["0", "1", "2", "3"].map(startRun));
    const rejection = expect.stringMatching(/Another run is writing|already exists/);
    expect(results.filter((result) => result !== "succeeded")).toEqual([rejection, rejection, rejection]);
    expect(readFiles(join(cwd, "to/out"))["part-r-00000"]).toBe(`${results.indexOf("succeeded")}\t1\n`);
    expect(readdirSync(join(cwd, "to"))).toEqual(["out"]);
  }
});
