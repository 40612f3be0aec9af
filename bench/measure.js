import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";

// Node does not report a child process's CPU time or peak RSS.
const GNU_TIME = process.platform === "linux" ? "time" : "gtime";

/** Runs `command` in the directory `cwd`. Returns its wall time, CPU time and peak RSS. */
export function measureCommand(command, cwd) {
  const usageFile = join(cwd, "usage");
  const start = performance.now();
  const { error, status, stderr } = spawnSync(GNU_TIME, ["-f", "%U %S %M", "-o", usageFile, ...command], {
    cwd,
    // Loading these certificates would take longer than the rest of Node's start-up.
    env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined },
    stdio: ["ignore", "ignore", "pipe"],
    maxBuffer: Infinity,
  });
  const seconds = (performance.now() - start) / 1000;
  if (error) throw new Error(`cannot run GNU time, which the benchmark needs: ${error.message}`);
  if (status !== 0) throw new Error(`${command.join(" ")}\n${stderr}`);

  const [user, system, peakKiB] = readFileSync(usageFile, "utf8").split(" ").map(Number);
  return { seconds, cpuSeconds: user + system, peakBytes: peakKiB * 1024 };
}
