// The model's order and hash of each type.

const compareScalars = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
const toBytes = ({ kind }, value) => Buffer.from(kind === "json" ? JSON.stringify(value) : value);
const isBytes = ({ kind }) => ["text", "date", "bytes", "json"].includes(kind);

export function compare(type, a, b) {
  if (type.desc) return compare({ ...type, desc: false }, b, a);
  if (type.optional && (a === null || b === null)) return compareScalars(a !== null, b !== null);
  if (isBytes(type)) return Buffer.compare(toBytes(type, a), toBytes(type, b));
  if (type.fields) return type.fields.reduce((order, [name, field]) => order || compare(field, a[name], b[name]), 0);
  if (type.item) {
    const shared = a.slice(0, b.length);
    return (
      shared.reduce((order, item, index) => order || compare(type.item, item, b[index]), 0) ||
      compareScalars(a.length, b.length)
    );
  }
  // NaN is last, as in Java. Unlike there, -0 equals 0.
  return compareScalars(Number.isNaN(a), Number.isNaN(b)) || compareScalars(a, b);
}

/** The type by which `byHash(select)` hashes a selected value. */
export function inferType(value) {
  if (value === null) return { kind: "none" };
  if (value instanceof Uint8Array) return { kind: "bytes" };
  if (typeof value === "number") return { kind: Number.isSafeInteger(value) ? "long" : "double" };
  if (typeof value !== "object") return { kind: typeof value === "string" ? "text" : typeof value };
  const names = Array.isArray(value) ? Object.keys(value) : Object.keys(value).sort();
  return { fields: names.map((name) => [name, inferType(value[name])]) };
}

/** The `hashCode` of the type's Writable. */
export function hash(type, value) {
  const hashTerms = (terms) => terms.reduce((total, term) => (total * 31 + term) | 0, 1);
  const getLowBits = (integer) => Number(BigInt.asIntN(32, BigInt(integer)));
  if (type.kind === "none" || (type.optional && value === null)) return 0;
  if (isBytes(type)) return hashTerms(Int8Array.from(toBytes(type, value)));
  if (type.fields) return hashTerms(type.fields.map(([name, field]) => hash(field, value[name])));
  if (type.item) return hashTerms(value.map((item) => hash(type.item, item)));
  if (type.kind === "boolean") return value ? 0 : 1;
  if (type.kind === "float")
    return Number.isNaN(value) ? 0x7fc00000 : new Int32Array(Float32Array.of(value + 0).buffer)[0];
  if (type.kind === "double") return getLowBits(new BigInt64Array(Float64Array.of(value).buffer)[0]);
  return getLowBits(type.kind === "decimal" ? Math.round(value * 10 ** type.places) : value);
}
