// Reads a record type from a file that lacks some of its fields, at any depth: the type that the file has, and the code that
// completes its records. Each `absentKeys` holds keys of `indexFields`.
import { type Code, js } from "../codegen/code.ts";
import { generateComposite, generateFieldAccess } from "../types/composite-code.ts";
import { FIELD_KEY_SEPARATOR } from "../types/field-path.ts";
import { createRecordType, t } from "../types/t.ts";
import { copyModifiers, type Type } from "../types/type.ts";

export function omitFields(type: Type<unknown>, absentKeys: readonly string[], prefix = ""): Type<unknown> {
  const { descriptor } = type;
  if (!absentKeys.some((key) => key.startsWith(prefix))) return type;
  if (descriptor.kind === "array")
    return copyModifiers(type, t.array(omitFields(descriptor.itemType, absentKeys, prefix)));
  if (descriptor.kind !== "record") return type;
  const fields = descriptor.fields
    .filter(({ name }) => !absentKeys.includes(prefix + name))
    .map(({ name, type }) => ({ name, type: omitFields(type, absentKeys, prefix + name + FIELD_KEY_SEPARATOR) }));
  return copyModifiers(type, createRecordType(fields));
}

/** An expression that converts the variable `record`, a value of the result of `omitFields`, to `type`. */
export function generateCompletion(
  { descriptor }: Type<unknown>,
  absentKeys: readonly string[],
  generateAbsentValue: (key: string) => Code,
  prefix = "",
): Code {
  const generateNested = (type: Type<unknown>, nestedPrefix: string) =>
    js`((record) => record == null ? record : ${generateCompletion(type, absentKeys, generateAbsentValue, nestedPrefix)})`;
  if (descriptor.kind === "array") return js`record.map(${generateNested(descriptor.itemType, prefix)})`;
  if (descriptor.kind !== "record") return js`record`;
  const generateField = ({ name, type }: (typeof descriptor.fields)[number]) => {
    if (absentKeys.includes(prefix + name)) return generateAbsentValue(prefix + name);
    const stored = generateFieldAccess(js`record`, descriptor, { name });
    const nestedPrefix = prefix + name + FIELD_KEY_SEPARATOR;
    return absentKeys.some((key) => key.startsWith(nestedPrefix))
      ? js`${generateNested(type, nestedPrefix)}(${stored})`
      : stored;
  };
  return generateComposite(descriptor, generateField, js`record`);
}
