import { RawRow } from "../types/row.ts";
import { t } from "../types/t.ts";
import { createJobError } from "../util/errors.ts";
import { csv } from "./csv/csv.ts";
import type { OutputFormat, RecordWriter } from "./format.ts";
import { text } from "./text.ts";

/** The output of a job that declares none, and may emit raw rows: CSV if a file's first value is a `t.row`, else text. */
export function createDefaultOutputFormat(): OutputFormat {
  const [textFormat, rowFormat] = [text(), csv(t.row)];
  return {
    name: textFormat.name,
    isConcatenable: true,
    alternateFormat: rowFormat,
    openWriter(request) {
      let writer: RecordWriter | undefined;
      let isRowFile = false;
      return {
        write(key, value) {
          const isRow = value instanceof RawRow;
          if (writer === undefined) {
            isRowFile = isRow;
            writer = (isRow ? rowFormat : textFormat).openWriter(request) as RecordWriter;
          }
          if (isRow !== isRowFile) {
            const hint = "Write one kind to a side output, or emit row.toString() instead of the row.";
            throw createJobError("Cannot write t.row values and other values to one file.", hint);
          }
          writer.write(key, value);
        },
        restart() {
          writer = undefined;
        },
      };
    },
  };
}
