// Dotted names such as `repo.name`, by which commands refer to nested fields. A field that has the entire name takes
// precedence, since flattened tables have such columns.
import { createColumnFinder } from "./header.ts";
import { type Field, isPlainObject, mayBeAbsent, type Type } from "./type.ts";

/** The fields that lead from the record `type` to `name`, outermost first. Each is matched as a column name is. */
export function findFieldPath({ descriptor }: Type<unknown>, name: string): Field[] | undefined {
  if (descriptor.kind !== "record") return undefined;
  const findColumns = createColumnFinder(descriptor.fields.map((field) => field.name));
  for (const [head, rest] of splitFieldName(name)) {
    const [index, ...otherIndexes] = findColumns(head);
    if (index === undefined || otherIndexes.length > 0) continue;
    const field = descriptor.fields[index]!;
    const nestedPath = rest === undefined ? [] : findFieldPath(field.type, rest);
    if (nestedPath) return [field, ...nestedPath];
  }
  return undefined;
}

/** The value of `name` in an untyped row, or undefined if it has none. Names are matched exactly. */
export function getNestedField(row: unknown, name: string): unknown {
  if (!isPlainObject(row)) return undefined;
  for (const [head, rest] of splitFieldName(name)) {
    if (!Object.hasOwn(row, head)) continue;
    const value = rest === undefined ? row[head] : getNestedField(row[head], rest);
    if (value !== undefined) return value;
  }
  return undefined;
}

/** Each way to read `name` as a field and a name inside it, in order of precedence. */
export function splitFieldName(name: string): [head: string, rest?: string][] {
  const dotIndexes = Array.from(name.matchAll(/\./g), ({ index }) => index).reverse();
  return [[name], ...dotIndexes.map((index): [string, string] => [name.slice(0, index), name.slice(index + 1)])];
}

/** Joins the names in a key of `indexFields`. Column names may contain dots. */
export const FIELD_KEY_SEPARATOR = "\0";

/** The fields of `type`, and of the records in them and in their arrays. The key of an outermost field is its name. */
export function indexFields({ descriptor }: Type<unknown>, prefix = ""): Map<string, Field> {
  if (descriptor.kind === "array") return indexFields(descriptor.itemType, prefix);
  if (descriptor.kind !== "record") return new Map();
  return new Map(
    descriptor.fields.flatMap((field): [string, Field][] => {
      const key = prefix + field.name;
      return [[key, field], ...indexFields(field.type, key + FIELD_KEY_SEPARATOR)];
    }),
  );
}

/** The keys of the fields that are optional, or have a default. */
export function listOptionalFields(type: Type<unknown> | undefined): string[] {
  return type ? [...indexFields(type)].flatMap(([key, field]) => (mayBeAbsent(field.type) ? key : [])) : [];
}
