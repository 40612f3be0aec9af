import { accessSync, constants, statSync } from "node:fs";
import { basename, delimiter, isAbsolute, resolve } from "node:path";
import { ignoreErrors } from "../../storage/local/disk.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { StreamingCommandLine } from "./command-line.ts";
import { parseKeyFieldOptions } from "./key-fields.ts";
import { createUnsupportedError, isClassName, type JobProperties, resolveClassName } from "./properties.ts";
import type {
  KeyFieldsSpec,
  LaunchSpec,
  LineLayout,
  ProgramRole,
  ProgramSpec,
  StreamingInputSpec,
  StreamingPartitionerSpec,
  StreamingSpec,
} from "./spec.ts";

type StreamName = `${"map" | "reduce"}.${"input" | "output"}`;

export function getReducerCount({ reducer, numReduceTasks }: StreamingCommandLine, properties: JobProperties): number {
  return reducer === "NONE" ? 0 : (numReduceTasks ?? properties.getInteger("mapreduce.job.reduces") ?? 1);
}

/** Resolves options and properties to a `StreamingSpec` by Hadoop's rules. Throws for unsupported ones. */
export class SpecBuilder {
  private readonly options: StreamingCommandLine;
  private readonly properties: JobProperties;
  private readonly launch: LaunchSpec;

  constructor(options: StreamingCommandLine, properties: JobProperties, launch: LaunchSpec) {
    this.options = options;
    this.properties = properties;
    this.launch = launch;
  }

  build(mapMemoryBytes: number): StreamingSpec {
    const { options, properties, launch } = this;
    const reducers = getReducerCount(options, properties);
    const input = this.resolveInput();
    const mapper = this.resolveMapper(input);
    const isAggregate = options.reducer?.toLowerCase() === "aggregate";
    const reducer = reducers === 0 ? undefined : isAggregate ? "aggregate" : this.resolveReducer("reducer");
    const combiner = reducers === 0 || isAggregate ? undefined : this.resolveReducer("combiner");
    if (combiner && !mapper) throw createUnsupportedError("a combiner without a mapper", "Add -mapper cat.");
    const lastStream = typeof reducer === "object" ? "reduce.output" : "map.output";
    if (this.isKeyOnly("map.output") && (combiner || typeof reducer === "object") && !this.isKeyOnly("reduce.input"))
      throw createUnsupportedError("stream.map.output=keyonlytext alone", "Set stream.reduce.input=keyonlytext too.");
    resolveClassName(options.outputformat ?? "TextOutputFormat", "-outputformat", ["TextOutputFormat"]);
    const separator = properties.getString("mapreduce.output.textoutputformat.separator") ?? "\t";
    return {
      input,
      mapper,
      combiner,
      reducer,
      reducers,
      partitioner: this.resolvePartitioner(),
      comparator: this.resolveComparator(),
      output: { separator: this.isKeyOnly(lastStream) ? undefined : separator, isLazy: options.lazyOutput === true },
      maxUniqueValues: properties.getInteger("aggregate.max.num.unique.values"),
      mapMemoryBytes,
      launch,
    };
  }

  private resolveInput(): StreamingInputSpec {
    const { inputreader, inputformat = "TextInputFormat" } = this.options;
    if (inputreader !== undefined) resolveClassName(inputreader.split(",")[0]!, "-inputreader", []);
    const format = resolveClassName(inputformat, "-inputformat", ["TextInputFormat", "KeyValueTextInputFormat"]);
    if (format === "TextInputFormat") return {};
    // Hadoop uses only the low byte of the first character.
    const separator = this.properties.getSeparator("mapreduce.input.keyvaluelinerecordreader.key.value.separator");
    return { separator: separator.charCodeAt(0) & 0xff };
  }

  private resolveMapper(input: StreamingInputSpec): ProgramSpec | undefined {
    const hasOffsets = input.separator === undefined;
    const ignoresKey =
      !this.isKeyOnly("map.input") && this.properties.getBoolean("stream.map.input.ignoreKey", hasOffsets);
    const mapper = this.resolveProgram(
      "mapper",
      "IdentityMapper",
      ignoresKey ? { only: "value" } : this.getLineLayout("map.input"),
    );
    if (mapper || !hasOffsets) return mapper;
    throw createUnsupportedError(
      "IdentityMapper on TextInputFormat, whose keys are byte offsets",
      "Add -mapper. Use -mapper cat to copy the lines.",
    );
  }

  private resolveReducer(role: "combiner" | "reducer"): ProgramSpec | undefined {
    return this.resolveProgram(role, "IdentityReducer", this.getLineLayout("reduce.input"));
  }

