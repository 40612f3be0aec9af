import type { Executor } from "../executor/executor.ts";
import { releaseBlock } from "../shuffle/block-store.ts";
import { getReaderBytes } from "../shuffle/run-reader.ts";
import { getFullRange, type StoredRun, type UnindexedRun } from "../shuffle/sorted-run.ts";
import { pluralize } from "../util/formatting.ts";
import { sumBy } from "../util/numbers.ts";

/**
 * Runs intermediate merge passes (Hadoop's `io.sort.factor`) until one task can buffer a block of every run. Only
 * adjacent runs are merged, which keeps each key's values in input order.
 */
export async function runMergePasses<Run extends UnindexedRun>(
  inputRuns: readonly Run[],
  executor: Executor,
): Promise<readonly (Run | StoredRun)[]> {
  const { arenaBytes, workerCount } = executor.budget;
  // The other half of the arena buffers a reduce task's output.
  const maxReaderBytes = arenaBytes / 2;
  let runs: readonly (Run | StoredRun)[] = inputRuns;
  while (runs.length > 2 && sumBy(runs, getReaderBytes) > maxReaderBytes) {
    runs = await executor.mapOnWorkers(groupAdjacentRuns(runs, maxReaderBytes, workerCount), async (runTask, group) => {
      if (group.length === 1) return group[0]!;
      const mergedRun = await runTask({
        kind: "merge",
        task: group.map(getFullRange),
        describe: () => ({ label: pluralize(group.length, "run") }),
      });
      for (const { location } of group) releaseBlock(location);
      return mergedRun;
    });
  }
  return runs;
}

/** Groups only as many runs as `maxReaderBytes` requires, since each merged byte is written and read once more. */
function groupAdjacentRuns<Run extends UnindexedRun>(
  runs: readonly Run[],
  maxReaderBytes: number,
  workerCount: number,
): Run[][] {
  let excessBytes = sumBy(runs, getReaderBytes) - maxReaderBytes;
  const maxGroupBytes = Math.min(maxReaderBytes, excessBytes / workerCount + getReaderBytes(runs[0]!));
  const groups: Run[][] = [];
  let groupBytes = 0;
  for (const run of runs) {
    const group = groups.at(-1);
    const readerBytes = getReaderBytes(run);
    if (group && excessBytes > 0 && (group.length < 2 || groupBytes + readerBytes <= maxGroupBytes)) {
      excessBytes -= Math.min(readerBytes, Math.max(...group.map(getReaderBytes)));
      groupBytes += readerBytes;
      group.push(run);
    } else {
      groups.push([run]);
      groupBytes = readerBytes;
    }
  }
  return groups;
}
