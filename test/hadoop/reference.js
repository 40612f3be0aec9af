import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { HADOOP, readFiles, readJson } from "../support/jobs.js";

/** The names of the cases under `directory` in the Hadoop fixtures. */
export function listCases(directory) {
  const files = readdirSync(join(HADOOP, directory), { recursive: true }).map((name) => name.replaceAll("\\", "/"));
  return files.filter((name) => name.endsWith("/case.json")).map((name) => `${directory}/${name.slice(0, -10)}`);
}

/** A case's `case.json`, with the bytes of its `inputs` and, as Latin-1, of the files that Hadoop wrote. */
export function loadReferenceCase(name) {
  const directory = join(HADOOP, name);
  const description = readJson(directory, "case.json");
  const expectedDirectory = join(directory, description.expectedInInputOrder ?? "expected");
  const inputs = Object.entries(
    description.input === null ? {} : readFiles(join(directory, description.input), "latin1"),
  );
  return {
    ...description,
    inputs: Object.fromEntries(inputs.map(([file, bytes]) => [file, Buffer.from(bytes, "latin1")])),
    expected: existsSync(expectedDirectory) ? readFiles(expectedDirectory, "latin1") : undefined,
  };
}
