// Random operators, as source text, because the planner analyzes that of each callback. A generator takes the input
// `{ name, columns }`, and returns `{ code, columns }`, or undefined if it does not apply to these columns.

const NUMERIC_KINDS = ["int", "float"];
const JOIN_TYPES = ["inner", "inner", "left", "right", "full", "semi", "anti"];
const quote = JSON.stringify;
const access = (name, row = "row") => (/^[a-z]\w*$/.test(name) ? `${row}.${name}` : `${row}[${quote(name)}]`);

/** `context` has `random`, `pickNode()`, and `createName()`, which returns an unused column name. */
export function generateOperator(context, input) {
  const { random, createName } = context;
  const { columns } = input;
  const names = [...columns.keys()];
  const pickName = (kinds) => random.pick(names.filter((name) => kinds?.includes(columns.get(name)) ?? true));
  const pickNames = (maxCount) => [...new Set(random.list(random.between(1, maxCount), () => pickName()))];
  const keepColumns = (list) => new Map(list.map((name) => [name, columns.get(name)]));
  const addColumn = (name, kind) => new Map(columns).set(name, kind);

  /** Returns the code of an expression of `row`, and its kind. */
  function generateValue(name = pickName()) {
    const value = access(name);
    const generators = [
      [value, columns.get(name)],
      [value, columns.get(name)],
      [`String(${value} ?? "").slice(0, 2).toWellFormed()`, "text"],
      [`String(${value} ?? "").length`, "int"],
      [`${value} == null`, "boolean"],
      ...(columns.get(name) === "int" ? [[`${value} == null ? undefined : Math.abs(${value}) % 3`, "int"]] : []),
    ];
    return random.pick(generators);
  }
  const generatePredicate = () => `String(${access(pickName())} ?? "").length % 3 !== ${random.below(3)}`;
  const generateExpression = (name = pickName()) =>
    random.chance(0.7) ? quote(name) : `(row) => ${generateValue(name)[0]}`;
  const generateOrder = () =>
    pickNames(3).map((name) => (random.chance(0.4) ? quote(`-${name}`) : generateExpression(name)));

  /** Returns the code of a callback that turns a row into a row, and the new columns. */
  function generateMapper() {
    const name = random.chance(0.3) ? pickName() : createName();
    const [key, [value, kind]] = [quote(name), generateValue()];
    const kept = pickNames(3).filter((each) => each !== name);
    const keptFields = kept.map((each) => `${quote(each)}: ${access(each)}, `).join("");
    const [removed] = kept;
    const remaining = names.filter((each) => each !== removed);
    return random.pick([
      [`(row) => ({ ...row, ${key}: ${value} })`, addColumn(name, kind)],
      [`(row) => ({ ${key}: ${value}, ...row })`, addColumn(name, columns.has(name) ? "mixed" : kind)],
      [`(row) => ({ ${keptFields}${key}: ${value} })`, keepColumns(kept).set(name, kind)],
      [
        `(row) => { const value = ${value}; return { ${keptFields}${key}: value }; }`,
        keepColumns(kept).set(name, kind),
      ],
      [`(row) => { ${access(name)} = ${value}; return row; }`, addColumn(name, kind)],
      [
        `(row) => { const alias = row; ${access(name, "alias")} = ${value}; return { ...row }; }`,
        addColumn(name, kind),
      ],
      [`(row) => Object.assign(row, { ${key}: ${value} })`, addColumn(name, kind)],
      [`(row) => ({ ...(Object.assign(row, { ${key}: ${value} }) && {}), ...row })`, addColumn(name, kind)],
      [`(row) => ({ ...row, ${key}: Object.keys(row).join() })`, addColumn(name, "text")],
      [
        `(row) => ${generatePredicate()} ? { ...row, ${key}: ${value} } : row`,
        addColumn(name, columns.has(name) ? "mixed" : kind),
      ],
      ...(removed === undefined || remaining.length === 0
        ? []
        : [
            [`({ ${quote(removed)}: value }) => ({ ${key}: value })`, new Map([[name, columns.get(removed)]])],
            [`({ ${quote(removed)}: removed, ...rest }) => rest`, keepColumns(remaining)],
            [`(row) => { delete ${access(removed)}; return row; }`, keepColumns(remaining)],
          ]),
    ]);
  }

  function generateGroups() {
    if (random.chance(0.7)) {
      const keys = pickNames(2);
      return [`groupBy(${keys.map((name) => quote(name)).join(", ")})`, keepColumns(keys)];
    }
    const keys = random.list(random.between(1, 2), () => [createName(), ...generateValue()]);
    return [
      `groupBy({ ${keys.map(([name, value]) => `${name}: (row) => ${value}`).join(", ")} })`,
      new Map(keys.map(([name, , kind]) => [name, kind])),
    ];
  }

  function generateAggregator() {
    const generateCall = (method, kinds, resultKind, parameter = "") => {
      const name = pickName(kinds);
      if (name === undefined) return ["agg.count()", "int"];
      const argument = random.chance(0.7) ? quote(name) : `(row) => ${access(name)}`;
      return [`agg.${method}(${argument}${parameter})`, resultKind ?? columns.get(name)];
    };
    const custom = `{ create: () => [], add: (list, row) => [...list, String(${access(pickName())} ?? "")].slice(-3), merge: (a, b) => [...a, ...b].slice(-3), finish: (list) => list.join() }`;
    return random.pick([
      () => ["agg.count()", "int"],
      () => generateCall("sum", [...NUMERIC_KINDS, "bigint"]),
      () => generateCall(random.pick(["mean", "stddev"]), NUMERIC_KINDS, "inexact"),
      () => generateCall(random.pick(["min", "max"]), [...NUMERIC_KINDS, "bigint", "text", "date", "boolean"]),
      () => generateCall(random.pick(["first", "last"])),
      () => generateCall("countDistinct", undefined, "int"),
      () => generateCall("median", NUMERIC_KINDS, "float"),
      () => generateCall("quantile", NUMERIC_KINDS, "float", `, ${random.pick([0, 0.25, 0.75, 1])}`),
      () => [`agg.custom(${custom})`, "text"],
    ])();
  }

  function generateAggregate(prefix, keyColumns) {
    const entries = random.list(random.between(1, 4), () => [createName(), ...generateAggregator()]);
    return [
      `${prefix}aggregate({ ${entries.map(([name, code]) => `${name}: ${code}`).join(", ")} })`,
      new Map([...keyColumns, ...entries.map(([name, , kind]) => [name, kind])]),
    ];
  }

  /** The right side's columns are renamed or dropped where they would clash. */
  function generateJoin() {
    const other = context.pickNode();
    const type = random.pick(JOIN_TYPES);
    const isFilter = type === "semi" || type === "anti";
    const getFamily = (kind) => ([...NUMERIC_KINDS, "bigint"].includes(kind) ? "number" : kind);
    const pairs = pickNames(random.pick([1, 1, 2])).flatMap((left) => {
      const candidates = [...other.columns].filter(
        ([, kind]) => kind === "mixed" || getFamily(kind) === getFamily(columns.get(left)),
      );
      if (candidates.length === 0) return [];
      return [
        [left, candidates.some(([name]) => name === left) && random.chance(0.8) ? left : random.pick(candidates)[0]],
      ];
    });
    if (pairs.length === 0 || new Set(pairs.map(([, right]) => right)).size < pairs.length) return undefined;
    const isMerged = (name) => pairs.some(([left, right]) => left === name && right === name);
    const newNames = new Map(
      other.columns
        .keys()
        .map((name) => [name, isFilter || isMerged(name) || !columns.has(name) ? name : createName()]),
    );
    const fields = Array.from(newNames, ([name, newName]) => `${quote(newName)}: ${access(name)}`);
    const isRenamed = newNames.entries().some(([name, newName]) => name !== newName);
    const side = isRenamed ? `${other.name}.map((row) => ({ ${fields.join(", ")} }))` : other.name;
    const [left, right] = [pairs.map(([name]) => name), pairs.map(([, name]) => newNames.get(name))];
    const strategy = random.pick(type === "full" ? [undefined] : [undefined, "hash", "merge"]);
    const joinedColumns = new Map(columns);
    for (const [name, kind] of isFilter ? [] : other.columns)
      joinedColumns.set(newNames.get(name), isMerged(name) && kind !== columns.get(name) ? "mixed" : kind);
    return [
      `join(${side}, ${quote(left.every(isMerged) ? left : { left, right })}, ${quote({ type, strategy })})`,
      joinedColumns,
    ];
  }

  function generateUnion() {
    const others = random.list(random.pick([1, 1, 2]), context.pickNode);
    const unitedColumns = new Map(columns);
    for (const [name, kind] of others.flatMap((other) => [...other.columns]))
      unitedColumns.set(name, (unitedColumns.get(name) ?? kind) === kind ? kind : "mixed");
    return [`union(${others.map(({ name }) => name).join(", ")})`, unitedColumns];
  }

  const wrapMapper = (generateCode) => {
    const [callback, newColumns] = generateMapper();
    return [generateCode(callback), newColumns];
  };
  const generators = {
    map: () => wrapMapper((callback) => `map(${callback})`),
    mapAsync: () => wrapMapper((callback) => `mapAsync(async ${callback}, { concurrency: ${random.scaled(1, 20)} })`),
    mapBatches: () =>
      wrapMapper(
        (callback) =>
          `mapBatches(async (rows) => rows.filter((row) => ${generatePredicate()}).map(${callback}), { size: ${random.scaled(1, 50)} })`,
      ),
    flatMap() {
      const name = createName();
      const count = `String(${access(pickName())} ?? "").length % 3`;
      return [
        `flatMap(function* (row) { for (let index = 0; index < ${count}; index++) yield { ...row, ${name}: index }; })`,
        addColumn(name, "int"),
      ];
    },
    filter() {
      if (random.chance(0.8)) return [`filter((row) => ${generatePredicate()})`, columns];
      const [name, [value, kind]] = [random.pick([pickName(), createName()]), generateValue()];
      const statement = random.pick([`${access(name)} = ${value}`, `Object.assign(row, { ${quote(name)}: ${value} })`]);
      return [`filter((row) => { ${statement}; return ${generatePredicate()}; })`, addColumn(name, kind)];
    },
    select() {
      const selected = pickNames(4);
      return [`select(${selected.map((name) => quote(name)).join(", ")})`, keepColumns(selected)];
    },
    validate: () => [
      `validate({ "~standard": { validate: (row) => ${generatePredicate()} ? { value: row } : { issues: [{ message: "bad" }] } } })`,
      columns,
    ],
    sortBy: () => [`sortBy(${generateOrder().join(", ")})`, columns],
    limit: () => [`limit(${random.scaled(1, 100) - random.below(2)})`, columns],
    distinct: () => [`distinct(${random.chance(0.3) ? "" : pickNames(2).map(generateExpression).join(", ")})`, columns],
    sample: () => [`sample(${random.pick([0.5, 0.8])}, { seed: ${random.below(2)} })`, columns],
    shuffle: () => [`shuffle({ seed: ${random.below(2)} })`, columns],
    partitionBy: () => [
      `partitionBy(${generateExpression()}, ${random.pick(["byHash()", "byRange()"])}, ${random.between(1, 4)})`,
      columns,
    ],
    cache: () => ["cache(options)", columns],
    union: generateUnion,
    join: generateJoin,
    aggregate: () => generateAggregate("", []),
    groupAggregate() {
      const [code, keyColumns] = generateGroups();
      return generateAggregate(`${code}.`, keyColumns);
    },
    top: () => [
      `${generateGroups()[0]}.top(${[random.scaled(1, 8), ...(random.chance(0.8) ? generateOrder() : [])].join(", ")})`,
      columns,
    ],
    mapGroups() {
      const [code, keyColumns] = generateGroups();
      const name = createName();
      const callback = `function* (key, rows) { let index = 0; for (const row of rows) { yield { ...row, ...key, ${name}: index }; if (++index === 5) break; } }`;
      const options = random.chance(0.5) ? `, { sortBy: [${generateOrder().join(", ")}] }` : "";
      return [`${code}.mapGroups(${callback}${options})`, new Map([...columns, ...keyColumns, [name, "int"]])];
    },
  };
  const kinds = [
    ...Object.keys(generators),
    "map",
    "map",
    "join",
    "join",
    "groupAggregate",
    "groupAggregate",
    "sortBy",
  ];
  const kind = random.pick(kinds);
  const result = generators[kind]();
  return result && { kind, code: `${input.name}.${result[0]}`, columns: result[1] };
}
