// Late materialization for JSON Lines without a type, whose rows are needed entirely. `JSON.parse` takes several times as
// long as the scanner, so the scanner reads the filter's members first, and only the lines that may pass are parsed.
import { isPlainObject } from "../../types/type.ts";
import type { ReadRequest } from "../format.ts";
import type { PredicateTerm } from "../scan-predicate.ts";
import { createJsonLineParser, JsonObjectReader } from "./reader.ts";
import { createRecordConverter } from "./record-converter.ts";

const parseLine = createJsonLineParser();

export class FilteringJsonReader extends JsonObjectReader<unknown> {
  filteredRecordCount = 0;
  private readonly terms: readonly PredicateTerm[];

  constructor(request: ReadRequest, terms: readonly PredicateTerm[]) {
    const requiredColumns = new Set(terms.flatMap(({ columns }) => columns));
    super(request, createRecordConverter(undefined, { requiredColumns }));
    this.terms = terms;
  }

  override next(): unknown {
    for (let members = super.next(); members !== undefined; members = super.next()) {
      if (!isPlainObject(members) || this.mayMatch(members)) return parseLine(this.chunk, this.start, this.end);
      this.filteredRecordCount++;
    }
    return undefined;
  }

  override getSource(): undefined {
    return undefined;
  }

  /** `map` tests the filter again, so it is left to report an error, and to see a partition's value for an absent member. */
  private mayMatch(members: Record<string, unknown>): boolean {
    try {
      for (const { columns, test } of this.terms) {
        const values = columns.map((name) => members[name]);
        if (values.some((value) => value == null)) return true;
        if (!test(...(values as never[]))) return false;
      }
    } catch {}
    return true;
  }
}
