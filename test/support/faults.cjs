// Fault injection. Wraps node:fs, in this thread and in every worker started later, so that one chosen call fails.
// A test requires it and calls `armFault`. A child process loads it with --require, and reads its plan from $FAULT.
const fs = require("node:fs");
const { constants } = require("node:os");
const { getEnvironmentData, isMainThread, setEnvironmentData } = require("node:worker_threads");

const throwError = (code) => (call) => {
  const error = new Error(`${code}: injected, ${call.name} '${call.path}'`);
  throw Object.assign(error, { code, errno: -constants.errno[code], syscall: call.name, path: call.path });
};
const createSignalFault = (name) => ({
  matches: (call) => call.isMutation,
  inject: () => process.kill(process.pid, name),
});
const isTransfer = ({ name }) => name === "writeSync" || name === "readSync";

/** A run, a spool, or a part file of an intermediate stage. */
const SPILL_FILE = /[\\/]((run|spool)-[\d.-]+|stage-\d+[\\/]_temporary[\\/][\w-]+[\\/](\d+-)?part-[\w-]+)$/;

/** `matches` selects the calls to count. `inject` runs before the chosen one, and with `isPersistent` all later ones. */
const FAULTS = {
  "a full disk": { matches: (call) => call.isMutation && !call.name.startsWith("rm"), inject: throwError("ENOSPC") },
  "an I/O error": { matches: () => true, inject: throwError("EIO") },
  "a persistent I/O error": { matches: (call) => call.isMutation, inject: throwError("EIO"), isPersistent: true },
  "a permission error": { matches: (call) => typeof call.args[0] === "string", inject: throwError("EACCES") },
  "a short write or read": { matches: isTransfer, inject: ({ args }) => (args[3] = Math.ceil(args[3] / 2)) },
  "a flipped bit in a spill file": {
    matches: ({ name, path, args }) =>
      /^(writeSync|appendFile)$/.test(name) && SPILL_FILE.test(path) && args[1].length > 8,
    inject: ({ args }) => (args[1] = Buffer.from(args[1]).fill(args[1][8] ^ 1, 8, 9)),
  },
  "a worker's exit": { matches: () => !isMainThread, inject: () => process.exit(1) },
  SIGKILL: createSignalFault("SIGKILL"),
  SIGINT: createSignalFault("SIGINT"),
  SIGTERM: createSignalFault("SIGTERM"),
};

let plan = getEnvironmentData("fault");

/**
 * Injects `fault` at the matching call number `callNumber`, counted from 1, among those on paths under `directory`.
 * Returns a function that disarms the fault, and returns whether that call was reached.
 */
function armFault({ fault, directory, callNumber }) {
  const callCount = new Int32Array(new SharedArrayBuffer(4));
  plan = { fault, directory, callNumber, callCount };
  setEnvironmentData("fault", plan);
  return () => {
    plan = undefined;
    setEnvironmentData("fault", undefined);
    return callCount[0] >= callNumber;
  };
}

const openFiles = new Map();
/** Node's own functions call one another, and only the outermost call is the product's. */
let depth = 0;

function interceptCall(name, path, args) {
  if (plan === undefined || depth > 0 || !path?.startsWith(plan.directory)) return;
  const isMutation = /^open(Sync)?$/.test(name)
    ? args[1] !== "r"
    : /^(write|append|mk|rename|rm|cp|sync|truncate)/.test(name);
  const call = { name, path, args, isMutation };
  const { matches, inject, isPersistent } = FAULTS[plan.fault];
  if (!matches(call)) return;
  const count = Atomics.add(plan.callCount, 0, 1) + 1;
  if (count === plan.callNumber || (isPersistent && count > plan.callNumber)) inject(call);
}

const SYNCHRONOUS_FUNCTIONS =
  "open close read write fstat stat lstat realpath readdir opendir mkdir rename rm rmdir cp truncate writeFile exists";

for (const name of SYNCHRONOUS_FUNCTIONS.split(" ").map((stem) => `${stem}Sync`)) {
  const original = fs[name];
  const wrapped = (...args) => {
    const path = typeof args[0] === "number" ? openFiles.get(args[0]) : String(args[0]);
    if (name === "closeSync") openFiles.delete(args[0]);
    try {
      interceptCall(name, path, args);
    } catch (error) {
      if (name === "existsSync") return false;
      if (name === "closeSync") original(...args);
      throw error;
    }
    depth++;
    try {
      const result = original(...args);
      if (name === "openSync") openFiles.set(result, path);
      return result;
    } finally {
      depth--;
    }
  };
  fs[name] = Object.assign(wrapped, original);
}

const { appendFile } = fs.promises;
fs.promises.appendFile = async (...args) => {
  interceptCall("appendFile", String(args[0]), args);
  return appendFile(...args);
};
const { fsync } = fs;
fs.fsync = (descriptor, callback) => {
  interceptCall("sync", openFiles.get(descriptor), []);
  fsync(descriptor, callback);
};

require("node:module").syncBuiltinESMExports();
process.env.NODE_OPTIONS = `--require ${JSON.stringify(__filename)}`;

if (isMainThread && process.env.FAULT) {
  const disarm = armFault(JSON.parse(process.env.FAULT));
  process.on("exit", () => disarm() || process.stderr.write("The fault was not reached.\n"));
}

module.exports = { armFault };
