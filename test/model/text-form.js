// The model's text form of values in output files.
import { compose } from "./values.js";

function toJson(type, value) {
  if (value === null || type.kind === "json") return value;
  if (type.fields) return compose(type, (field, name) => toJson(field, value[name]));
  if (type.item) return value.map((item) => toJson(type.item, item));
  if (type.kind === "bytes") return Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
  if (type.kind === "bigint" || (typeof value === "number" && !Number.isFinite(value))) return String(value);
  if (type.kind !== "float") return value;
  const candidates = [1, 2, 3, 4, 5, 6, 7, 8, 9].map((digits) => Number(value.toExponential(digits - 1)));
  return candidates.find((candidate) => Math.fround(candidate) === value);
}

/** A value as one field of a file. */
export function formatField(type, value) {
  if (value === null && (type.optional || type.kind !== "json")) return "";
  const json = toJson(type, value);
  return type.fields || type.item || type.kind === "json" ? JSON.stringify(json) : String(json);
}

function flattenFields(type, value) {
  if (!type.fields || type.optional) return [formatField(type, value)];
  return type.fields.flatMap(([name, field]) => flattenFields(field, value[name]));
}

export function formatTextLine({ key: keyType, value: valueType }, key, value) {
  const getFields = (type, operand) =>
    type.kind === "none" || (type.optional && operand === null)
      ? []
      : flattenFields({ ...type, optional: false }, operand);
  const fields = [...getFields(keyType, key), ...getFields(valueType, value)];
  return fields.length === 0 ? "" : `${fields.join("\t")}\n`;
}

/** A value as JSON Lines text. */
export function formatJson(type, value) {
  if (value === null) return "null";
  if (type.item) return `[${value.map((item) => formatJson(type.item, item))}]`;
  if (type.kind === "tuple") return `[${type.fields.map(([index, field]) => formatJson(field, value[index]))}]`;
  if (type.fields)
    return `{${type.fields.map(([name, field]) => `${JSON.stringify(name)}:${formatJson(field, value[name])}`)}}`;
  if (type.kind === "timestamp") return `"${new Date(value).toISOString().replace(".000", "")}"`;
  return type.kind === "bigint" ? String(value) : JSON.stringify(toJson(type, value));
}
