// Runs a Streaming program: its process group, back-pressure on its pipes, its exit code and its standard error.

import { type ChildProcess, spawn } from "node:child_process";
import type { EventEmitter } from "node:events";
import { constants } from "node:os";
import type { Duplex, Readable, Writable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { MAX_RECORD_BYTES } from "../../formats/text-chunk.ts";
import { createJobError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { formatSize, KB } from "../../util/numbers.ts";
import { LineBatch, PairReader } from "./line-protocol.ts";
import type { Pair } from "./pair.ts";
import type { ProgramSpec } from "./spec.ts";
import type { TaskEnvironment } from "./task-environment.ts";

/** Time to wait for a failed program's standard error to close. A descendant process may hold it open. */
const STDERR_CLOSE_TIMEOUT_MS = 500;
const SIGNAL_EXIT_CODE_BASE = 128;
const EXEC_FAILURE_EXIT_CODES = [126, 127];

const { port1: closedPort } = new MessageChannel();
closedPort.close();

/** Consumes all available pairs of `Subprocess.output`. The result is awaited. */
export type ConsumeOutput = () => unknown;

/**
 * One execution of a mapper, combiner or reducer. Its output is read only during `flush` and `finish`, which bounds
 * the buffered output and keeps every `emit` inside a callback of the task.
 */
export class Subprocess {
  readonly output: PairReader;
  private readonly program: ProgramSpec;
  private readonly environment: TaskEnvironment;
  private readonly pipes: ProcessPipes;
  private readonly batch: LineBatch;
  private readonly reporter: StderrReporter;
  private readonly pendingChunks: Buffer[] = [];
  /** Counts standard output, standard error and the wrapper shell. */
  private openHandleCount = 3;
  private exitCode: number | undefined;
  private isStdinClosed = false;
  private failure: unknown;
  private wake = () => {};

  constructor(program: ProgramSpec, environment: TaskEnvironment, count: IncrementCounter) {
    this.program = program;
    this.environment = environment;
    this.batch = new LineBatch(program.stdin);
    this.output = new PairReader(program.stdout);
    this.reporter = new StderrReporter(environment.launch.reporterPrefix, count);
    this.pipes = spawnInProcessGroup(program.argv, environment.cwd, environment.variables);
    this.addListeners();
  }

  /** Returns whether the batch is full, in which case the caller must `flush`. */
  write(pair: Pair): boolean {
    return this.batch.add(pair);
  }

  /** Writes the batch. Reads output concurrently, because a program that blocks on its output stops reading. */
  async flush(consume: ConsumeOutput): Promise<void> {
    do {
      if (!this.isStdinClosed) await this.send(this.batch.getBytes(), consume);
    } while (this.batch.reset());
  }

  async finish(consume: ConsumeOutput): Promise<void> {
    await this.flush(consume);
    this.pipes.stdin.end();
    await this.waitForExit(consume);
    this.pipes.controlSocket.destroy();
    this.output.finish();
    await consume();
  }

  private async send(lines: Buffer, consume: ConsumeOutput): Promise<void> {
    let isWritten = false;
    this.pipes.stdin.write(lines, (error) => {
      this.isStdinClosed = Boolean(error);
      isWritten = true;
      this.wake();
    });
    await this.readOutputUntil(consume, () => isWritten);
    if (this.isStdinClosed) await this.waitForExit(consume);
  }

  private async waitForExit(consume: ConsumeOutput): Promise<void> {
    await this.readOutputUntil(consume, () => this.openHandleCount === 0 && this.exitCode !== undefined);
    if (this.hasFailed()) throw this.createExitError();
  }

  private async readOutputUntil(consume: ConsumeOutput, isDone: () => boolean): Promise<void> {
    const { output, pipes, pendingChunks } = this;
    for (;;) {
      if (this.failure) throw this.failure;
      const chunk = pendingChunks.shift();
      if (chunk !== undefined) {
        output.push(chunk);
        freeBuffer(chunk);
        pipes.stdout.resume();
        if (output.partialLineBytes > MAX_RECORD_BYTES)
          throw this.createError(`wrote a line longer than ${formatSize(MAX_RECORD_BYTES)}`);
        await consume();
      } else if (isDone()) return;
      else
        await new Promise<void>((resolve) => {
          this.wake = resolve;
        });
    }
  }

  private addListeners(): void {
    const { process, stdin, stdout, stderr, controlSocket } = this.pipes;
    for (const source of [process, stdout, stderr, controlSocket]) {
      this.on(source, "error", ({ message }: Error) => {
        throw this.createError(`could not be run (${message})`);
      });
    }
    // Write errors are handled by the callback in `send`.
    stdin.on("error", () => {});
    this.on(stdout, "data", (chunk: Buffer) => this.pendingChunks.push(chunk) > 1 && stdout.pause());
    this.on(stderr, "data", (chunk: Buffer) => this.reporter.push(chunk));
    this.on(controlSocket, "data", (code: Buffer) => this.recordExit(Number(code.toString())));
    this.on(stdout, "end", () => this.openHandleCount--);
    this.on(stderr, "end", () => {
      this.openHandleCount--;
      this.reporter.finish();
    });
    this.on(process, "exit", () => {
      this.openHandleCount--;
      if (process.signalCode) this.recordExit(SIGNAL_EXIT_CODE_BASE + constants.signals[process.signalCode]);
    });
  }

  /** Adds a listener that records its exception in `failure`, and then wakes `readOutputUntil`. */
  private on<Detail>(source: EventEmitter, event: string, handle: (detail: Detail) => unknown): void {
    source.on(event, (detail: Detail) => {
      try {
        handle(detail);
      } catch (error) {
        this.failure ??= error;
      }
      this.wake();
    });
  }

  private recordExit(code: number): void {
    this.exitCode ??= code;
    if (!this.hasFailed()) return;
    const onTimeout = () => {
      this.failure ??= this.createExitError();
      this.wake();
    };
    setTimeout(onTimeout, STDERR_CLOSE_TIMEOUT_MS).unref();
  }

  private hasFailed(): boolean {
    return this.exitCode !== 0 && this.environment.launch.isNonZeroExitFailure;
  }

  private createExitError(): Error {
    const code = this.exitCode!;
    const signal = Object.entries(constants.signals).find(([, number]) => SIGNAL_EXIT_CODE_BASE + number === code)?.[0];
    const remedy = EXEC_FAILURE_EXIT_CODES.includes(code)
      ? "Check that the program and its #! line's interpreter exist, and that the line does not end in CRLF."
      : undefined;
    return this.createError(`exited with code ${code}${signal ? ` (${signal})` : ""}`, remedy);
  }

  private createError(description: string, remedy?: string): Error {
    const { role, command } = this.program;
    const tail = this.reporter.getTail().map((line) => `\n  | ${line.replaceAll("\t", "  ")}`);
    const stderrTail = tail.length > 0 ? ` Its standard error ends:${tail.join("")}` : "";
    // Input is buffered, so the task's current record is not the one on which the program failed.
    const emptyLocation = { file: undefined, offset: undefined, record: undefined, key: undefined };
    return createJobError(
      `The ${role} ${formatValue(command)} ${description}, on ${this.environment.description}.${stderrTail}`,
      remedy,
      emptyLocation,
    );
  }
}

/**
 * Frees a chunk's memory immediately, by transferring it to a closed port. Node allocates a buffer for each chunk, and
 * tens of megabytes of them would accumulate between garbage collections.
 */
function freeBuffer({ buffer }: Buffer): void {
  closedPort.postMessage(undefined, [buffer as ArrayBuffer]);
}

/**
 * Connects the program's file descriptors. Its arguments are passed as "$@", so the shell never parses them.
 *
 * Descriptor 3 is the control socket, which returns the exit code. When the worker's end closes, whether by a failure,
 * SIGINT or SIGKILL, `read` returns and the process group is killed.
 *
 * Node connects a child by sockets, for which opening `/dev/stdin` or `/dev/stderr` fails. Each `cat` inserts a pipe.
 */
const WRAPPER_SCRIPT = `
{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 &
{ { command -p cat | { exec "$@" 3>&- 4>&-; }; echo $? >&3; } 2>&1 >&4 | command -p cat >&2; } 4>&1 | command -p cat`;

interface ProcessPipes {
  readonly process: ChildProcess;
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Receives the program's exit code. Destroying it kills the process group. */
  readonly controlSocket: Duplex;
}

function spawnInProcessGroup(argv: readonly string[], cwd: string, env: NodeJS.ProcessEnv): ProcessPipes {
  const stdio = ["pipe", "pipe", "pipe", "pipe"] as const;
  const child = spawn("/bin/sh", ["-c", WRAPPER_SCRIPT, "sh", ...argv], {
    cwd,
    env,
    stdio: [...stdio],
    detached: true,
  });
  const [stdin, stdout, stderr, controlSocket] = child.stdio ?? [];
  return { process: child, stdin: stdin!, stdout: stdout!, stderr: stderr!, controlSocket: controlSocket as Duplex };
}

const MAX_STDERR_LINE_LENGTH = 64 * KB;
const MAX_TAIL_LINES = 20;
const MAX_TAIL_LENGTH = 4 * KB;
const COUNTER_PATTERN = /^counter:([^,]*),([^,]*),([+-]?\d+)$/;

type IncrementCounter = (name: string, amount: number) => void;

/** Parses `reporter:` lines in a program's standard error. Logs the other lines, and keeps their tail for errors. */
class StderrReporter {
  private readonly decoder = new StringDecoder();
  private readonly prefix: string;
  private readonly count: IncrementCounter;
  private partialLine = "";
  private tailText = "";

  constructor(prefix: string, count: IncrementCounter) {
    this.prefix = prefix;
    this.count = count;
  }

  push(chunk: Buffer): void {
    const lines = (this.partialLine + this.decoder.write(chunk)).split(/\r\n?|\n/);
    this.partialLine = lines.at(-1)!.length > MAX_STDERR_LINE_LENGTH ? "" : lines.pop()!;
    this.processLines(lines);
  }

  finish(): void {
    this.processLines([this.partialLine + this.decoder.end()].filter(Boolean));
    this.partialLine = "";
  }

  getTail(): string[] {
    return this.tailText.split("\n").filter(Boolean).slice(-MAX_TAIL_LINES);
  }

  private processLines(lines: string[]): void {
    let log = "";
    for (const line of lines) if (!this.parseReporterLine(line)) log += `${line}\n`;
    if (log === "") return;
    this.tailText = (this.tailText + log).slice(-MAX_TAIL_LENGTH);
    process.stderr.write(log);
  }

  /** Returns false unless `line` is a valid counter or status report. Hadoop also logs malformed reports. */
  private parseReporterLine(line: string): boolean {
    if (!line.startsWith(this.prefix)) return false;
    const report = line.slice(this.prefix.length).trimEnd();
    const [, group, name, amount] = COUNTER_PATTERN.exec(report) ?? [];
    if (amount === undefined) return report.startsWith("status:");
    this.count(`${group!.trimStart()}.${name}`, Number(amount));
    return true;
  }
}
