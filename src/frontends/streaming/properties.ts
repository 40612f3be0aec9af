// The Hadoop properties of a Streaming job: deprecated names, typed access, and rejection of unsupported settings.

import { DEPRECATED_UMASK_PROPERTY, expandProperty, UMASK_PROPERTY } from "../../storage/hdfs/configuration.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";

/** The Hadoop 1 name of each property, by its current name. Command lines and scripts still use both. */
const DEPRECATED_NAMES: Record<string, string> = {
  "fs.defaultFS": "fs.default.name",
  [UMASK_PROPERTY]: DEPRECATED_UMASK_PROPERTY,
  "mapreduce.input.fileinputformat.input.dir.recursive": "mapred.input.dir.recursive",
  "mapreduce.input.fileinputformat.inputdir": "mapred.input.dir",
  "mapreduce.input.fileinputformat.split.minsize": "mapred.min.split.size",
  "mapreduce.input.keyvaluelinerecordreader.key.value.separator": "key.value.separator.in.input.line",
  "mapreduce.input.linerecordreader.line.maxlength": "mapred.linerecordreader.maxlength",
  "mapreduce.job.cache.archives": "mapred.cache.archives",
  "mapreduce.job.cache.files": "mapred.cache.files",
  "mapreduce.job.id": "mapred.job.id",
  "mapreduce.job.maps": "mapred.map.tasks",
  "mapreduce.job.name": "mapred.job.name",
  "mapreduce.job.output.group.comparator.class": "mapred.output.value.groupfn.class",
  "mapreduce.job.output.key.comparator.class": "mapred.output.key.comparator.class",
  "mapreduce.job.reduces": "mapred.reduce.tasks",
  "mapreduce.map.env": "mapred.map.child.env",
  "mapreduce.map.input.file": "map.input.file",
  "mapreduce.map.input.length": "map.input.length",
  "mapreduce.map.input.start": "map.input.start",
  "mapreduce.map.output.key.field.separator": "map.output.key.field.separator",
  "mapreduce.map.skip.maxrecords": "mapred.skip.map.max.skip.records",
  "mapreduce.output.fileoutputformat.compress": "mapred.output.compress",
  "mapreduce.output.fileoutputformat.compress.codec": "mapred.output.compression.codec",
  "mapreduce.output.fileoutputformat.outputdir": "mapred.output.dir",
  "mapreduce.output.textoutputformat.separator": "mapred.textoutputformat.separator",
  "mapreduce.partition.binarypartitioner.left.offset": "mapred.binary.partitioner.left.offset",
  "mapreduce.partition.binarypartitioner.right.offset": "mapred.binary.partitioner.right.offset",
  "mapreduce.partition.keycomparator.options": "mapred.text.key.comparator.options",
  "mapreduce.partition.keypartitioner.options": "mapred.text.key.partitioner.options",
  "mapreduce.reduce.env": "mapred.reduce.child.env",
  "mapreduce.reduce.skip.maxgroups": "mapred.skip.reduce.max.skip.groups",
  "mapreduce.task.attempt.id": "mapred.task.id",
  "mapreduce.task.id": "mapred.tip.id",
  "mapreduce.task.ismap": "mapred.task.is.map",
  "mapreduce.task.output.dir": "mapred.work.output.dir",
  "mapreduce.task.partition": "mapred.task.partition",
};

const CURRENT_NAMES = new Map(Object.entries(DEPRECATED_NAMES).map(([name, old]) => [old, name]));

export function getCurrentName(name: string): string {
  return CURRENT_NAMES.get(name) ?? name;
}

export function addDeprecatedNames(properties: Readonly<Record<string, string>>): Record<string, string> {
  const old = Object.entries(DEPRECATED_NAMES).filter(([name]) => name in properties);
  return { ...properties, ...Object.fromEntries(old.map(([name, oldName]) => [oldName, properties[name]!])) };
}

/** A job's properties by their current names, with `${name}` expanded. The last setting of a name applies. */
export class JobProperties {
  readonly values: Readonly<Record<string, string>>;

  constructor(settings: readonly (readonly [string, string])[]) {
    const rawValues = Object.fromEntries(settings.map(([name, value]) => [getCurrentName(name.trim()), value]));
    const references = addDeprecatedNames(rawValues);
    this.values = Object.fromEntries(
      Object.entries(rawValues).map(([name, value]) => [name, expandProperty(value, references)]),
    );
  }

