import type { TableLayout } from "../../formats/format.ts";
import type { Field } from "../../types/type.ts";

/** Plain data, which workers receive with the plan. */
export interface ScanLayout {
  /** The fields to read from the files, in place of the format's own. */
  readonly fields?: readonly Field[];
  /** The columns of untyped CSV files. */
  readonly columnNames?: readonly string[];
  /** The files that are one JSON array, not JSON Lines. */
  readonly jsonArrayPaths?: ReadonlySet<string>;
  readonly table?: TableLayout;
}
