import type { Progress } from "../scheduler/progress.ts";
import { escapeControlCharacters, formatCount } from "../util/formatting.ts";
import { formatSize } from "../util/numbers.ts";
import { formatBar, formatStageName } from "./terminal.ts";

const BAR_WIDTH = 20;
const COUNT_SUFFIXES = ["", "k", "M", "G", "T"];
/** A shorter job shows no progress. */
const FIRST_FRAME_DELAY_MS = 300;
const FRAME_INTERVAL_MS = 100;
const LINE_INTERVAL_MS = 2000;

type LogUpdate = ReturnType<typeof import("log-update").createLogUpdate>;

/** Shows a job's progress on standard error: as an animated bar on a TTY, and otherwise as a line every few seconds. */
export class ProgressDisplay {
  private readonly startTime = performance.now();
  private progress: Progress | undefined;
  private logUpdate: LogUpdate | undefined;
  private timer: NodeJS.Timeout | undefined;
  /** Whether the job's last log text ended without a newline, in which case a frame would overwrite it. */
  private hasPartialLine = false;

  constructor() {
    const isInteractive = process.stderr.isTTY && process.env.TERM !== "dumb";
    this.timer = isInteractive
      ? setTimeout(() => this.startAnimation(), FIRST_FRAME_DELAY_MS)
      : setInterval(() => this.printLine(), LINE_INTERVAL_MS);
  }

  readonly onProgress = (progress: Progress): void => {
    const { application } = progress;
    if (application && application.id !== this.progress?.application?.id)
      this.onLog(`Submitted ${escapeControlCharacters(`${application.id}: ${application.url}`)}\n`);
    this.progress = progress;
  };

  /** Prints the job's console output above the progress bar. */
  readonly onLog = (text: string): void => {
    this.logUpdate?.clear();
    process.stderr.write(text);
    this.hasPartialLine = !text.endsWith("\n");
  };

  close(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.logUpdate?.clear();
  }

  private async startAnimation(): Promise<void> {
    const { createLogUpdate } = await import("log-update");
    if (this.timer === undefined) return;
    // Hiding the cursor would install signal handlers that race with those of `runInTerminal`.
    const logUpdate = createLogUpdate(process.stderr, { showCursor: true });
    this.logUpdate = logUpdate;
    this.timer = setInterval(() => {
      const { progress } = this;
      if (progress && !this.hasPartialLine) logUpdate(this.formatLine(progress, true));
    }, FRAME_INTERVAL_MS);
  }

  private printLine(): void {
    if (this.progress) process.stderr.write(`${this.formatLine(this.progress, false)}\n`);
  }

  private formatLine(progress: Progress, hasBar: boolean): string {
    const { phase, fraction, bytes, totalBytes, records, recordsPerSecond, remainingSeconds, stage } = progress;
    const bar = hasBar ? `${formatBar(fraction, BAR_WIDTH).padEnd(BAR_WIDTH, "·")} ` : "";
    const fields = [
      stage !== undefined && `stage ${stage}/${progress.stages}${formatStageName(progress.stageName)}`,
      phase.padEnd(6) + (totalBytes === undefined ? "" : ` ${bar}${`${Math.floor(fraction * 100)}%`.padStart(4)}`),
      // A reduce task counts its bytes only at the end of each key range.
      (phase !== "reduce" || records === undefined) && formatSize(bytes),
      records !== undefined && `${formatCompactCount(records)} ${records === 1 ? "record" : "records"}`,
      recordsPerSecond !== undefined && `${formatCompactCount(recordsPerSecond)}/s`,
      formatDuration((performance.now() - this.startTime) / 1000),
      remainingSeconds !== undefined && `${formatDuration(Math.ceil(remainingSeconds))} left`,
    ];
    return fields.filter((field) => field !== false).join("  ");
  }
}

/** `0.25`, `1,234`, `12.3k`, `4.56M`. */
function formatCompactCount(count: number): string {
  if (count < 10_000) return formatCount(count < 10 ? +count.toPrecision(2) : Math.round(count));
  const rounded = +count.toPrecision(3);
  const power = Math.min(Math.floor(Math.log10(rounded) / 3), COUNT_SUFFIXES.length - 1);
  return `${rounded / 1000 ** power}${COUNT_SUFFIXES[power]}`;
}

/** `0:07`, `12:34`, `1:02:03`. */
function formatDuration(totalSeconds: number): string {
  const [hours, minutes, seconds] = [totalSeconds / 3600, (totalSeconds / 60) % 60, totalSeconds % 60].map(Math.floor);
  const pad = (value: number | undefined) => String(value).padStart(2, "0");
  return `${hours ? `${hours}:${pad(minutes)}` : minutes}:${pad(seconds)}`;
}
