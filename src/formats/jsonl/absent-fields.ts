import { isPlainObject } from "../../types/type.ts";
import { BadRecordError } from "../../util/errors.ts";
import type { ReadRequest } from "../format.ts";
import { LineReader } from "../lines.ts";
import { isJsonArrayFile } from "./json-array.ts";
import { createJsonLineParser } from "./reader.ts";

/** Those of `names` that the first object of the file lacks. Undefined if it has no object. A JSON array lacks all. */
export async function findAbsentMembers(request: ReadRequest, names: readonly string[]): Promise<string[] | undefined> {
  if (names.length === 0 || (await isJsonArrayFile(request.file))) return [...names];
  const reader = await new LineReader(
    { ...request, start: 0, end: Infinity, resumeOffset: undefined },
    createJsonLineParser(),
  ).open();
  while (await reader.fill()) {
    try {
      for (let value = reader.next(); value !== undefined; value = reader.next())
        if (isPlainObject(value)) return names.filter((name) => !Object.hasOwn(value, name));
    } catch (error) {
      // The task that reads this line applies `maxBadRecords` to it.
      if (!(error instanceof BadRecordError)) throw error;
    }
  }
  return undefined;
}
