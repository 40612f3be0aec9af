// The formats by which `testJob` gives records to a job and collects what it writes.
import type { InputFormat, OutputFormat } from "../formats/format.ts";
import { RawRow } from "../types/row.ts";
import { t } from "../types/t.ts";
import { getField, isPlainObject, type Type } from "../types/type.ts";
import { cloneValue } from "../types/untyped.ts";
import { formatValue } from "../util/formatting.ts";

/** Returns a format that reads `records` from any file. A record's offset is its index. */
export function createArrayInputFormat(records: readonly unknown[]): InputFormat<unknown> {
  return {
    name: "records",
    async openReader() {
      let readCount = 0;
      return {
        fill: async () => readCount < records.length,
        next: () => (readCount < records.length ? (records[readCount++] ?? null) : undefined),
        get offset() {
          return Math.max(readCount - 1, 0);
        },
        getRawRecord: () => formatValue(records[readCount - 1]),
      };
    },
  };
}

export type PairList = [key: unknown, value: unknown][];

/** Wraps `format`, so that it also stores a copy of each pair in `pairsByFile`, under the name of its file. */
export function createRecordingOutputFormat(format: OutputFormat, pairsByFile: Map<string, PairList>): OutputFormat {
  return {
    ...format,
    // Otherwise map tasks would serialize the pairs, before they are sorted.
    isConcatenable: false,
    async openWriter(request) {
      const { write, finish } = await format.openWriter(request);
      const copyKey = request.key?.codec.copy ?? cloneValue;
      const copyValue = request.value?.codec.copy ?? copyUntyped;
      const pairs = pairsByFile.getOrInsert(request.fileName!, []);
      const writeAndRecord = (key: unknown, value: unknown) => {
        write(key, value);
        pairs.push([copyKey(key), copyValue(value)]);
      };
      return { write: writeAndRecord, finish };
    },
  };
}

function copyUntyped(value: unknown): unknown {
  return value instanceof RawRow ? t.row.codec.copy(value) : cloneValue(value);
}

/**
 * Returns an input record of `testJob`, with its absent fields filled in as a reader would fill them. Otherwise `map`
 * would see undefined for null, or an inherited method for a field such as `constructor`.
 */
export function fillAbsentFields(type: Type<unknown> | undefined, value: unknown): unknown {
  if (type === undefined) return value;
  const { descriptor, modifiers, codec } = type;
  if (value === undefined)
    return modifiers.isNullable || modifiers.defaultValue !== undefined ? codec.copy(modifiers.defaultValue) : value;
  if (descriptor.kind === "array" && Array.isArray(value))
    return value.map((item) => fillAbsentFields(descriptor.itemType, item));
  // A copy of a class's instance would lose its methods.
  if (descriptor.kind !== "record" || !isPlainObject(value) || Object.getPrototypeOf(value) !== Object.prototype)
    return value;
  const fields = descriptor.fields.map(({ name, type }) => [name, fillAbsentFields(type, getField(value, name))]);
  return { ...value, ...Object.fromEntries(fields) };
}
