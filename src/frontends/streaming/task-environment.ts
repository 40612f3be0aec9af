import { mkdirSync, mkdtempSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import type { Split } from "../../plan/split.ts";
import { expandProperty } from "../../storage/hdfs/configuration.ts";
import { removeTree } from "../../storage/local/disk.ts";
import { createJobError } from "../../util/errors.ts";
import { formatCount, formatPath, formatValue } from "../../util/formatting.ts";
import { addDeprecatedNames, type JobProperties } from "./properties.ts";
import type { LaunchSpec, StreamingPhase } from "./spec.ts";

/** The working directory and environment variables of one task's programs. */
export class TaskEnvironment {
  readonly launch: LaunchSpec;
  /** The task's split or partition, for error messages. */
  readonly description: string;
  readonly cwd: string;
  readonly variables: NodeJS.ProcessEnv;
  private readonly root: string;
  private readonly taskOutputDirectory: string;

  static forSplit(launch: LaunchSpec, { index, ranges }: Split): TaskEnvironment {
    const { path, start, end } = ranges[0]!;
    return new TaskEnvironment(
      launch,
      "m",
      index,
      formatPath(path) + (start > 0 ? ` from byte ${formatCount(start)}` : ""),
      {
        "mapreduce.map.input.file": toHadoopUri(path),
        "mapreduce.map.input.start": String(start),
        "mapreduce.map.input.length": String(end - start),
      },
    );
  }

  static forPartition(launch: LaunchSpec, partition: number): TaskEnvironment {
    return new TaskEnvironment(launch, "r", partition, `part ${partition}`, {});
  }

  private constructor(
    launch: LaunchSpec,
    phase: "m" | "r",
    index: number,
    description: string,
    taskProperties: Record<string, string>,
  ) {
    this.launch = launch;
    this.description = description;
    this.root = mkdtempSync(join(launch.scratchDirectory, "task-"));
    this.taskOutputDirectory = this.createDirectory("output");
    this.cwd = launch.cacheDirectory === undefined ? launch.cwd : this.linkCacheFiles(launch.cacheDirectory);
    const id = `${launch.properties["mapreduce.job.id"]!.replace("job_", "")}_${phase}_${String(index).padStart(6, "0")}`;
    const properties = addDeprecatedNames({
      ...launch.properties,
      ...taskProperties,
      "mapreduce.task.id": `task_${id}`,
      "mapreduce.task.attempt.id": `attempt_${id}_0`,
      "mapreduce.task.partition": String(index),
      "mapreduce.task.ismap": String(phase === "m"),
      "mapreduce.task.output.dir": toHadoopUri(this.taskOutputDirectory),
    });
    const propertyVariables = Object.entries(properties).map(([name, value]) => [
      name.replace(/[^A-Za-z0-9]/g, "_"),
      // Expands references to task properties, which `JobProperties` could not resolve.
      (name in launch.properties ? expandProperty(value, properties) : value).slice(0, launch.maxPropertyLength),
    ]);
    this.variables = {
      ...process.env,
      ...launch.taskVariables[phase === "m" ? "map" : "reduce"],
      ...Object.fromEntries(propertyVariables),
      ...launch.variables,
    };
  }

  close(): void {
    const [sideFile] = readdirSync(this.taskOutputDirectory);
    if (sideFile !== undefined) {
      throw createJobError(
        `A program wrote ${formatValue(sideFile)} to mapreduce_task_output_dir, but side-effect files are not supported.`,
        "Write it to another directory, and pass that path with -cmdenv.",
      );
    }
    removeTree(this.root);
  }

  private createDirectory(name: string): string {
    mkdirSync(join(this.root, name));
    return join(this.root, name);
  }

  private linkCacheFiles(cacheDirectory: string): string {
    const cwd = this.createDirectory("work");
    for (const name of readdirSync(cacheDirectory)) symlinkSync(join(cacheDirectory, name), join(cwd, name));
    return cwd;
  }
}

/** Formats `path` like Hadoop's `Path.toString`: with a scheme, and without percent-encoding. */
export function toHadoopUri(path: string): string {
  return path.startsWith("/") ? `file:${path}` : path;
}

/** `NAME=value`, at the start or after a comma. Unlike Hadoop, it accepts white space before the name. */
const ASSIGNMENT = /(?<=^|,)\s*([A-Za-z_]\w*)=([^,]*)/g;
/** Hadoop expands `$NAME`, YARN `{{NAME}}`, and the shell that starts the container `${NAME}`. */
const REFERENCE = /\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)\}|\{\{([A-Za-z_]\w*)\}\}/g;

/** The environment variables that YARN would give the tasks of `phase`. `$PWD` is `taskDirectory`. */
export function getTaskVariables(
  properties: JobProperties,
  phase: StreamingPhase,
  taskDirectory: string,
): Record<string, string> {
  const variables = new Map<string, string>();
  const getValue = (name: string) => variables.get(name) ?? (name === "PWD" ? taskDirectory : process.env[name]) ?? "";
  const assignments = [
    ...parseAssignments(properties, "mapreduce.admin.user.env"),
    ...parseAssignments(properties, `mapreduce.${phase}.env`, properties.getString("mapred.child.env")),
  ];
  for (const [name, template] of assignments) {
    const value = template
      .replaceAll("<CPS>", ":")
      .replace(REFERENCE, (_, bare, braced, doubleBraced) => getValue(bare ?? braced ?? doubleBraced));
    variables.set(name, appendValue(variables.get(name), value));
  }
  return Object.fromEntries(variables);
}

/** The list in `property`, overridden by each `property.NAME`, whose value may hold commas. */
function parseAssignments(properties: JobProperties, property: string, defaultList = ""): Map<string, string> {
  const assignments = new Map<string, string>();
  for (const [, name, value] of (properties.getString(property) ?? defaultList).matchAll(ASSIGNMENT))
    assignments.set(name!, appendValue(assignments.get(name!), value!));
  for (const [name, value] of Object.entries(properties.values))
    if (name.startsWith(`${property}.`)) assignments.set(name.slice(property.length + 1), value);
  return assignments;
}

/** Hadoop treats a variable that is set twice as a search path. */
function appendValue(existing: string | undefined, value: string): string {
  return existing === undefined ? value : `${existing}:${value}`;
}
