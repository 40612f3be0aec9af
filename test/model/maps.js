// Random source for `map`. The engine analyzes that source to prune columns and to avoid creating strings, so it takes
// many syntactic forms.
import { generateFields } from "./values.js";

const [TEXT, INT, LONG] = ["text", "int", "long"].map((kind) => ({ kind }));
const generateAccess = (object, name) =>
  /^[a-z]+$/.test(name) ? `${object}.${name}` : `${object}[${JSON.stringify(name)}]`;

/** A record's fields, except for `note`. A line or a word is one field with no name. */
const getColumns = ({ fields }) => fields?.filter(([name]) => name !== "note") ?? [[undefined, TEXT]];

/** Returns a type whose values a `map` can compute from `row`. */
export function generateTypeFromRow(random, row, entireRowChance, depth = 0) {
  if (row.fields && random.chance(entireRowChance)) return row;
  const inner = () => generateTypeFromRow(random, row, 0, depth + 1);
  const desc = random.chance(0.2);
  if (random.chance([0.4, 0.08, 0][depth])) {
    const kind = random.pick(["record", "record", "record", "tuple", "tuple", "array"]);
    return kind === "array" ? { kind, item: inner() } : { kind, desc, fields: generateFields(random, kind, inner) };
  }
  const { kind, places, optional } = random.chance(0.8)
    ? random.pick(getColumns(row))[1]
    : random.pick([TEXT, INT, LONG]);
  return { kind, places, desc, optional: optional || random.chance(0.05) };
}

/** Generates expressions over one record. `sample` is a record of the input, for conditions that sometimes hold. */
function createExpressionGenerator(random, row, sample, { field, hasRow, hasOffset }) {
  const columns = getColumns(row);
  const any = () => field(random.pick(columns)[0]);
  const findColumns = ({ kind, places, optional }) =>
    columns.filter(([, own]) => own.kind === kind && own.places === places && (optional || !own.optional));
  const text = () => (findColumns(TEXT).length > 0 ? field(random.pick(findColumns(TEXT))[0]) : `String(${any()})`);
  const equality = () => {
    const [name] = random.pick(columns);
    const value = name === undefined ? sample : sample?.[name];
    return `${field(name)} !== ${typeof value === "bigint" ? `${value}n` : JSON.stringify(value)}`;
  };
  const condition = () =>
    random.pick([equality, () => `${text()}.length % 3 !== 0`, () => `${any()} >= ${any()}`, any])();
  const derived = {
    text: [
      () => '"é"',
      () => `${text()} + ":" + ${any()}`,
      () => `${text()}.toUpperCase()`,
      () => `[...${text()}].slice(-2).join("")`,
    ],
    int: [() => "1", () => "1", () => `${text()}.length`],
    long: [() => (hasOffset ? "ctx.offset" : "1")],
    none: [() => "null"],
  };
  const generateCopy = ({ fields }) => `{ ${fields.map(([name]) => `${JSON.stringify(name)}: ${field(name)}`)} }`;
  /** A field may be a getter, own or inherited, that reads a text field through `this`. */
  function generateRecord({ fields }) {
    const source = fields.find(([, type]) => type.kind === "text" && !type.optional);
    const target = source && fields.find((other) => other !== source && ["text", "int"].includes(other[1].kind));
    const property = ([name, type]) => `${JSON.stringify(name)}: ${of(type)}`;
    if (!target || random.chance(0.5)) return `{ ${fields.map(property)} }`;
    const result =
      target[1].kind === "text"
        ? `typeof ${generateAccess("this", source[0])}`
        : `${generateAccess("this", source[0])}.length`;
    const getter = `get ${JSON.stringify(target[0])}() { return ${result}; }`;
    const others = fields.filter((other) => other !== target).map(property);
    return `{ ${others}, ${random.pick([getter, `__proto__: { ${getter} }`])} }`;
  }
  function of(type) {
    if (type === row)
      return hasRow ? random.pick(["row", "row", "row", "row", "{ ...row }", generateCopy(row)]) : generateCopy(row);
    if (type.item) return `[${random.list(random.below(3), () => of(type.item))}]`;
    if (type.kind === "tuple") return `[${type.fields.map(([, own]) => of(own))}]`;
    if (type.fields) return generateRecord(type);
    if (random.chance(0.05)) return `(${condition()} ? ${of(type)} : ${type.optional ? "null" : of(type)})`;
    const isDerived = derived[type.kind] && (findColumns(type).length === 0 || random.chance(0.15));
    return isDerived ? random.pick(derived[type.kind])() : field(random.pick(findColumns(type))[0]);
  }
  return { of, condition, text };
}

