/** A YARN application. */
export interface Application {
  readonly id: string;
  /** Its tracking page, with the logs of its tasks. */
  readonly url: string;
}

/** What `onProgress` receives. */
export interface Progress {
  /** `read` occurs only while a pipe is copied for a stage that needs all of it first, such as a map-only one. */
  readonly phase: "read" | "map" | "reduce" | "commit";
  /** The completed fraction of the phase, from 0 to 1. It is 0 until a piped input has ended. */
  readonly fraction: number;
  /** The bytes that the phase has processed. */
  readonly bytes: number;
  /** The bytes that the phase has to process. Absent until a piped input has ended, and for `commit`. */
  readonly totalBytes?: number;
  /** The input records that have been mapped, or the emitted pairs that have been reduced. Absent on a cluster. */
  readonly records?: number;
  /** The mean rate of `records` since the phase started. */
  readonly recordsPerSecond?: number;
  /** An estimate for the phase, at its mean rate. Absent while `fraction` is 0. */
  readonly remainingSeconds?: number;
  /** In a chain: the running stage, counted from 1. */
  readonly stage?: number;
  /** In a chain: the number of stages. */
  readonly stages?: number;
  /** The `name` of the running stage's job, if it has one. */
  readonly stageName?: string;
  /** On a cluster, once the stage has been submitted. */
  readonly application?: Application;
}

export interface StageListener {
  onProgress(progress: Progress): void;
  /** Receives the text that user code prints. */
  onLog(text: string): void;
}

/** Sums the progress of one phase's tasks. */
export class ProgressTracker {
  private readonly phase: Progress["phase"];
  private readonly listener: StageListener;
  private readonly getTotalBytes: () => number;
  private readonly totalRecords: number;
  private completedBytes = 0;
  private completedRecords = 0;

  /** Each total is Infinity while it is unknown. */
  constructor(phase: Progress["phase"], listener: StageListener, getTotalBytes: () => number, totalRecords = Infinity) {
    this.phase = phase;
    this.listener = listener;
    this.getTotalBytes = getTotalBytes;
    this.totalRecords = totalRecords;
    this.add(0, 0);
  }

  /** The counts are negative for work that must be repeated. */
  readonly add = (byteCount: number, recordCount: number): void => {
    this.completedBytes += byteCount;
    this.completedRecords += recordCount;
    const { phase, completedRecords: records } = this;
    const bytes = Math.max(Math.round(this.completedBytes), 0);
    const totalBytes = this.getTotalBytes();
    // In a reduce phase bytes lag behind records, and records omit those that a top-N has dropped.
    const fraction = Math.min(Math.max(bytes / (totalBytes || 1), records / (this.totalRecords || 1)), 1);
    this.listener.onProgress({ phase, fraction, bytes, records, ...(totalBytes < Infinity && { totalBytes }) });
  };
}

/** Returns a function that adds the rate and the remaining time to each event of one stage, from the mean of its phase. */
export function createRateEstimator(): (progress: Progress) => Progress {
  let currentPhase: Progress["phase"] | undefined;
  let startTime = 0;
  return (progress) => {
    const { phase, fraction, records } = progress;
    if (phase !== currentPhase) [currentPhase, startTime] = [phase, performance.now()];
    const seconds = (performance.now() - startTime) / 1000;
    return {
      ...progress,
      ...(records !== undefined && { recordsPerSecond: records / (seconds || 1) }),
      ...(fraction > 0 && { remainingSeconds: (seconds * (1 - fraction)) / fraction }),
    };
  };
}