  private resolveProgram(role: ProgramRole, identityClass: string, stdin: LineLayout): ProgramSpec | undefined {
    const command = this.options[role];
    if (command === undefined) return undefined;
    if (isClassName(command)) return void resolveClassName(command, `-${role}`, [identityClass]);
    const stream = role === "mapper" ? "map.output" : "reduce.output";
    const stdout = {
      // A line never contains "\n", so the entire line is the key.
      separator: this.isKeyOnly(stream) ? "\n" : this.properties.getSeparator(`stream.${stream}.field.separator`),
      keyFieldCount: this.properties.getInteger(`stream.num.${stream}.key.fields`) ?? 1,
    };
    return { role, command, argv: resolveCommand(command, role, this.launch, this.options.file), stdin, stdout };
  }

  private getLineLayout(stream: StreamName): LineLayout {
    if (this.isKeyOnly(stream)) return { only: "key" };
    return { separator: this.properties.getString(`stream.${stream}.field.separator`) ?? "\t" };
  }

  private isKeyOnly(stream: StreamName): boolean {
    const { io } = this.options;
    const protocol = (io ?? this.properties.getTrimmed(`stream.${stream}`) ?? "text").toLowerCase();
    if (protocol === "text" || protocol === "keyonlytext") return protocol === "keyonlytext";
    throw createUnsupportedError(io ? `-io ${io}` : `stream.${stream}=${protocol}`, "Use text or keyonlytext.");
  }

  private resolvePartitioner(): StreamingPartitionerSpec {
    const { properties } = this;
    const className = this.options.partitioner ?? properties.getString("mapred.partitioner.class") ?? "HashPartitioner";
    const name = resolveClassName(className, "-partitioner", [
      "HashPartitioner",
      "KeyFieldBasedPartitioner",
      "BinaryPartitioner",
    ]);
    if (name === "HashPartitioner") return { kind: "hash" };
    if (name === "BinaryPartitioner") {
      const getOffset = (side: string) => properties.getInteger(`mapreduce.partition.binarypartitioner.${side}.offset`);
      return { kind: "binary", left: getOffset("left") ?? 0, right: getOffset("right") ?? -1 };
    }
    const fieldCount = properties.getInteger("num.key.fields.for.partition");
    const options = fieldCount === undefined ? undefined : fieldCount > 0 ? `-k1,${fieldCount}` : "";
    return { kind: "fields", fields: this.resolveKeyFields("mapreduce.partition.keypartitioner.options", options) };
  }

  private resolveComparator(): KeyFieldsSpec | undefined {
    const property = "mapreduce.job.output.key.comparator.class";
    const className = this.properties.getString(property);
    if (className === undefined) return undefined;
    resolveClassName(className, property, ["KeyFieldBasedComparator"]);
    const fields = this.resolveKeyFields("mapreduce.partition.keycomparator.options");
    return fields.ranges.length > 0 ? fields : undefined;
  }

  private resolveKeyFields(property: string, options = this.properties.getString(property) ?? ""): KeyFieldsSpec {
    const separator = this.properties.getSeparator("mapreduce.map.output.key.field.separator");
    return { separator, ranges: parseKeyFieldOptions(options, property) };
  }
}

/** Splits `command` as Hadoop does: at spaces and at each opening or closing quote, with no escapes or expansion. */
function splitCommand(command: string): string[] {
  const words = Array.from(command.matchAll(/'([^']*)'?|"([^"]*)"?|([^ '"]+)/g), ([, a, b, c]) => a ?? b ?? c!);
  return words.filter((word) => word !== "");
}

/**
 * Returns the argv of `command`, with the program resolved in the task's directory or else on the PATH. As in Hadoop, a
 * program that is listed in `fileOptions`, the values of `-file`, resolves to its copy in the distributed cache.
 */
function resolveCommand(
  command: string,
  role: ProgramRole,
  launch: LaunchSpec,
  fileOptions: readonly string[] = [],
): string[] {
  const { cacheDirectory, cwd, variables, taskVariables } = launch;
  const [firstWord = "", ...rest] = splitCommand(command);
  const isShipped = fileOptions.some((file) => resolve(cwd, file) === resolve(cwd, firstWord));
  const name = isShipped ? basename(firstWord) : firstWord;
  const { PATH = "" } = { ...process.env, ...taskVariables[role === "reducer" ? "reduce" : "map"], ...variables };
  const path = name.includes("/") ? [] : PATH.split(delimiter);
  const files = [cacheDirectory ?? cwd, ...path]
    .map((directory) => resolve(cacheDirectory ?? cwd, directory, name))
    .filter((file) => ignoreErrors(() => statSync(file).isFile()));
  const program = files.find(isExecutable);
  if (program !== undefined) return [program, ...rest];
  if (files.length > 0)
    throw createUsageError(
      `The ${role} ${formatValue(name)} is not executable.`,
      "Run chmod +x on it, or ship it with -files.",
    );
  const searchedLocations = isAbsolute(name)
    ? ""
    : ` ${cacheDirectory ? "among the shipped files" : "in the working directory"} or on the PATH`;
  throw createUsageError(`The ${role} ${formatValue(name)} was not found${searchedLocations}.`);
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
