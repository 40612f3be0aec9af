// Starts the driver process of an action before the action has loaded its planner, read its closures or listed its sources.
// Until the workers run, a second core would otherwise be idle.
import { statSync } from "node:fs";
import { DriverChild } from "../driver/driver-child.ts";
import { ignoreErrors } from "../storage/local/disk.ts";
import { isObjectPath, isRemotePath } from "../storage/paths.ts";
import { isDebugging } from "../util/debugging.ts";
import { MB } from "../util/numbers.ts";
import type { ActionOptions } from "./action-options.ts";
import { commandScope } from "./command-scope.ts";
import { type LogicalNode, listNodes } from "./logical-plan.ts";

/** The calling thread finishes this much stored input in less time than a driver process takes to start. */
export const MAX_INLINE_INPUT_BYTES = MB;

/** The processes that no action has acquired yet. */
const idleChildren: DriverChild[] = [];

/** An action reaches `acquireDriver` without waiting for I/O, so a process that is still idle after that is killed. */
export function prestartDriver(root: LogicalNode, options: ActionOptions): void {
  if (!expectsDriverProcess(root, options)) return;
  idleChildren.push(new DriverChild());
  setImmediate(() => {
    for (const child of idleChildren.splice(0)) child.kill();
  });
}

/** Returns a process for the caller to dispose of, if the plan will probably need one. */
export function acquireDriver(root: LogicalNode, options: ActionOptions): DriverChild | undefined {
  return expectsDriverProcess(root, options) ? (idleChildren.shift() ?? new DriverChild()) : undefined;
}

/** True under a debugger, whose breakpoints are in the program's own functions, and not in restored copies. */
export function usesOriginalCallbacks({ runner = "local" }: ActionOptions): boolean {
  return runner === "local" && isDebugging();
}

/** A guess from the paths of the sources, before they are listed. */
function expectsDriverProcess(root: LogicalNode, options: ActionOptions): boolean {
  if (commandScope.getStore() !== undefined || usesOriginalCallbacks(options)) return false;
  const paths = listNodes(root).flatMap((node) =>
    node.kind === "source" && node.source.kind === "files" ? node.source.paths : [],
  );
  const isLarge = (path: string | URL) => (ignoreErrors(() => statSync(path).size) ?? 0) > MAX_INLINE_INPUT_BYTES;
  return paths.some((path) => isRemotePath(String(path)) || isObjectPath(String(path)) || isLarge(path));
}
