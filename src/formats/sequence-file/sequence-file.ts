import { t } from "../../types/t.ts";
import { assertType, type Type } from "../../types/type.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { InputFormat, OutputFormat } from "../format.ts";
import type { Pair } from "../text.ts";
import type { SequenceFileOptions } from "./writer.ts";

export type { SequenceFileOptions };

const CHOICES = { strings: ["writeUTF", "Text"], compression: ["block", "record"] };

/**
 * Hadoop's binary file of key-value pairs, as an input or output format.
 *
 * A scalar type maps to its built-in Writable class, such as `t.int` to IntWritable. A record maps to a Writable that
 * writes its fields in order.
 *
 * @example
 * input: sequenceFile(t.text, t.long) // each record is { key: string; value: number }
 */
export function sequenceFile<Key, Value>(
  key: Type<Key>,
  value: Type<Value>,
  options: SequenceFileOptions = {},
): InputFormat<Pair<Key, Value>> & OutputFormat<Key, Value> {
  assertType(key, "The key of sequenceFile()");
  assertType(value, "The value of sequenceFile()");
  for (const [name, option] of Object.entries(options)) {
    const choices: string[] | undefined = Reflect.get(CHOICES, name);
    const isClassName = /^(key|value)Class$/.test(name) && typeof option === "string" && option !== "";
    if (option === undefined || (choices?.includes(option) ?? isClassName)) continue;
    const hint = choices
      ? `Use ${choices.map(formatValue).join(" or ")}.`
      : "Its options are strings, compression, and the Java class names keyClass and valueClass.";
    throw createUsageError(`sequenceFile() does not accept ${name}: ${formatValue(option)}.`, hint);
  }
  return {
    name: "sequenceFile()",
    extension: ".seq",
    key,
    value,
    record: t.record({ key, value }),
    isBinary: true,
    isConcatenable: false,
    async openReader(request) {
      const { openSequenceFileReader } = await import("./reader.ts");
      return openSequenceFileReader(request, { key, value }, options.strings ?? "writeUTF") as never;
    },
    async *concatenateFiles(files) {
      yield* (await import("./writer.ts")).concatenateSequenceFiles(files);
    },
    async validateOutput() {
      const { createWritable } = await import("./writables.ts");
      for (const type of [key, value]) createWritable(type, options.strings);
    },
    openWriter: async (request) => (await import("./writer.ts")).openSequenceFileWriter(request, key, value, options),
  };
}
