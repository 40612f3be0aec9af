import { globSync } from "node:fs";
import { join } from "node:path";
import { getCachePath, getJobPath } from "../paths.js";
import { runTool, SETUP_HINT } from "./engine.js";

/** Creates an engine from the Python package `pip`, installed in its own virtual environment. */
export function createPythonEngine({ name, title, pip, version, needs, extraPackages = [] }) {
  const venv = getCachePath(name);
  const python = join(venv, "bin", "python");
  const findPackagePath = (directory) => globSync(`${venv}/lib/*/site-packages/${directory}`)[0];
  return {
    name,
    title,
    python,
    installHint: `${SETUP_HINT} It needs ${needs}.`,
    getHome: () => findPackagePath(pip),
    getVersion: () => (findPackagePath(`${pip}-${version}.dist-info`) ? version : undefined),
    install() {
      runTool("python3", "-m", "venv", venv);
      const packages = [`${pip}==${version}`, ...extraPackages];
      runTool(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", ...packages);
    },
  };
}

const polarsEngine = createPythonEngine({
  name: "polars",
  title: "Polars",
  pip: "polars",
  version: "2.2.0",
  needs: "Python 3.15",
  extraPackages: ["woothee==1.10.1"],
});

const sparkEngine = createPythonEngine({
  name: "spark",
  title: "Spark",
  pip: "pyspark",
  version: "4.3.0",
  needs: "Python 3.15 and Java 25",
});

export const usePolars = (job, script = "jobs") => ({
  engine: polarsEngine,
  getCommand: (input, output) => [polarsEngine.python, getJobPath("polars", `${script}.py`), job, input, output],
});

// With spark-submit, GNU time measures the JVM. A JVM started from Python would not be measured.
export const useSpark = (job) => ({
  engine: sparkEngine,
  getCommand: (input, output) => [
    ...[
      "env",
      `SPARK_HOME=${sparkEngine.getHome()}`,
      `PYSPARK_PYTHON=${sparkEngine.python}`,
      "SPARK_LOCAL_IP=127.0.0.1",
    ],
    ...[join(sparkEngine.getHome(), "bin", "spark-submit"), "--properties-file", getJobPath("spark", "spark.conf")],
    ...[getJobPath("spark", "jobs.py"), job, input, output],
  ],
});
