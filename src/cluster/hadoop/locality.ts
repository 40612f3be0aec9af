// Assigns combined splits to Hadoop's map tasks, with no Java class of mapshard's. Hadoop divides input files into
// FileSplits and schedules each near its data. A task never reads its FileSplit: it maps the combined splits whose
// locality hint is inside it.

import { SPLIT_SLOP } from "../../plan/split.ts";
import { parseHdfsUrl } from "../../storage/hdfs/address.ts";
import { isHidden } from "../../storage/output-layout.ts";
import type { ClusterJob } from "../backend.ts";
import { getFileSizes } from "../combined-splits.ts";
import type { PipesInput } from "./job-configuration.ts";
import type { FileSplit } from "./pipes.ts";

/** The shipped file with the `LocalityHint` of each combined split, in JSON. */
export const LOCALITY_HINTS_FILE = "locality-hints.json";

/** A byte on HDFS. `path` has no authority, because Hadoop may name the cluster differently. */
export interface LocalityHint {
  readonly path: string;
  readonly offset: number;
}

export interface LocalityPlan {
  /** One for each combined split. */
  readonly hints: readonly LocalityHint[];
  /** The input files of the Hadoop job. */
  readonly inputs: readonly PipesInput[];
  /** The URLs among `inputs` that must be created as empty files. */
  readonly placeholders: readonly string[];
}

/**
 * The hint of a combined split is its first byte. If Hadoop would not accept that file, or would start idle tasks for
 * it, the hint is an empty placeholder file in `stagingDirectory`.
 */
export function planLocality(
  { combinedSplits, taskSize, inputCopies }: Pick<ClusterJob, "combinedSplits" | "taskSize" | "inputCopies">,
  stagingDirectory: string,
): LocalityPlan {
  const fileSizes = getFileSizes(combinedSplits.flat());
  const inputsByPath = new Map<string, PipesInput>();
  const placeholders: string[] = [];
  const hints = combinedSplits.map(([split], index) => {
    const range = split?.ranges[0];
    let file = range && { path: inputCopies.get(range.path) ?? range.path, size: fileSizes.get(range.path)! };
    const isEntireFile = range?.start === 0 && range.end === file!.size;
    const existing = file && inputsByPath.get(getPath(file.path));
    // Hints cannot distinguish the same path on two clusters.
    const hasPathCollision = existing !== undefined && existing.path !== file!.path;
    if (!file || hasPathCollision || !isValidInput(file.path) || (isEntireFile && file.size > taskSize * SPLIT_SLOP)) {
      file = { path: `${stagingDirectory}/placeholder-${index}`, size: 0 };
      placeholders.push(file.path);
    }
    inputsByPath.set(getPath(file.path), file);
    return { path: getPath(file.path), offset: file.size > 0 ? range!.start : 0 };
  });
  return { hints, inputs: [...inputsByPath.values()], placeholders };
}

/** Returns the indexes of the combined splits whose hint is in `fileSplit`. */
export function findCombinedSplits(hints: readonly LocalityHint[], fileSplit: FileSplit): number[] {
  const path = getPath(fileSplit.path);
  const end = fileSplit.start + Math.max(fileSplit.length, 1);
  return hints.flatMap((hint, index) =>
    hint.path === path && hint.offset >= fileSplit.start && hint.offset < end ? index : [],
  );
}

function getPath(url: string): string {
  return parseHdfsUrl(url, {}).path;
}

/** Hadoop skips hidden files and expands `${…}`, and its XML configuration cannot contain control characters. */
function isValidInput(url: string): boolean {
  return !isHidden(url) && !/\$\{|\p{Cc}/u.test(url);
}
