import { spawnSync } from "node:child_process";
import { availableParallelism } from "node:os";

const engine = {
  name: "pipeline",
  title: "Shell pipeline",
  installHint: "It needs GNU sort.",
  getVersion: () => /\(GNU coreutils\) (\S+)/.exec(spawnSync("sort", ["--version"], { encoding: "utf8" }).stdout)?.[1],
};

// When it reads a pipe, sort defaults to a small buffer and one thread. 25% equals mapshard's default memory budget.
const SORT = `LC_ALL=C sort --buffer-size=25% --parallel=${availableParallelism()} --temporary-directory=.`;

/** `mapper | sort | reducer`. */
export const useShellPipeline = (mapper, reducer) => ({
  engine,
  getCommand: (input, output) => [
    "bash",
    "-o",
    "pipefail",
    "-c",
    `${mapper} <"$1" | ${SORT} | ${reducer} >"$2"`,
    "-",
    input,
    output,
  ],
});
