// `aggregate`: one stage, whose key is the group and whose combiner holds the states of all aggregators. The map tasks
// aggregate partially, and the reduce tasks merge the states and build the rows.
import { bind, type Code, createVariable, js } from "../../codegen/code.ts";
import type { JobSpec } from "../../plan/job-spec.ts";
import { analyzeParameter, ENTIRE_VALUE } from "../../planner/analysis/escape-analysis.ts";
import { generateComposite, generateCompositeLiteral } from "../../types/composite-code.ts";
import { dynamicType } from "../../types/dynamic.ts";
import { detachString, MIN_SLICED_STRING_LENGTH } from "../../types/strings.ts";
import { t } from "../../types/t.ts";
import { isNumeric, isPlainObject, type Type } from "../../types/type.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { AggregatorSpec } from "../aggregators.ts";
import type { Expression, LogicalNode, RowSchema } from "../logical-plan.ts";
import {
  describeExpression,
  generateColumn,
  generateExpression,
  getReadColumns,
  inferExpressionType,
} from "../planner/expressions.ts";
import { type GroupKeyPlan, planGroupKey } from "../planner/keys.ts";
import {
  type ColumnSet,
  createReduceStream,
  type OperatorRule,
  type RowReducer,
  unionColumns,
} from "../planner/physical-plan.ts";
import { finishCustom, isMomentKind, MOMENT_KINDS, type Operand, StateGenerator } from "./aggregate-states.ts";

type AggregateNode = LogicalNode<"aggregate">;
type NamedAggregator = AggregateNode["aggregators"][number];

const NUMERIC_KINDS: readonly AggregatorSpec["kind"][] = ["sum", "mean", "median", "quantile", ...MOMENT_KINDS];

export const aggregateRule: OperatorRule<"aggregate"> = {
  async inferSchema({ inputs, keys, aggregators }, context) {
    const schema = context.getSchema(inputs[0]!);
    const { columns } = await planGroupKey(keys, schema);
    for (const { name, aggregator } of aggregators) {
      const types = await Array.fromAsync(listOperands(aggregator), (each) =>
        inferOperandType(aggregator, each, schema),
      );
      columns.set(name, getResultType(aggregator, types[0], keys.length > 0));
    }
    return { columns };
  },

  async getInputColumns(node, required, context) {
    const sets = [await getReadColumns(...node.keys.map(({ expression }) => expression))];
    for (const { aggregator } of listRequired(node, required, context.getSchema(node.inputs[0]!)))
      sets.push(await getAggregatorColumns(aggregator));
    return [unionColumns(...sets)];
  },

  async plan(node, context) {
    const [input] = node.inputs as [LogicalNode];
    const schema = context.getSchema(input);
    const aggregators = listRequired(node, context.getRequirement(node).columns, schema);
    const key = await planGroupKey(node.keys, schema);
    const value = await planValue(aggregators, schema);
    const { acceptsKeySlice, ...reducer } = createReducer(node, key, aggregators);
    return createReduceStream({
      name: "aggregate",
      notes: describeAggregation(node, aggregators),
      inputs: [
        {
          stream: await context.planMapStream(input),
          sink: {
            generateCode: ({ row }, emit) => emit(key.generateKey(row), value.generateValue(row)),
            acceptsSlice: (column) => key.acceptsSlice(column) && value.acceptsSlice(column),
            acceptsRowSlice: key.acceptsRowSlice && value.readsNothing,
          },
        },
      ],
      job: {
        key: key.type,
        value: value.type,
        combine: value.combine,
        acceptsKeySlice,
        reducers: node.keys.length === 0 ? 1 : context.getPartitionCount(input),
      },
      reducer,
    });
  },
};

function listOperands(aggregator: AggregatorSpec): Expression[] {
  if (aggregator.kind === "custom" || aggregator.operand === undefined) return [];
  return "secondOperand" in aggregator ? [aggregator.operand, aggregator.secondOperand] : [aggregator.operand];
}

/** The aggregators whose columns are `required`. The count of a column without nulls becomes a count of rows. */
function listRequired({ aggregators }: AggregateNode, required: ColumnSet, schema: RowSchema): NamedAggregator[] {
  return aggregators
    .filter(({ name }) => required === "all" || required.has(name))
    .map(({ name, aggregator }) => {
      const column = aggregator.kind === "count" && aggregator.operand;
      const countsRows = typeof column === "string" && !isNullable(schema.columns?.get(column));
      return { name, aggregator: countsRows ? { kind: "count" } : aggregator };
    });
}

