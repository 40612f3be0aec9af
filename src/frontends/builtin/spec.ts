// The arguments of `mapshard split`, `sort` and `count`, as plain data that the CLI sends to every worker. This file
// imports only types, so the CLI can load it without loading the jobs.
import type { CsvOptions } from "../../formats/csv/options.ts";
import type { EpochUnit } from "../../types/datetime/epoch.ts";
import type { TypeDescriptor } from "../../types/type.ts";

export type CommandSpec =
  | ({ readonly command: "split" } & SplitCommandSpec)
  | ({ readonly command: "sort" } & SortCommandSpec)
  | ({ readonly command: "count" } & CountCommandSpec);

/** `parquetType` is the type of the rows, if the input is Parquet. */
export type BuiltinJobSpec = CommandSpec & { readonly parquetType?: TypeSpec };

/** A `Type` as JSON. */
export interface TypeSpec {
  readonly kind: TypeDescriptor["kind"];
  readonly isNullable?: boolean;
  readonly scale?: number;
  readonly epochUnit?: EpochUnit;
  readonly itemType?: TypeSpec;
  readonly fields?: readonly { readonly name: string; readonly type: TypeSpec }[];
}

export interface SplitCommandSpec {
  readonly by: string;
  readonly csv: CsvOptions;
}

export interface SortCommandSpec {
  readonly by: readonly SortColumn[];
  readonly reducers: number;
  readonly csv: CsvOptions;
}

/** The `:TYPE` suffixes of a column name in `--by`. */
export const TYPE_NAMES = ["number", "text", "date", "time", "duration", "natural"] as const;
export type TypeName = (typeof TYPE_NAMES)[number];

export interface SortColumn {
  readonly name: string;
  /** Default: inferred from the column's first values. */
  readonly declaredType?: TypeName;
  readonly isDescending: boolean;
}

export interface CountCommandSpec {
  readonly by: readonly string[];
  /** One output column for each, in this order. */
  readonly aggregations: readonly { readonly statistic: Statistic; readonly column: string }[];
  readonly csv: CsvOptions;
}

export type Statistic = "sum" | "min" | "max" | "mean";

/** The columns of `TableRow.cells`: those of `--by`, then each aggregated one. */
export function listColumnNames(spec: CommandSpec): string[] {
  if (spec.command === "split") return [spec.by];
  if (spec.command === "sort") return spec.by.map(({ name }) => name);
  return [...spec.by, ...new Set(spec.aggregations.map(({ column }) => column))];
}
