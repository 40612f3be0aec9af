// Compiles jobs against the built declarations, as a user's project would. They come from `npm run build -- --types`.
import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTempDirectory, ROOT } from "../support/jobs.js";

const OPTIONS = {
  strict: true,
  module: "nodenext",
  noEmit: true,
  declaration: true,
  allowImportingTsExtensions: true,
};

const MISTAKE_FILES = ["test/types/mistakes.ts", "test/types/dataset-mistakes.ts"];
/** For rows of six columns, including the error's location. */
const MAX_DATASET_ERROR_LENGTH = 450;

/** The compiler's errors for copies of `directories`: `[file, line, message]`. */
function getCompileErrors(type, directories, target = "es2022") {
  const cwd = createTempDirectory({
    "package.json": JSON.stringify({ type }),
    "tsconfig.json": JSON.stringify({ compilerOptions: { ...OPTIONS, target } }),
  });
  for (const directory of directories) cpSync(join(ROOT, directory), join(cwd, directory), { recursive: true });
  mkdirSync(join(cwd, "node_modules/@types"), { recursive: true });
  symlinkSync(ROOT, join(cwd, "node_modules/mapshard"), "junction");
  for (const name of ["valibot", "xxhash-wasm", "@types/woothee"])
    symlinkSync(join(ROOT, "node_modules", name), join(cwd, "node_modules", name), "junction");
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  const { stdout, stderr } = spawnSync(process.execPath, [tsc, "--pretty", "false"], { cwd, encoding: "utf8" });
  expect(stderr).toBe("");
  const messages = stdout.split(/\n(?=\S)/).filter(Boolean);
  return messages.map((message) => [...(/^(.*?)\((\d+),/.exec(message)?.slice(1) ?? ["", ""]), message]);
}

describe.each(["module", "commonjs"])("in a project of type %s", (type) => {
  test("types reach every callback, and each mistake is rejected on its own line", () => {
    const errors = getCompileErrors(type, ["test/types"]);
    expect(errors.filter(([file]) => !MISTAKE_FILES.includes(file))).toEqual([]);
    for (const path of MISTAKE_FILES) {
      for (const [index, source] of readFileSync(join(ROOT, path), "utf8").split("\n").entries()) {
        const messages = errors.filter(([file, line]) => file === path && Number(line) === index + 1).join("\n");
        const expectedMessage = /; \/\/ (.*)/.exec(source)?.[1];
        if (expectedMessage === undefined) expect(messages, source).toBe("");
        else expect(messages, source).toContain(expectedMessage);
      }
    }
    const datasetErrors = errors.filter(([file]) => file.includes("dataset"));
    expect(datasetErrors.filter(([, , message]) => message.length > MAX_DATASET_ERROR_LENGTH)).toEqual([]);
  });
});

test("the examples and the benchmark's jobs compile", () => {
  expect(getCompileErrors("module", ["examples", "bench/jobs"], "esnext")).toEqual([]);
});