function isNullable(type: Type<unknown> | undefined): boolean {
  return type === undefined || type.modifiers.isNullable === true || ["json", "none"].includes(type.descriptor.kind);
}

async function getAggregatorColumns(aggregator: AggregatorSpec): Promise<ColumnSet> {
  if (aggregator.kind !== "custom") return getReadColumns(...listOperands(aggregator));
  const { reads } = await analyzeParameter(aggregator.functions.add, 1);
  return reads.has(ENTIRE_VALUE) ? "all" : (reads as ReadonlySet<string>);
}

/** Throws if the operand is a column that the rows lack, or whose type the aggregator cannot take. */
async function inferOperandType(
  aggregator: AggregatorSpec,
  operand: Expression,
  schema: RowSchema,
): Promise<Type<unknown> | undefined> {
  const type = await inferExpressionType(schema, operand, `agg.${aggregator.kind}`);
  if (type === undefined || type.descriptor.kind === "json") return undefined;
  if (NUMERIC_KINDS.includes(aggregator.kind) && !isNumeric(type.descriptor) && type.descriptor.kind !== "timestamp")
    throw createUsageError(
      `agg.${aggregator.kind} needs numbers, but ${typeof operand === "string" ? `the column ${formatValue(operand)}` : describeExpression(operand)} is ${type.name}.`,
      "Convert it, as in (row) => Number(row.price), or read the file with types, as in csv(t.record({ price: t.double })).",
    );
  return type;
}

/** Undefined if the result is dynamic. Without `hasKeys`, the input may be empty. */
function getResultType({ kind }: AggregatorSpec, operandType: Type<unknown> | undefined, hasKeys: boolean) {
  if (kind === "count" || kind === "countDistinct") return t.long;
  if (kind === "custom") return undefined;
  let type: Type<unknown> | undefined = NUMERIC_KINDS.includes(kind) ? t.double : operandType?.baseType;
  if (kind === "sum") type = operandType && getSumType(operandType);
  return hasKeys && !isMomentKind(kind) && !isNullable(operandType) ? type : type?.optional();
}

/** A sum of `t.bigint` may exceed its 64 bits. */
function getSumType({ descriptor: { kind }, baseType }: Type<unknown>): Type<unknown> | undefined {
  if (kind === "bigint") return undefined;
  return kind === "decimal" ? baseType : kind === "double" || kind === "float" ? t.double : t.long;
}

/** The value that each row emits, which has a field for each distinct operand, and the combiner that aggregates it. */
async function planValue(aggregators: readonly NamedAggregator[], schema: RowSchema) {
  const generator = new StateGenerator();
  const operands = new Map<Expression, Operand>();
  const fields: { name: string; type: Type<unknown>; generateCode(row: Code): Code }[] = [];
  /** An error about a value shows the field's name, so it is that of the first aggregator with the operand. */
  const addField = (aggregatorName: string, type: Type<unknown> | undefined, generateCode: (row: Code) => Code) => {
    const isUsable = /^[a-z]\w*$/i.test(aggregatorName) && !fields.some(({ name }) => name === aggregatorName);
    const name = isUsable ? aggregatorName : `_${fields.length}`;
    fields.push({ name, type: type ?? dynamicType, generateCode });
    return generateColumn(js`value`, name);
  };
  const results: Code[] = [];
  /** The columns that must be strings: only a count encodes a `TextSlice`, or ignores it. */
  let decodedColumns: ColumnSet = new Set();
  for (const { name, aggregator } of aggregators) {
    const expressions = listOperands(aggregator);
    const columns = await getAggregatorColumns(aggregator);
    if (typeof expressions[0] !== "string" || !["count", "countDistinct"].includes(aggregator.kind))
      decodedColumns = unionColumns(decodedColumns, columns);
    if (aggregator.kind === "custom") {
      const rowField = addField(name, undefined, (row) => generateDetachedRow(row, columns, schema));
      results.push(generator.generateCustom(aggregator.functions, rowField));
      continue;
    }
    for (const expression of expressions) {
      if (operands.has(expression)) continue;
      const type = await inferOperandType(aggregator, expression, schema);
      const field = addField(name, type, (row) => generateExpression(row, expression));
      operands.set(expression, generator.addOperand(field, type));
    }
    const ownOperands = expressions.map((expression) => operands.get(expression)!);
    if (aggregator.kind === "countDistinct")
      ownOperands[0]!.keyType = (await planGroupKey([{ name, expression: expressions[0]! }], schema)).type;
    results.push(generator.generateResult(aggregator, ownOperands, name));
  }
  return {
    type: t.record(Object.fromEntries(fields.map(({ name, type }) => [name, type]))),
    combine: generator.compile(aggregators.map(describeAggregator).join(", "), results),
    generateValue: (row: Code) =>
      generateCompositeLiteral({ kind: "record", fields }, (field) => field.generateCode(row)),
    readsNothing: fields.length === 0,
    acceptsSlice: (column: string) => decodedColumns !== "all" && !decodedColumns.has(column),
  };
}

