// Finds the declared fields for which a CSV file has no column.
import { maxBy } from "../../util/numbers.ts";
import type { ReadRequest } from "../format.ts";
import { TextChunk } from "../text-chunk.ts";
import { countMatchingNames, findClosestHeader } from "./header-detection.ts";
import type { CsvOptions } from "./options.ts";
import { RowSampler } from "./row-sampler.ts";

/** `InputFormat.findAbsentFields` for a record with the fields `names`. */
export async function findAbsentColumns(
  request: ReadRequest,
  options: CsvOptions,
  names: readonly string[],
  partitionNames: readonly string[],
  optionalNames: readonly string[],
): Promise<string[] | undefined> {
  const sampler = await new RowSampler(new TextChunk(request)).open(options);
  const storedNames = names.filter((name) => !partitionNames.includes(name));
  if (options.header === false) {
    const hasStoredFieldsOnly = await hasFieldCount(sampler, storedNames.length, names.length);
    return hasStoredFieldsOnly === undefined ? undefined : hasStoredFieldsOnly ? [...partitionNames] : [];
  }
  const header =
    (await sampler.findFieldsDirective()) ??
    (await findClosestHeader(sampler, storedNames.length > 0 ? storedNames : names));
  // A nested field is in the JSON of a cell, whose parser handles its absence.
  const candidates = names.filter((name) => partitionNames.includes(name) || optionalNames.includes(name));
  return header && candidates.filter((name) => countMatchingNames(header.cells, [name]) === 0);
}

/** Whether the first row has `fieldCount` fields, and in no dialect `fullFieldCount`. Undefined if there is no row. */
async function hasFieldCount(
  sampler: RowSampler,
  fieldCount: number,
  fullFieldCount: number,
): Promise<boolean | undefined> {
  for await (const candidates of sampler.iterateCandidates()) {
    const counts = candidates.map(({ cells }) => cells.length);
    // Any delimiter that does not occur gives one field.
    const hasCount = fieldCount === 1 ? maxBy(counts, Number) === 1 : counts.includes(fieldCount);
    return hasCount && !counts.includes(fullFieldCount);
  }
  return undefined;
}
