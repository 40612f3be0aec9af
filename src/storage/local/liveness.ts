// Decides whether the run that owns a directory is alive. A run names its directories by an owner id, which identifies
// its process. A process in another container or on another host cannot be inspected, so each run also has a heartbeat:
// it updates the modification time of its directories.

import { closeSync, fstatSync, openSync, readdirSync, readFileSync, readlinkSync, utimesSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { ignoreErrors, removeQuietly } from "./disk.ts";

export const HEARTBEAT_INTERVAL_MS = 1000;
/** A stale directory blocks no other run, so a suspended owner gets this long to resume before it is removed. */
const STALE_DIRECTORY_MS = 24 * 60 * 60 * 1000;
/** The host name, the pid, the start time, the pid scope, and a random suffix. */
const OWNER_ID = /^[\w.]*-(\d+)-(\d+)-([\da-f]+)-[\da-z]+$/;
const PF_EXITING = 4;
const SIGKILL_MASK = 1 << 8;

interface ProcessStatus {
  readonly pid: number;
  /** Clock ticks since boot, which distinguish two processes that had the same pid. */
  readonly startTime: string;
  /** True from the delivery of SIGKILL, and while the process is a zombie. */
  readonly isExiting: boolean;
}

/** Returns undefined on a system without Linux's `/proc`, or if `/proc` hides the process. See proc_pid_stat(5). */
function readProcessStatus(pid: number | "self"): ProcessStatus | undefined {
  const text = ignoreErrors(() => readFileSync(`/proc/${pid}/stat`, "latin1"));
  if (text === undefined) return undefined;
  // Field 2, the command, may contain spaces and parentheses.
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  const getField = (number: number) => fields[number - 3]!;
  const isKilled = (Number(getField(9)) & PF_EXITING) !== 0 || (Number(getField(31)) & SIGKILL_MASK) !== 0;
  return { pid: Number.parseInt(text, 10), startTime: getField(22), isExiting: isKilled || /[ZX]/.test(getField(3)) };
}

/** A pid is valid only within one `scope`: one boot and one pid namespace. `startTime` is 0 if it is unknown. */
function identifyProcess(): { startTime: string; scope: string } {
  const status = readProcessStatus("self");
  const bootId = ignoreErrors(() => readFileSync("/proc/sys/kernel/random/boot_id", "latin1"));
  const pidNamespace = ignoreErrors(() => readlinkSync("/proc/self/ns/pid"));
  const scope = crc32(`${bootId ?? hostname()} ${pidNamespace}`).toString(16);
  return { startTime: status?.pid === process.pid ? status.startTime : "0", scope };
}

// Both describe the process, and so are shared by all its runs.
let currentProcess: ReturnType<typeof identifyProcess> | undefined;
/** The runs of this process that ended without removing their directories. */
const abandonedOwnerIds = new Set<string>();

export function createOwnerId(): string {
  currentProcess ??= identifyProcess();
  const { startTime, scope } = currentProcess;
  const host = hostname()
    .replace(/[^\w.]/g, "_")
    .slice(0, 40);
  return `${host}-${process.pid}-${startTime}-${scope}-${Math.random().toString(36).slice(2, 10)}`;
}

/** If the status is `unknown`, the caller must use the owner's heartbeat. */
export function getOwnerStatus(ownerId: string): "alive" | "dead" | "unknown" {
  if (abandonedOwnerIds.has(ownerId)) return "dead";
  currentProcess ??= identifyProcess();
  const [, pid, startTime, scope] = OWNER_ID.exec(ownerId) ?? [];
  if (scope !== currentProcess.scope) return "unknown";
  const status = startTime !== "0" && currentProcess.startTime !== "0" && readProcessStatus(Number(pid));
  if (status) return status.isExiting || status.startTime !== startTime ? "dead" : "alive";
  try {
    process.kill(Number(pid), 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ESRCH") return "dead";
  }
  return "unknown";
}

/** Makes `ownerId` count as dead, so that a later run in this process can remove its directories. */
export function markAbandoned(ownerId: string): void {
  abandonedOwnerIds.add(ownerId);
}

/** Updates the modification time of `directory` periodically, until the result is disposed. */
export function startHeartbeat(directory: string): Disposable {
  const touch = () => ignoreErrors(() => utimesSync(directory, new Date(), new Date()));
  return setInterval(touch, HEARTBEAT_INTERVAL_MS).unref();
}

/** Returns the time of the last heartbeat, if `directory` can be read. Opening it bypasses NFS's attribute cache. */
export function readHeartbeat(directory: string): number | undefined {
  return ignoreErrors(() => {
    using stack = new DisposableStack();
    return fstatSync(stack.adopt(openSync(directory, "r"), closeSync)).mtimeMs;
  });
}

/**
 * Removes the entries of `directory` that are named by `prefix` and the owner id of a dead run. It ignores errors, since
 * an entry may belong to another user.
 */
export function removeStaleDirectories(directory: string, prefix: string): void {
  for (const name of ignoreErrors(() => readdirSync(directory)) ?? []) {
    const ownerId = name.slice(prefix.length);
    if (!name.startsWith(prefix) || !OWNER_ID.test(ownerId)) continue;
    const path = join(directory, name);
    const status = getOwnerStatus(ownerId);
    const isStale = status === "unknown" && Date.now() - (readHeartbeat(path) ?? Infinity) > STALE_DIRECTORY_MS;
    if (status === "dead" || isStale) removeQuietly(path);
  }
}
