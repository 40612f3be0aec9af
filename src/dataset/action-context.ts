// How an action reports to whoever started it: a script, or a command that runs a module's `Dataset`.
import { dirname } from "node:path";
import { ENGINE_PATH } from "../bundler/job-script.ts";
import { rethrowWithOptionNames } from "../driver/option-names.ts";
import type { RunOptions } from "../driver/options.ts";
import { MapshardError } from "../util/errors.ts";
import { addClosureContext } from "./capture/error-context.ts";
import { commandScope } from "./command-scope.ts";

export function writeLog(text: string, { onLog }: Pick<RunOptions, "onLog">): void {
  if (onLog) onLog(text);
  else process.stderr.write(text);
}

/** Throws `error` as the caller should see it: with the frames of the user's code, and for a script with names of options. */
export function rethrowActionError(error: unknown): never {
  if (!(error instanceof MapshardError) || Object.getOwnPropertyDescriptor(error, "details")?.enumerable === false)
    throw error;
  const locatedError = addClosureContext(error);
  if (commandScope.getStore()) throw locatedError;
  try {
    rethrowWithOptionNames(locatedError);
  } catch (renamedError) {
    throw createActionError(renamedError as MapshardError);
  }
}

/** Node prints the stack and the enumerable properties of an uncaught error, which would bury the message. */
function createActionError({ details, cause }: MapshardError): MapshardError {
  const actionError = new MapshardError(details, cause === undefined ? undefined : { cause });
  const header = String(actionError);
  const frames = actionError.stack?.slice(header.length).match(/^ {4}at .*$/gm) ?? [];
  const callerFrames = frames.filter(
    (frame) => !frame.includes(dirname(ENGINE_PATH)) && !/[( ]node:|<anonymous>\)$/.test(frame),
  );
  actionError.stack = [header, ...callerFrames].join("\n");
  return Object.defineProperty(actionError, "details", { enumerable: false });
}
