// The defaults of options that depend on the machine.
import { accessSync, constants, statfsSync } from "node:fs";
import { tmpdir, totalmem } from "node:os";
import { ignoreErrors } from "../storage/local/disk.ts";
import { clamp, MB } from "../util/numbers.ts";

/** Enough for two workers. */
const MIN_DEFAULT_MEMORY_BYTES = 128 * MB;
/** The process may exceed its budget by 10%, and esbuild is a separate process. */
const MAX_MEMORY_FRACTION = 3 / 4;
/** The `type` that Linux's statfs(2) reports for tmpfs. */
const TMPFS_MAGIC = 0x01021994;

/** A quarter of the machine's or container's memory. On a small one 128 MB, but at most three quarters. */
export function getDefaultMemoryBytes(): number {
  const availableBytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return Math.floor(clamp(MIN_DEFAULT_MEMORY_BYTES, availableBytes / 4, availableBytes * MAX_MEMORY_FRACTION));
}

/** Prefers `/var/tmp` where `/tmp` is a tmpfs, since spilling to that would free no memory. */
export function getDefaultTempDirectory(): string {
  const systemDirectory = tmpdir();
  return systemDirectory === "/tmp"
    ? ([systemDirectory, "/var/tmp"].find(isWritableDisk) ?? systemDirectory)
    : systemDirectory;
}

function isWritableDisk(directory: string): boolean | undefined {
  return ignoreErrors(() => {
    accessSync(directory, constants.W_OK);
    return statfsSync(directory).type !== TMPFS_MAGIC;
  });
}
