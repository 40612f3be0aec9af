import type { Finding } from "../../diagnostics/finding.ts";
import type { StepExamples } from "../../tasks/dry-run/example-collector.ts";
import type { MapDescription } from "../../tasks/dry-run/map-description.ts";
import type { PartitionFigures } from "../../tasks/stage-metrics.ts";
import type { JobResult } from "../job-result.ts";

/** The result of `explainJob`, which `mapshard explain --json` prints. */
export interface Explanation
  extends Pick<JobResult, "version" | "job" | "name" | "reducers" | "partitioner" | "notes"> {
  /** False if a run would fail. The first of `findings` then has the error. */
  readonly ok: boolean;
  readonly input: { readonly files: number; readonly bytes: number };
  /**
   * What was read:
   * - `all`: the entire input.
   * - `sample`: byte ranges from all of the input.
   * - `start`: a prefix of non-splittable files.
   * - `derived`: an earlier stage's output for less than its entire input.
   */
  readonly coverage: "all" | "sample" | "start" | "derived";
  /** The records that were mapped, the size of their byte ranges, and the number of ranges that had records. */
  readonly read: { readonly records: number; readonly bytes: number; readonly places: number };
  /** For each input: the columns that a run decodes, and whether it fuses the map. */
  readonly maps: readonly MapDescription[];
  readonly steps: StepExamples;
  /** If `coverage` is `sample`, `records` is an estimate for the entire input. `keys` counts only the sampled keys. */
  readonly partitions: readonly Omit<PartitionFigures, "bytes" | "outputRecords">[];
  readonly findings: readonly Finding[];
  /** For a `Dataset`, which is planned but not dry-run: the text of its `explain`. All counts are then 0. */
  readonly plan?: string;
  /** The stages before this one, which is the final stage or the first that fails. */
  readonly stages?: readonly Explanation[];
}
