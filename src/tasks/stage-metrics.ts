import type { Finding } from "../diagnostics/finding.ts";
import type { KeyDistribution } from "../diagnostics/key-distribution.ts";
import { diagnosePartitioning } from "../diagnostics/partitioner-checks.ts";
import { assertDistinctDirectories, checkDynamicPartitionCount } from "../partitioners/dynamic-partitions.ts";
import type { JobSpec } from "../plan/job-spec.ts";
import { formatValue } from "../util/formatting.ts";
import { collectGarbageIfNeeded } from "../util/gc.ts";
import { sumBy } from "../util/numbers.ts";
import { Counters, sumCounters } from "./counters.ts";
import { mergeKeyStats } from "./key-stats.ts";
import type { PartitionResult, ReduceTaskResult } from "./reduce-task.ts";
import { ShuffleKeyLayout } from "./shuffle-key.ts";
import type { TaskResult, WrittenFile } from "./task.ts";

/** The metrics of one stage. None depends on the runner, or on how the work was divided among tasks. */
export interface StageMetrics {
  /** Hadoop's counters under Hadoop's names, then the job's own. */
  readonly counters: Readonly<Record<string, number>>;
  /** One entry for each part file of a stage with reducers. */
  readonly partitions: readonly PartitionFigures[];
  /** Diagnostics of the partitioning, such as skew. */
  readonly findings: readonly Finding[];
  /** Part files, then side outputs. */
  readonly files: readonly WrittenFile[];
}

/** Sums the accepted attempts of all tasks. The results of tasks that share a part file must be consecutive. */
export function aggregateTaskResults(
  job: JobSpec,
  reducers: number,
  mapResults: readonly TaskResult[],
  reduceResults: Iterable<ReduceTaskResult>,
): StageMetrics {
  const builder = new PartitionMetricsBuilder();
  const tasks: TaskResult[] = [...mapResults];
  for (const { partitions, counters, files } of reduceResults) {
    for (const partitionResult of partitions) builder.add(partitionResult);
    tasks.push({ counters, files });
  }
  const layout = new ShuffleKeyLayout(job, reducers);
  const { partitions, files, largest } = builder.finish(
    (group, { partitionValue }) => job.formatKey?.(partitionValue) ?? formatValue(layout.decodeKey(group)),
  );
  if (job.partitioner.columns) assertDistinctDirectories(partitions.values().map(({ file }) => file));
  const pairCount = sumBy(partitions, (partitionResult) => partitionResult.records);
  const keyCount = sumBy(partitions, (partitionResult) => partitionResult.keys);
  const shuffleCounters = new Counters();
  shuffleCounters.increment("COMBINE_INPUT_RECORDS", job.combine ? pairCount : 0);
  shuffleCounters.increment("COMBINE_OUTPUT_RECORDS", job.combine ? keyCount : 0);
  shuffleCounters.increment("REDUCE_INPUT_GROUPS", keyCount);
  shuffleCounters.increment("REDUCE_INPUT_RECORDS", job.combine ? keyCount : pairCount);
  shuffleCounters.increment(
    "REDUCE_OUTPUT_RECORDS",
    sumBy(partitions, (partitionResult) => partitionResult.outputRecords),
  );

  const isSideOutput = ({ name }: WrittenFile) => +name.startsWith("_");
  return {
    counters: sumCounters([shuffleCounters.getTotals(), ...tasks.map((task) => task.counters)], reducers),
    partitions,
    findings: diagnosePartitioning({ ...getKeyDistribution(job, reducers, largest), partitions }).map((finding) => ({
      ...finding,
      remedy: job.hints?.[finding.kind] ?? finding.remedy,
    })),
    files: files
      .concat(tasks.flatMap((task) => task.files))
      .filter(({ records }) => records > 0 || !job.output.isLazy)
      .sort((a, b) => isSideOutput(a) - isSideOutput(b) || (a.name < b.name ? -1 : 1)),
  };
}

/** The counts are exact, but `keys` has only the heavy hitters of each partition. */
export function getKeyDistribution(
  job: JobSpec,
  reducers: number,
  partitionResults: readonly PartitionResult[],
): KeyDistribution {
  const { partitionBytes } = new ShuffleKeyLayout(job, reducers);
  return {
    partitioner: job.partitioner,
    reducers,
    keyType: job.key!,
    values: job.combine ? "combined" : job.reduce ? "reduced" : "copied",
    partitions: partitionResults.map(({ partition, keyStats }) => ({
      index: partition,
      records: keyStats.recordCount,
      keys: keyStats.keyCount,
    })),
    keys: partitionResults.flatMap(({ partition, keyStats }) =>
      keyStats.heavyHitters.map(([group, records]) => ({
        encodedKey: group.slice(partitionBytes),
        partition,
        records,
      })),
    ),
  };
}