function generateStatements(random, job, { of, condition, text }, canAssign) {
  const pair = () => `${of(job.key)}, ${of(job.value)}`;
  const emit = () => `emit(${pair()});`;
  const [first] = job.value.fields ?? [];
  const texts = getColumns(job.row).filter(([name, { kind }]) => name && kind === "text");
  const forms = [
    ...Array(5).fill(emit),
    () => `if (${condition()}) ${emit()}`,
    () => `if (!(${condition()})) return; ${emit()}`,
    () => `if (${condition()}) ${emit()} else ${emit()}`,
    () => `for (let round = ${text()}.length % 4; round > 0; round--) ${emit()}`,
    () => `[1, 2].forEach(() => { ${emit()} });`,
    () => `{ const k = ${of(job.key)}, v = ${of(job.value)}; emit(k, v); }`,
    () => `{ const send = emit; send(${pair()}); }`,
    () => `ctx.count("seen"); ${emit()}`,
    first &&
      job.value !== job.row &&
      (() => `{ const v = ${of(job.value)}; emit(${of(job.key)}, v); ${generateAccess("v", first[0])} = 0; }`),
    canAssign &&
      texts.length > 0 &&
      (() => `${generateAccess("row", random.pick(texts)[0])} = ${text()} + "!"; ${emit()}`),
  ].filter(Boolean);
  const sideOutput =
    job.sideOutput && random.chance(0.8) ? [`if (${condition()}) ctx.write.sideOutput(${pair()});`] : [];
  return [...sideOutput, ...random.list(random.pick([1, 1, 1, 1, 2, 3]), () => random.pick(forms)())].join(" ");
}

/** Mappers that buffer records. They emit in input order, so that the result does not depend on the splits. */
const BUFFERING_MAPPERS = [
  (handle) => `((handle) => ({ setup: () => [],
    each(row, emit, ctx) { if (ctx.state.push(row) > 1) handle(ctx.state.shift(), emit, ctx); },
    cleanup(emit, ctx) { for (const row of ctx.state) handle(row, emit, ctx); } }))(${handle})`,
  (handle) => `({ setup: () => [], each: (row, _emit, ctx) => void ctx.state.push(row),
    cleanup(emit, ctx) { for (const row of ctx.state) (${handle})(row, emit, ctx); } })`,
];

export function generateMap(random, job, sample) {
  const { row } = job;
  const bufferingMapper = random.chance(0.1) && random.pick(BUFFERING_MAPPERS);
  const destructuring =
    row.fields && random.pick([undefined, undefined, undefined, undefined, "parameter", "statement"]);
  const variables = new Map();
  const variable = (name) => variables.get(name) ?? variables.set(name, `field${variables.size}`).get(name);
  const field = (name) => (name === undefined ? "row" : destructuring ? variable(name) : generateAccess("row", name));
  const generator = createExpressionGenerator(random, row, sample, {
    field,
    hasRow: destructuring !== "parameter",
    hasOffset: !bufferingMapper,
  });

  const isExpression = !job.sideOutput && destructuring !== "statement" && random.chance(0.35);
  const code = isExpression
    ? `emit(${generator.of(job.key)}, ${generator.of(job.value)})`
    : generateStatements(random, job, generator, !destructuring);
  const pattern = `{ ${Array.from(variables, ([name, bound]) => `${JSON.stringify(name)}: ${bound}`)} }`;
  const parameters = `(${destructuring === "parameter" ? pattern : "row"}, emit${code.includes("ctx") ? ", ctx" : ""})`;
  const body = (destructuring === "statement" ? `const ${pattern} = row; ` : "") + code;
  const arrow = `${parameters} => ${isExpression ? code : `{ ${body} }`}`;
  if (bufferingMapper) return bufferingMapper(arrow);
  return random.pick([
    ...Array(6).fill(arrow),
    `function ${parameters} { ${body} }`,
    `({ map${parameters} { ${body} } }).map`,
    `async ${parameters} => { await null; ${body} }`,
    `(row, emit, ctx) => (${arrow})(row, emit, ctx)`,
  ]);
}

/** For keys and values of any type: the input has their indexes in two lists. */
export function generateIndexedMap(random) {
  const pair = "getKey(key, value + time), getValue(value + time, key)";
  const body = `for (let time = 0; time < times; time++) emit(${pair});`;
  const isAsync = random.chance(0.2);
  return `${isAsync ? "async " : ""}({ key, value, times }, emit, ctx) => { ${isAsync ? "await null;" : ""} ctx.count("rows"); ${body} }`;
}

/** Expressions for the text in a pair, as a partitioner or a reducer would access it. */
export function listTextExpressions(name, type) {
  if (type.optional) return [];
  return type.kind === "text"
    ? [name]
    : (type.fields ?? []).flatMap(([field, own]) => listTextExpressions(generateAccess(name, field), own));
}