  getString(name: string): string | undefined {
    return this.values[name];
  }

  /** For names and paths, which an XML file may surround with white space. */
  getTrimmed(name: string): string | undefined {
    return this.values[name]?.trim();
  }

  /** As in Hadoop, escapes are not interpreted: `\t` is two characters. Default: a tab. */
  getSeparator(name: string): string {
    if (this.values[name] === "") throw createUsageError(`${name} cannot be empty.`);
    return this.values[name] ?? "\t";
  }

  getInteger(name: string): number | undefined {
    const text = this.getTrimmed(name);
    if (text === undefined) return undefined;
    if (/^([+-]?\d+|0x[\da-f]+)$/i.test(text)) return Number(text);
    throw createUsageError(`${name} must be an integer, not ${formatValue(text)}.`);
  }

  /** As in Hadoop, returns `defaultValue` for any text other than true or false. */
  getBoolean(name: string, defaultValue: boolean): boolean {
    const text = this.getTrimmed(name)?.toLowerCase();
    return text === "true" || (text !== "false" && defaultValue);
  }
}

const HADOOP_CLASS = /^org\.apache\.hadoop\.(?:mapred|mapreduce|io)\.(?:[a-z.]+\.)?(\w+)$/;

/** Properties that change a job's result and are not implemented. */
const UNSUPPORTED_PROPERTIES = [
  /^textinputformat\.record\.delimiter$/,
  /^mapreduce\.input\.linerecordreader\.line\.maxlength$/,
  /^stream\.recordreader\./,
  /^stream\.io\.identifier\.resolver\.class$/,
  /^mapreduce\.job\.(output\.group\.comparator|combiner\.group\.comparator|map|combine|reduce|partitioner)\.class$/,
  /^mapred\.(mapper|combiner|reducer|map\.runner|input\.pathFilter)\.class$/,
  /^mapreduce\.input\.pathFilter\.class$/,
  /^mapreduce\.map\.output\.key\.class$|^mapred\.mapoutput\.key\.class$/,
];
/** Hadoop skips bad records only if one of these is greater than 0. */
const SKIP_MODE_PROPERTIES = ["mapreduce.map.skip.maxrecords", "mapreduce.reduce.skip.maxgroups"];
const IGNORE_SUBDIRECTORIES = "mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs";
const RECURSIVE = "mapreduce.input.fileinputformat.input.dir.recursive";

export function createUnsupportedError(feature: string, remedy?: string): Error {
  return createUsageError(`mapshard streaming does not support ${feature}.`, remedy);
}

export function assertSupportedProperties(properties: JobProperties): void {
  const name =
    Object.keys(properties.values).find((name) => UNSUPPORTED_PROPERTIES.some((pattern) => pattern.test(name))) ??
    SKIP_MODE_PROPERTIES.find((name) => (properties.getInteger(name) ?? 0) > 0);
  if (name !== undefined) throw createUnsupportedError(`the property ${name}, which would change the result`);
  if (properties.getBoolean(IGNORE_SUBDIRECTORIES, false) && !properties.getBoolean(RECURSIVE, false))
    throw createUnsupportedError(
      `the property ${IGNORE_SUBDIRECTORIES}`,
      "Remove it, and pass -input a glob that matches only files.",
    );
  const fileSystem = properties.getTrimmed("fs.defaultFS") ?? "local";
  if (!/^(local|file:\/*)$/.test(fileSystem))
    throw createUnsupportedError(
      `the default file system ${fileSystem}`,
      "Use complete URIs, such as hdfs://host/path.",
    );
}

/** Returns `className` without its Hadoop package. Throws unless that is in `supportedNames`. */
export function resolveClassName<Name extends string>(
  className: string,
  optionName: string,
  supportedNames: readonly Name[],
): Name {
  const name = (HADOOP_CLASS.exec(className.trim())?.[1] ?? className.trim()) as Name;
  if (supportedNames.includes(name)) return name;
  const remedy = supportedNames.length > 0 ? `Supported classes: ${supportedNames.join(", ")}.` : undefined;
  throw createUnsupportedError(`the Java class ${className} as ${optionName}`, remedy);
}

export function isClassName(command: string): boolean {
  return /^([a-z_]\w*\.)+[A-Z][\w$]+$/.test(command);
}
