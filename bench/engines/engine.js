import { execFileSync } from "node:child_process";

/**
 * @typedef {object} Engine
 * @property {string} name The value for `--engines`.
 * @property {string} title
 * @property {() => string | undefined} getVersion Returns undefined if the engine is not installed.
 * @property {string} [installHint] Installation instructions.
 * @property {() => void} [install] Called by `--setup`.
 *
 * @typedef {object} Implementation One engine's program for one workload. The `useX` functions create these.
 * @property {Engine} engine
 * @property {(input: string, output: string) => string[]} getCommand Returns the argv of a process that creates the file or directory `output`.
 * @property {string} [variant] Distinguishes several mapshard implementations of one workload.
 */

export const SETUP_HINT = "Run `npm run bench -- --setup`.";

/** Runs an installation command. Its stdout goes to stderr, because stdout is reserved for the results. */
export const runTool = (tool, ...args) => execFileSync(tool, args, { stdio: ["ignore", 2, 2] });
