import { spawnSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createLauncherScript } from "../../src/cluster/hadoop/launcher.ts";
import { createTempDirectory } from "../support/jobs.js";

/** Runs the launcher in a shell that simulates the task's JVM, and prints `signalled` on SIGUSR1. */
function launchWithVersion(version) {
  const cwd = createTempDirectory({
    node: `#!/bin/sh\nif [ "$1" = --version ]; then echo ${version}; else echo "ran $1"; fi\n`,
    launcher: createLauncherScript(["./node", "task.cjs"]),
  });
  chmodSync(join(cwd, "node"), 0o755);
  return spawnSync("bash", ["-c", "trap 'echo signalled' USR1; bash launcher; exit $?"], { cwd, encoding: "utf8" });
}

test.each(["v26.0.0", "v100.1.0"])("Node %s runs the task", (version) => {
  expect(launchWithVersion(version)).toMatchObject({ status: 0, stdout: "ran task.cjs\n" });
});

test.each(["v24.11.0", "v8.17.0"])("Node %s fails the attempt with an error that names the version", (version) => {
  const { status, stdout, stderr } = launchWithVersion(version);
  expect(stderr).toMatch(new RegExp(`Node is ${version} on .*, but 26 or later is required.*--node`));
  expect({ status, stdout }).toEqual({ status: 1, stdout: "signalled\n" });
});
