import { createHash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { availableParallelism } from "node:os";
import { delimiter, join } from "node:path";
import { getCachePath, getJobPath } from "../paths.js";
import { runTool, SETUP_HINT } from "./engine.js";

const VERSION = "3.5.0";
const JARS = getCachePath("hadoop", "jars");
// All tasks share one JVM, and each map has a 400 MB sort buffer.
const HEAP = `-Xmx${Math.max(4, availableParallelism())}g`;

const engine = {
  name: "hadoop",
  title: "Hadoop",
  installHint: `${SETUP_HINT} It needs JDK 25 and Maven.`,
  getVersion: () => (existsSync(join(JARS, `hadoop-client-api-${VERSION}.jar`)) ? VERSION : undefined),
  install() {
    const settings = [`-Dhadoop.version=${VERSION}`, `-DoutputDirectory=${JARS}`];
    runTool("mvn", "-q", "-B", "-f", getJobPath("hadoop", "pom.xml"), "dependency:copy-dependencies", ...settings);
    compileJobs();
  },
};

/** Compiles the Java jobs if a source file changed. Returns the directory of their classes. */
export function compileJobs(classPath = join(JARS, "*")) {
  const sources = readdirSync(getJobPath("hadoop"))
    .filter((name) => name.endsWith(".java"))
    .map((name) => getJobPath("hadoop", name));
  const hash = createHash("sha1");
  for (const source of sources) hash.update(readFileSync(source));
  const classes = getCachePath("hadoop", `classes-${hash.digest("hex").slice(0, 8)}`);
  if (!existsSync(classes)) {
    mkdirSync(getCachePath("hadoop"), { recursive: true });
    const tempDirectory = mkdtempSync(`${classes}.`);
    runTool("javac", "-cp", classPath, "-d", tempDirectory, ...sources);
    renameSync(tempDirectory, classes);
  }
  return classes;
}

const buildJavaCommand = () => ["java", HEAP, "-XX:+UseParallelGC", "-cp", compileJobs() + delimiter + join(JARS, "*")];

/** The job `words` is the class `Words`. */
export const getClassName = (job) => job[0].toUpperCase() + job.slice(1);

export const useHadoop = (job) => ({
  engine,
  getCommand: (input, output) => [...buildJavaCommand(), getClassName(job), input, output],
});

const streamingEngine = {
  ...engine,
  name: "hadoop-streaming",
  title: "Hadoop Streaming",
};

/** `getArgs(input, output)` returns the arguments of Hadoop's streaming jar. */
export const useHadoopStreaming = (getArgs) => ({
  engine: streamingEngine,
  getCommand: (input, output) => [...buildJavaCommand(), "Streaming", input, ...getArgs(input, output)],
});