/** Keys would take most of the metrics' memory, so only the largest partitions list theirs. */
const MAX_PARTITIONS_WITH_KEYS = 1000;
const NO_KEYS = Object.freeze([]);

/** The metrics of one partition. */
export interface PartitionFigures {
  readonly index: number;
  /** The name of its part file, or of the first under `maxFileSize`, relative to the output directory. */
  readonly file: string;
  /**
   * Under `byColumn`, its value, as text. Under the `partitionBy` option of `Dataset.write`, its values, as a JSON array.
   * `index` is then the position of `file` among the sorted file names.
   */
  readonly value?: string | null;
  /** The pairs that `map` sent to it, counted before any `combine`. */
  readonly records: number;
  /** The number of distinct keys. */
  readonly keys: number;
  /** The records in its part file. */
  readonly outputRecords: number;
  /** The size of its part file. */
  readonly bytes: number;
  /**
   * Its five keys with the most pairs, formatted as literals and truncated to 200 characters. Empty except for the
   * 1,000 largest partitions.
   */
  readonly heaviestKeys: readonly { readonly key: string; readonly records: number }[];
}

type MutablePartitionFigures = { -readonly [Field in keyof PartitionFigures]: PartitionFigures[Field] };

/** Converts partition results to metrics one at a time, and retains the results of only the largest partitions. */
class PartitionMetricsBuilder {
  private readonly entries: MutablePartitionFigures[] = [];
  private readonly files: WrittenFile[] = [];
  private readonly largest: PartitionResult[] = [];
  /** The most recent partition, which further tasks may have written to. */
  private current: PartitionResult | undefined;

  add(result: PartitionResult): void {
    if (result.file.name === this.current?.file.name) this.current = mergePartitionResults(this.current, result);
    else {
      this.finishCurrent();
      this.current = result;
    }
  }

  /** Returns the metrics of all partitions, and the results of the largest, sorted by file name. */
  finish(formatKey: (group: string, partitionResult: PartitionResult) => string) {
    this.finishCurrent();
    this.trimLargest();
    const largest = this.largest.sort((a, b) => compareNames(a.file.name, b.file.name));
    const partitions = this.entries.sort((a, b) => compareNames(a.file, b.file));
    let largestIndex = 0;
    partitions.forEach((entry, index) => {
      if (entry.value !== undefined) entry.index = index;
      if (entry.file !== largest[largestIndex]?.file.name) return;
      const partitionResult = largest[largestIndex++]!;
      entry.heaviestKeys = partitionResult.keyStats.heavyHitters.map(([group, records]) => ({
        key: formatKey(group, partitionResult),
        records,
      }));
    });
    return { partitions, files: this.files, largest };
  }

  private finishCurrent(): void {
    if (this.current === undefined) return;
    checkDynamicPartitionCount(this.entries.push(createEntry(this.current)));
    for (const file of [this.current.file, ...(this.current.laterFiles ?? [])]) this.files.push(file);
    if (this.largest.push(this.current) > 2 * MAX_PARTITIONS_WITH_KEYS) this.trimLargest();
  }

  private trimLargest(): void {
    this.largest.sort(
      (a, b) => b.keyStats.recordCount - a.keyStats.recordCount || compareNames(a.file.name, b.file.name),
    );
    this.largest.splice(MAX_PARTITIONS_WITH_KEYS);
    collectGarbageIfNeeded();
  }
}

function compareNames(a: string, b: string): number {
  return a < b ? -1 : 1;
}

/** Two literals, since an object that is built by spreading takes twice the memory. */
function createEntry({
  partition: index,
  partitionValue: value,
  file: firstFile,
  laterFiles = [],
  keyStats,
}: PartitionResult): MutablePartitionFigures {
  const file = firstFile.name;
  const outputRecords = firstFile.records + sumBy(laterFiles, ({ records }) => records);
  const bytes = firstFile.bytes + sumBy(laterFiles, ({ bytes }) => bytes);
  const { recordCount: records, keyCount } = keyStats;
  return value === undefined
    ? { index, file, records, keys: keyCount, outputRecords, bytes, heaviestKeys: NO_KEYS }
    : { index, file, value, records, keys: keyCount, outputRecords, bytes, heaviestKeys: NO_KEYS };
}

function mergePartitionResults(earlier: PartitionResult, later: PartitionResult): PartitionResult {
  const { name, bytes, records } = later.file;
  const file = { name, bytes: earlier.file.bytes + bytes, records: earlier.file.records + records };
  return { ...later, file, keyStats: mergeKeyStats(earlier.keyStats, later.keyStats) };
}
