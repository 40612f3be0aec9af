const WAITING_INSPECTOR_FLAG = /(^|\s)--inspect-(brk|wait)(?![\w-])/;

/**
 * True if Node waited for a debugger at start-up. Tasks then run on the main thread, and user code is not copied into
 * generated code. `--inspect` alone does not count, since a server may always run with it.
 */
export function isDebugging(): boolean {
  return WAITING_INSPECTOR_FLAG.test([...process.execArgv, process.env.NODE_OPTIONS].join(" "));
}
