// Random types and values. A type is plain data: { kind, optional?, desc?, places?, item?, fields? }.

const SCALARS = "text text text int int long bigint float double decimal boolean date timestamp bytes json".split(" ");
export const SUMMABLE = ["int", "long", "bigint", "float", "double", "decimal"];
const FIELD_NAMES = ["id", "a b", "naïve", '"quoted"', "length", "x"];

export function generateType(random, depth = 0, kinds = SCALARS) {
  const isNested = kinds === SCALARS && depth < 3 && random.chance(0.35 - depth / 10);
  const kind = isNested ? random.pick(["record", "record", "tuple", "array"]) : random.pick(kinds);
  const type = { kind, optional: random.chance(0.2), desc: random.chance(0.2) };
  if (kind === "decimal") type.places = random.between(0, 6);
  if (kind === "array") type.item = generateType(random, depth + 1);
  if (kind === "record" || kind === "tuple")
    type.fields = generateFields(random, kind, () => generateType(random, depth + 1));
  return type;
}

export function generateFields(random, kind, makeType) {
  const first = random.below(3);
  return random.list(random.between(1, 4), (index) => [
    kind === "tuple" ? index : FIELD_NAMES[first + index],
    makeType(),
  ]);
}

/** The record or tuple whose fields `make` returns. */
export function compose({ kind, fields }, make) {
  const entries = fields.map(([name, type]) => [name, make(type, name)]);
  return kind === "tuple" ? entries.map(([, value]) => value) : Object.fromEntries(entries);
}

const ALPHABETS = [
  [..."ab"],
  [..."aAb"],
  [..."0123456789"],
  [..."abcdefghijklmnopqrstuvwxyz"],
  [..."\0\x01\x02a"],
  [..."a\0é\x7f\x80海\uff5e\uffff😀\u{10ffff}\u2028"],
  [...'a," \\'],
];
/** Each is near a size limit of the engine: a sort prefix, an inline key, a native copy, an index key or a varint. */
const PREFIX_LENGTHS = [0, 0, 0, 0, 3, 7, 9, 10, 14, 15, 21, 30, 40, 120, 126, 260];
const EDGE_CASES = {
  int: [0, 1, -1, 255, 256, 9999, 10_000, 99_999_999, 100_000_000, 2 ** 31 - 1, -(2 ** 31)],
  long: [0, -1, 2 ** 31, 2 ** 32, -(2 ** 32), 1 - 2 ** 32, 2 ** 53 - 1, 1 - 2 ** 53],
  bigint: [0n, -1n, 2n ** 32n, 2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n)],
  float: [0, -0, 0.1, 1e-45, 1e30, -1e30, Infinity, -Infinity, NaN],
  double: [0, -0, 0.1, 1, 1e16, -1e16, 1e21, 5e-324, 1e-300, 1.7e308, -1.7e308, Infinity, -Infinity, NaN],
  json: [null, 0, 9, 10, -1.5, "", "9", "\0é", true, [], [1, [2]], {}, { a: 1, b: [null] }],
};

/** Returns a generator of values with common prefixes, as keys have. `breaks` allows tabs and line breaks in text. */
export function createValueGenerator(random, { breaks, edges = random.pick([0, 0.02, 0.3]) }) {
  const alphabet = [...random.pick(ALPHABETS), ...(breaks && random.chance(0.3) ? "\t\n\r" : "")];
  const generateLetters = (count) => random.list(count, () => random.pick(alphabet)).join("");
  const prefixes = random.list(random.between(1, 3), () => generateLetters(random.pick(PREFIX_LENGTHS)));
  const maxLength = random.pick([1, 3, 8, 20]);
  const maxMagnitude = random.pick([3, 300, 1e5]);
  const small = () => random.between(-maxMagnitude, maxMagnitude);
  const text = () => {
    if (random.chance(0.03)) return "";
    const tail = random.chance(0.002) ? generateLetters(3).repeat(random.scaled(100, 8000)) : "";
    return random.pick(prefixes) + generateLetters(random.below(maxLength + 1)) + tail;
  };
  const generateTwoDigits = (max) => String(random.between(1, max)).padStart(2, "0");
  const generators = {
    none: () => null,
    text,
    bytes: () => Uint8Array.from(Buffer.from(text(), "latin1")),
    int: small,
    long: () => small() * random.pick([1, 1, 2 ** 20]),
    timestamp: () => 1.7e12 + small(),
    bigint: () => BigInt(small()) << random.pick([0n, 30n]),
    float: () => small() / 7,
    double: () => (small() / 10) * random.pick([1, 1, 1e-9, 1e15]),
    decimal: ({ places }) => small() / 10 ** places,
    boolean: () => random.chance(0.5),
    date: () => `${random.between(1999, 2001)}-${generateTwoDigits(12)}-${generateTwoDigits(28)}`,
    json: () => (random.chance(0.5) ? random.pick(EDGE_CASES.json) : [small(), text()]),
    array: ({ item }) => random.list(random.below(4), () => make(item)),
    record: (type) => compose(type, make),
    tuple: (type) => compose(type, make),
  };
  function make(type) {
    if (type.optional && random.chance(0.2)) return null;
    const value =
      EDGE_CASES[type.kind] && random.chance(edges) ? random.pick(EDGE_CASES[type.kind]) : generators[type.kind](type);
    return type.kind === "float" ? Math.fround(value) : value;
  }
  return make;
}
