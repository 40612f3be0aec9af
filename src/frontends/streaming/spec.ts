/** A validated Streaming command line. Plain data, which tasks receive as JSON in the job script. */
export interface StreamingSpec {
  readonly input: StreamingInputSpec;
  /** Default: Hadoop's IdentityMapper. */
  readonly mapper?: ProgramSpec;
  readonly combiner?: ProgramSpec;
  /** Default: Hadoop's IdentityReducer. */
  readonly reducer?: ProgramSpec | "aggregate";
  readonly reducers: number;
  readonly partitioner: StreamingPartitionerSpec;
  /** KeyFieldBasedComparator. Default: byte order. */
  readonly comparator?: KeyFieldsSpec;
  readonly output: { readonly separator?: string; readonly isLazy: boolean };
  /** `aggregate.max.num.unique.values`, the limit of UniqValueCount. */
  readonly maxUniqueValues?: number;
  /** Memory of one map task for its `RunLengthEncoder` and the combiner's sort buffer. */
  readonly mapMemoryBytes: number;
  readonly launch: LaunchSpec;
}

/** With a `separator` byte, KeyValueTextInputFormat. Otherwise TextInputFormat, whose keys are byte offsets. */
export interface StreamingInputSpec {
  readonly separator?: number;
}

export type StreamingPhase = "map" | "reduce";
export type ProgramRole = "mapper" | "combiner" | "reducer";

export interface ProgramSpec {
  readonly role: ProgramRole;
  /** The original command string, for error messages. */
  readonly command: string;
  readonly argv: readonly string[];
  readonly stdin: LineLayout;
  readonly stdout: LineSplit;
}

/** The line format of a pair: key, `separator` and value, or only one of the two. */
export type LineLayout = { readonly separator: string } | { readonly only: "key" | "value" };

/** The key of a line is its first `keyFieldCount` fields, or the entire line if it has fewer separators. */
export interface LineSplit {
  readonly separator: string;
  readonly keyFieldCount: number;
}

export type StreamingPartitionerSpec =
  | { readonly kind: "hash" }
  | { readonly kind: "fields"; readonly fields: KeyFieldsSpec }
  | { readonly kind: "binary"; readonly left: number; readonly right: number };

export interface KeyFieldsSpec {
  readonly separator: string;
  readonly ranges: readonly KeyFieldRange[];
}

/** One `-k` option. Field and character numbers start at 1. An `endField` or `endCharacter` of 0 means the last. */
export interface KeyFieldRange {
  readonly startField: number;
  readonly startCharacter: number;
  readonly endField: number;
  readonly endCharacter: number;
  readonly isNumeric: boolean;
  readonly isReversed: boolean;
}

/** The launch settings common to all programs of a job. */
export interface LaunchSpec {
  /** Hadoop properties, which are exported as environment variables. */
  readonly properties: Readonly<Record<string, string>>;
  /** `stream.jobconf.truncate.limit`: exported property values are truncated to this length. */
  readonly maxPropertyLength?: number;
  /** From `mapreduce.map.env` and `mapreduce.reduce.env`. A combiner runs in a map task. */
  readonly taskVariables: Readonly<Record<StreamingPhase, Readonly<Record<string, string>>>>;
  /** From `-cmdenv`. These override all other variables. */
  readonly variables: Readonly<Record<string, string>>;
  /** A private directory, removed when the job ends. */
  readonly scratchDirectory: string;
  /** The localized `-files` and `-archives`, if any. Each task then runs in a directory of symbolic links to them. */
  readonly cacheDirectory?: string;
  /** The working directory of programs if there is no `cacheDirectory`. */
  readonly cwd: string;
  /** `stream.non.zero.exit.is.failure`. */
  readonly isNonZeroExitFailure: boolean;
  /** `stream.stderr.reporter.prefix`. */
  readonly reporterPrefix: string;
}
