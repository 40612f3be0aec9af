import { join } from "node:path";
import { explainJob } from "mapshard";
import { createProject } from "../support/jobs.js";

export function explainDefinition(definition, input, options = {}) {
  const directory = createProject(definition, input);
  return explainJob(join(directory, "job.ts"), { input: join(directory, "in"), ...options });
}

export const getFindingKinds = ({ findings }) => findings.map(({ kind }) => kind);

/** Job fields that emit each line as a key. */
export const TEXT_KEYS = "key: t.text, value: t.int, map: (line, emit) => emit(line, 1)";
export const INT_KEYS = "key: t.int, value: t.int, map: (line, emit) => emit(parseInt(line), 1)";
export const COUNT = "reduce: (key, values, emit) => emit(key, values.toArray().length)";

/** Lengthens a line, so that few lines exceed the size up to which `explain` reads all input. */
export const PADDING = " ".repeat(60);
