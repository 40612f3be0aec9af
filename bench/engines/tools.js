import { spawnSync } from "node:child_process";
import { availableParallelism } from "node:os";

const createVersionGetter = (tool) => () =>
  /\d[\d.]*/.exec(spawnSync(tool, ["--version"], { encoding: "utf8" }).stdout)?.[0];

const MILLER = {
  name: "miller",
  title: "Miller",
  installHint: "Run `apt install miller`.",
  getVersion: createVersionGetter("mlr"),
};
const SORT = {
  name: "sort",
  title: "GNU sort",
  installHint: "Install coreutils.",
  getVersion: createVersionGetter("sort"),
};

/** Runs `script` with `sh`. `$1` is the input path and `$2` the output path. */
const useShellScript = (engine, script) => ({
  engine,
  getCommand: (input, output) => ["sh", "-c", script, "sh", input, output],
});

export const useMiller = (args) => useShellScript(MILLER, `exec mlr ${args} "$1" > "$2"`);

export const useMillerSplit = (flags, column) =>
  useShellScript(MILLER, `mkdir "$2" && exec mlr ${flags} split -g ${column} --prefix "$2/part" "$1"`);

export const useGnuSort = (keys) =>
  useShellScript(
    SORT,
    `LC_ALL=C exec sort --buffer-size=25% --parallel=${availableParallelism()} -T . --stable -t, ${keys} -o "$2" "$1"`,
  );
