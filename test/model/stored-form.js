// The form in which a type stores a value, and other forms that a job may emit for the same value.
import { compose } from "./values.js";

const isJsonObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

function mapJsonEntries(value, transform) {
  if (Array.isArray(value)) return value.map((item) => mapJsonEntries(item, transform));
  if (!isJsonObject(value)) return value;
  const entries = Object.entries(value).map(([name, field]) => [name, mapJsonEntries(field, transform)]);
  return Object.fromEntries(transform(entries));
}

/** Returns a copy of `value` as it comes out of the shuffle. */
export function normalize(type, value, isKey) {
  if (value === undefined || value === null) return null;
  if (type.fields) return compose(type, (field, name) => normalize(field, value[name], isKey));
  if (type.item) return value.map((item) => normalize(type.item, item, isKey));
  if (type.kind === "bytes") return Uint8Array.from(value);
  if (type.kind === "json") {
    const sortEntries = (entries) => (isKey ? entries.toSorted(([a], [b]) => (a < b ? -1 : 1)) : entries);
    return mapJsonEntries(JSON.parse(JSON.stringify(value)), sortEntries);
  }
  if (typeof value !== "number") return value;
  if (type.kind === "decimal") return Number(value.toFixed(type.places)) + 0;
  const number = type.kind === "float" ? Math.fround(value) : value;
  return isKey || !["float", "double"].includes(type.kind) ? number + 0 : number;
}

/** Returns another form of the stored `value`. The integer `variant` selects which. */
export function denormalize(type, value, isKey, variant) {
  const isOdd = variant % 2 === 1;
  if (value === null) return isOdd && (type.optional || type.kind === "none") ? undefined : null;
  if (type.item) return value.map((item, index) => denormalize(type.item, item, isKey, variant + index));
  if (type.fields) {
    const result = compose(type, (field, name) => denormalize(field, value[name], isKey, variant));
    return type.kind === "record" ? denormalizeRecord(result, variant) : result;
  }
  if (type.kind === "bytes") return isOdd ? Buffer.from(value) : value;
  if (type.kind === "json" && isOdd)
    return mapJsonEntries(value, (entries) => [...(isKey ? entries.toReversed() : entries), ["absent", undefined]]);
  if (typeof value !== "number" || type.kind === "json") return value;
  const isFloating = type.kind === "float" || type.kind === "double";
  if (value === 0) return isOdd && (isKey || !isFloating) ? -value : value;
  const hasRounding = type.kind === "float" || type.kind === "decimal";
  return hasRounding ? value * (1 + ((variant % 3) - 1) * Number.EPSILON) : value;
}

function denormalizeRecord(record, variant) {
  const entries = Object.entries(record);
  const getters = Object.fromEntries(entries.map(([name, field]) => [name, { get: () => field }]));
  const forms = [
    record,
    Object.fromEntries(entries.toReversed()),
    { undeclared: variant, ...record },
    Object.fromEntries(entries.filter(([, field]) => field !== undefined)),
    Object.create(Object.defineProperties({}, getters)),
  ];
  return forms[variant % forms.length];
}