/** A reader's strings retain a window of its input. A custom state that kept one would exceed its estimated size. */
function generateDetachedRow(row: Code, columns: ColumnSet, schema: RowSchema): Code {
  if (columns === "all") return js`${bind(detachRow)}(${row})`;
  const mayBeText = (name: string) => ["text", "json", undefined].includes(schema.columns?.get(name)?.descriptor.kind);
  const names = [...columns].filter(mayBeText);
  return names.length === 0 ? row : js`${bind(detachRow)}(${row}, ${bind(names, "textColumns")})`;
}

/** Replaces strings in `row` by equal ones. Default `columns`: all. */
function detachRow(row: unknown, columns?: readonly string[]): unknown {
  if (typeof row === "string") return detachString(row);
  if (typeof row !== "object" || row === null) return row;
  for (const column of columns ?? (isPlainObject(row) ? Object.keys(row) : [])) {
    const value: unknown = Reflect.get(row, column);
    if (typeof value === "string" && value.length >= MIN_SLICED_STRING_LENGTH)
      Reflect.set(row, column, detachString(value));
  }
  return row;
}

function createReducer(
  { keys }: AggregateNode,
  key: GroupKeyPlan,
  aggregators: readonly NamedAggregator[],
): RowReducer & Pick<JobSpec, "acceptsKeySlice"> {
  const generateRow = (consume: (row: Code) => Code, results: Code) => {
    const row = createVariable("row");
    const generateField = (_field: unknown, index: number) =>
      index < keys.length ? key.generateColumn(js`key`, index) : js`results[${index - keys.length}]`;
    return js`const results = ${results};
      const ${row} = ${generateComposite({ kind: "record", fields: [...keys, ...aggregators] }, generateField, js`${keys.length > 0 && js`key,`} results`)};
      ${consume(row)}`;
  };
  const results = js`values.toArray()[0]`;
  if (keys.length > 0) {
    /** Known once the operators after the reducer have been planned. */
    let acceptedSlices: readonly boolean[] = [];
    return {
      acceptsKeySlice: (index) => acceptedSlices[index] === true,
      generateCode(consume, _state, acceptsSlice) {
        acceptedSlices = keys.map(({ name }) => acceptsSlice(name));
        return generateRow(consume, results);
      },
    };
  }
  const getEmptyResults = () => aggregators.map(({ aggregator }) => getEmptyResult(aggregator));
  return {
    createState: () => ({ results: undefined }),
    generateCode: (_consume, state) => js`${state}.results = ${results};`,
    generateFlush: (consume, state) =>
      generateRow(consume, js`${state}.results ?? ${bind(getEmptyResults, "getEmptyResults")}()`),
  };
}

function getEmptyResult(aggregator: AggregatorSpec): unknown {
  if (aggregator.kind === "custom") return finishCustom(aggregator.functions, aggregator.functions.create());
  return aggregator.kind === "count" || aggregator.kind === "countDistinct" ? 0 : null;
}

function describeAggregator({ name, aggregator }: NamedAggregator): string {
  const operands = aggregator.kind === "custom" ? [aggregator.functions.add] : listOperands(aggregator);
  const fraction = aggregator.kind === "quantile" ? `, ${aggregator.fraction}` : "";
  return `${describeExpression(name)} = ${aggregator.kind}(${operands.map(describeExpression).join(", ")}${fraction})`;
}

function describeAggregation({ keys, aggregators }: AggregateNode, required: readonly NamedAggregator[]): string[] {
  const groups = keys.length === 0 ? "all rows" : `by ${keys.map(({ name }) => describeExpression(name)).join(", ")}`;
  const unused = aggregators.filter(({ name }) => !required.some((each) => each.name === name));
  return [
    `aggregate ${groups}, partially before the shuffle`,
    ...required.map((aggregator) => `  ${describeAggregator(aggregator)}`),
    ...(unused.length === 0
      ? []
      : [`  unused, and not computed: ${unused.map(({ name }) => describeExpression(name)).join(", ")}`]),
  ];
}
