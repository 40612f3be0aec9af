import { closeSync, constants, open, openSync } from "node:fs";
import { addAbortSignal, type Readable } from "node:stream";
import { promisify } from "node:util";
import { STANDARD_STREAM } from "../file-system.ts";
import { ignoreErrors, toDiskError } from "./disk.ts";

const ABORT_POLL_INTERVAL_MS = 20;

/** Yields the bytes of standard input or of a named pipe. `signal` aborts the wait for an idle writer. */
export async function* readPipe(path: string, signal: AbortSignal): AsyncIterable<Buffer> {
  try {
    yield* addAbortSignal(signal, path === STANDARD_STREAM ? process.stdin : await openNamedPipe(path, signal));
  } catch (error) {
    throw toDiskError(error, "read", path);
  }
}

/** Opens `path` as a socket, since a blocked file read in the thread pool would prevent the process from exiting. */
async function openNamedPipe(path: string, signal: AbortSignal): Promise<Readable> {
  // `open` blocks until the pipe has a writer, so after an abort this opens it for writing. That fails with ENXIO if
  // `open` has not started yet, so it is repeated.
  const unblockOpen = () => ignoreErrors(() => closeSync(openSync(path, constants.O_WRONLY | constants.O_NONBLOCK)));
  using _abortPoll = setInterval(() => signal.aborted && unblockOpen(), ABORT_POLL_INTERVAL_MS);
  const fd = await promisify(open)(path, "r");
  const { Socket } = await import("node:net");
  return new Socket({ fd, readable: true, writable: false });
}
