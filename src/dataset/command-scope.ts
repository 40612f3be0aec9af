import { AsyncLocalStorage } from "node:async_hooks";
import type { DriverOptions } from "../driver/run-job.ts";

interface CommandContext {
  readonly modulePath: string;
  readonly driverOptions: DriverOptions;
}

/** Set while `mapshard run`, `mapshard explain` or a driver process runs an action. It then needs no further process. */
export const commandScope = new AsyncLocalStorage<CommandContext>();
