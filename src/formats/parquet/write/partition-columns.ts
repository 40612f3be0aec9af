// pandas cannot read a table that has a column both in its files and in its `name=value` directories. A job's records
// need not agree with their directory, so a column is written, and left out of the footer only if all its values did.
import type { Field } from "../../../types/type.ts";

/** The kinds of type whose values a reader parses back from a directory's name. */
const SCALAR_KINDS = ["text", "boolean", "int", "long", "bigint", "double", "decimal", "date", "timestamp", "instant"];

/** Tracks whether a column has only the value in its directory's name. */
export class PartitionColumn {
  isRedundant = true;
  readonly field: Field;
  private readonly partitionValue: string | null;
  /** The last primitive that matched. */
  private matchedCell: unknown = Symbol();

  constructor(field: Field, partitionValue: string | null) {
    this.field = field;
    this.partitionValue = partitionValue;
  }

  compare(cell: unknown): void {
    if (cell === this.matchedCell || !this.isRedundant) return;
    const value = this.field.type.codec.copy(cell);
    this.isRedundant = (value === null ? null : String(value)) === this.partitionValue;
    if (typeof cell !== "object") this.matchedCell = cell;
  }
}

/** Returns none if they would be all of `fields`, since a file needs a column. */
export function findPartitionColumns(
  fields: readonly Field[],
  partitionValues: ReadonlyMap<string, string | null> | undefined,
): PartitionColumn[] {
  const columns = fields
    .filter(({ name, type }) => partitionValues?.has(name) && SCALAR_KINDS.includes(type.descriptor.kind))
    .map((field) => new PartitionColumn(field, partitionValues!.get(field.name)!));
  return columns.length < fields.length ? columns : [];
}
