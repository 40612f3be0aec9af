import { totalmem } from "node:os";
import { getJobPath } from "../paths.js";

const engine = { name: "node", title: "Node script", getVersion: () => process.versions.node };

// The scripts hold all data in memory, which exceeds Node's default heap limit.
const HEAP = `--max-old-space-size=${Math.floor(totalmem() / 2 ** 21)}`;

export const useNodeScript = (job) => ({
  engine,
  getCommand: (input, output) => [process.execPath, HEAP, getJobPath("node", `${job}.js`), input, output],
});

/** An empty program: the lower bound of any Node process's wall time. */
export const emptyNode = { engine, getCommand: () => [process.execPath, "--eval", "0"] };

const poolEngine = { ...engine, name: "pool", title: "Worker pool" };

/** Runs `query` of the script `bench/jobs/pool/<script>.js`. */
export const useWorkerPool = (script, query) => ({
  engine: poolEngine,
  getCommand: (input, output) => [process.execPath, HEAP, getJobPath("pool", `${script}.js`), query, input, output],
});
