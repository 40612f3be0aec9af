// The figures of each stage that the summary's table and the report's graph both show.
import type { SavedStage } from "./saved-job.ts";

type StageFields = Pick<SavedStage, "startedAt" | "seconds" | "counters" | "shuffle">;

export interface StageOverview<Stage> {
  readonly stage: Stage;
  /** From the start of the run. */
  readonly startSeconds: number;
  readonly seconds: number;
  readonly inputRowCount: number;
  readonly outputRowCount: number;
  /** False for a map-only stage. */
  readonly hasShuffle: boolean;
}

/** `run` is also the final stage. Its times are those of the entire run, so that stage starts where the previous one ends. */
export function listStageOverviews<Stage extends StageFields>(
  run: Stage & { readonly stages?: readonly Stage[] },
): StageOverview<Stage>[] {
  let previousEndSeconds = 0;
  return [...(run.stages ?? []), run].map((stage) => {
    const { MAP_INPUT_RECORDS = 0, MAP_OUTPUT_RECORDS = 0, REDUCE_OUTPUT_RECORDS } = stage.counters;
    const isFinal = stage === run;
    const startSeconds = isFinal
      ? previousEndSeconds
      : (Date.parse(stage.startedAt) - Date.parse(run.startedAt)) / 1000;
    const seconds = isFinal ? Math.max(run.seconds - startSeconds, 0) : stage.seconds;
    previousEndSeconds = startSeconds + seconds;
    return {
      stage,
      startSeconds,
      seconds,
      inputRowCount: MAP_INPUT_RECORDS,
      outputRowCount: REDUCE_OUTPUT_RECORDS ?? MAP_OUTPUT_RECORDS,
      hasShuffle: REDUCE_OUTPUT_RECORDS !== undefined,
    };
  });
}
