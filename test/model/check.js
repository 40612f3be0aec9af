import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect } from "node:util";
import { deflateSync, gzipSync } from "node:zlib";
import { compareRun } from "./compare.js";

/** `npm run test:model` runs this many. */
const THOROUGH_CASE_COUNT = import.meta.env.MODE === "thorough" ? 100_000 : undefined;
/** Random input that a reader rejects by default as ambiguous: the error message, and the option that it asks for. */
const AMBIGUITIES = [
  ["each of which is itself a complete row", "quote", '"'],
  ["looks like a total of other rows", "keepTotal", true],
  ["every other byte is NUL", "encoding", "utf-8"],
];
const MAX_FAILURES = 10;
/** On a tmpfs, the syncs of a commit take no time. */
export const TEMP_DIRECTORY = existsSync("/dev/shm") ? "/dev/shm" : tmpdir();

const UNCOMPRESSED = ["", (text) => text];
const CODECS = [...Array(10).fill(UNCOMPRESSED), [".gz", gzipSync], [".deflate", deflateSync]];

/**
 * Runs MODEL_CASES cases from MODEL_SEED on, scaled by `fraction`, and returns their count.
 * It stops after `MAX_FAILURES` failed cases.
 */
export async function forEachSeed(defaultCount, fraction, runCase) {
  const { MODEL_CASES = THOROUGH_CASE_COUNT, MODEL_SEED = 0 } = process.env;
  const count = MODEL_CASES ? Math.ceil(MODEL_CASES * fraction) : defaultCount;
  const failures = [];
  for (let index = 0; index < count && failures.length < MAX_FAILURES; index++) {
    const seed = Number(MODEL_SEED) + index;
    await runCase(seed).catch((error) => {
      error.message = `With MODEL_SEED=${seed} MODEL_CASES=1: ${error.message}`;
      failures.push(error);
    });
  }
  if (failures.length > 0) throw new AggregateError(failures, `${failures.length} cases failed`);
  return count;
}

/**
 * Compares a case with the model, where `runIn(directory, job, options)` runs a job.
 * Returns the job's result, or undefined if it failed as expected.
 */
export async function checkCase(mapshard, testCase, maxSplitCount, runIn) {
  const { random, job, files } = testCase;
  const directory = mkdtempSync(join(TEMP_DIRECTORY, "mapshard.model."));
  const input = join(directory, "in");
  const bytes = files.reduce((total, file) => total + file.length, 1);
  let splitSize;
  try {
    mkdirSync(input);
    for (const [index, content] of files.entries()) {
      const [suffix, compress] = job.source === "parquet" ? UNCOMPRESSED : random.pick(CODECS);
      writeFileSync(join(input, index + suffix), compress(content));
    }
    return await compareRun(mapshard, testCase, async (variant, name) => {
      const output = join(directory, name);
      splitSize = Math.ceil(bytes / random.scaled(1, maxSplitCount));
      const options = { input, output, tmp: directory, splitSize };
      const run = (fields) =>
        runIn(directory, { ...variant, ...fields }, { ...options, encoding: fields.encoding }).catch((error) => {
          const [, option, value] = AMBIGUITIES.find(([message]) => error.message.includes(message)) ?? [];
          if (option === undefined || option in fields) throw error;
          return run({ ...fields, [option]: value });
        });
      return { ...(await run({})), output };
    });
  } catch (error) {
    const { keys, values, ...rest } = job;
    error.message += `\n${inspect({ ...rest, splitSize }, { depth: null, breakLength: 160, compact: 9 })}`;
    throw error;
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/** The code paths of the scheduler that a job's metrics show it to have taken. */
export function listCodePaths({ tasks, shuffle }) {
  const getLabels = (kind) => tasks.filter((task) => task.kind === kind).map((task) => task.label);
  const firstSplits = getLabels("map").map((label) => /\d+/.exec(label)[0]);
  const paths = {
    "runs in memory": shuffle.bytes > shuffle.spilledBytes,
    spills: shuffle.spilledBytes > 0,
    "intermediate merges": getLabels("merge").some((label) => label.endsWith("runs")),
    "early merges": getLabels("merge").some((label) => !label.endsWith("runs")),
    "split partitions": getLabels("reduce").some((label) => label.includes("range 1")),
    "wrong speculative boundaries": new Set(firstSplits).size < firstSplits.length,
  };
  return Object.keys(paths).filter((path) => paths[path]);
}
