import { existsSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { runTool } from "../engines/engine.js";
import { createPythonEngine } from "../engines/python.js";
import { getCachePath } from "../paths.js";

export const tpchGenerator = createPythonEngine({
  name: "tpch",
  title: "tpchgen-cli",
  pip: "tpchgen_cli",
  version: "4.0.0",
  needs: "Python 3.15",
});

/** Defines a directory with a file for each of `tables`, as the generator writes them by default. The data has no seed. */
const defineTables =
  (format, scaleFactor, tables) =>
  ({ scale, seed, log }) => {
    const directory = getCachePath("inputs", `scale-${scale}-seed-${seed}`, `tpch-${format}`);
    if (existsSync(directory)) return directory;
    if (!tpchGenerator.getVersion())
      throw new Error(`${tpchGenerator.title} is not installed. ${tpchGenerator.installHint}`);
    log(`generating ${directory}`);
    const tempDirectory = `${directory}.${process.pid}`;
    const flags = [`--scale-factor=${scaleFactor * scale}`, `--tables=${tables}`, `--output-dir=${tempDirectory}`];
    runTool(join(dirname(tpchGenerator.python), "tpchgen-cli"), format, "--quiet", ...flags);
    renameSync(tempDirectory, directory);
    return directory;
  };

export const parquetTables = defineTables("parquet", 2, [
  "lineitem",
  "orders",
  "customer",
  "part",
  "supplier",
  "nation",
  "region",
]);
export const csvTables = defineTables("csv", 1, ["lineitem", "orders"]);
