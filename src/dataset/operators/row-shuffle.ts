// What the operators that only reorder or drop rows have in common: a shuffle whose values are the rows. It also carries
// their ids, so that a `sample` downstream does not depend on range boundaries or on the optimizer's rewrites.
import { type Code, createVariable, js } from "../../codegen/code.ts";
import { generateComposite } from "../../types/composite-code.ts";
import { t } from "../../types/t.ts";
import type { Type } from "../../types/type.ts";
import type { LogicalNode } from "../logical-plan.ts";
import { generateColumn } from "../planner/expressions.ts";
import type { KeyPlan } from "../planner/keys.ts";
import type {
  ColumnSet,
  MapStream,
  PlanContext,
  ReduceStream,
  RowCode,
  RowOperator,
  Shuffle,
} from "../planner/physical-plan.ts";
import { getRowEncoding } from "../planner/row-encoding.ts";

/** A `KeyPlan` that may also depend on the row's id. */
export interface ShuffleKey extends Omit<KeyPlan, "generateKey"> {
  generateKey(row: Code, id: Code | undefined): Code;
  /** The columns that a reducer can take from the variable `key`, so that the value need not have them. */
  readonly exactColumns?: ReadonlyMap<string, (key: Code) => Code>;
}

/** Puts all rows in one group. */
export const CONSTANT_KEY: ShuffleKey = { type: t.none, generateKey: () => js`null`, acceptsSlice: () => true };

export interface RowShuffleOptions extends Pick<Shuffle, "name" | "notes"> {
  readonly stream: MapStream;
  readonly key: ShuffleKey;
  /** The order within a group. Default: that of the input. */
  readonly order?: ShuffleKey;
  /** Keeps only the first rows of each group. */
  readonly maxRowsPerKey?: number;
  readonly job: Pick<Shuffle["job"], "reducers" | "partitioner" | "hasUserPartitions">;
}

/** A shuffle without its reducer. */
export interface RowShuffle extends Shuffle {
  /** An expression for a row, from the variables `key` and `value`. */
  generateRow(key: Code, value: Code): Code;
  /** True if each value is the row itself. */
  readonly hasRowValues: boolean;
}

/** Shuffles the `columns` of the rows of `input`, and with `storesId` their ids. */
export function createRowShuffle(
  input: LogicalNode,
  { columns, storesId }: { readonly columns: ColumnSet; readonly storesId: boolean },
  context: PlanContext,
  { name, notes, stream, key, order, maxRowsPerKey, job }: RowShuffleOptions,
): RowShuffle {
  const schema = context.getSchema(input);
  const names = [...(schema.columns?.keys() ?? [])].filter((column) => columns === "all" || columns.has(column));
  const isInKey = (column: string) => key.exactColumns?.has(column) === true;
  const isSplit = names.some(isInKey);
  const encoding = getRowEncoding(schema, isSplit ? new Set(names.filter((column) => !isInKey(column))) : columns);
  const isWrapped = storesId || order !== undefined;
  // `order` is a field of the emitted value, but not of its type, so it is written only as a sort field.
  const valueType: Type<unknown> = isWrapped
    ? t.record({ row: encoding.type, ...(storesId && { id: t.int }) })
    : encoding.type;
  const generateValue = ({ row, id }: RowCode) =>
    isWrapped
      ? js`{ row: ${encoding.generateValue(row)}, ${storesId && js`id: ${id},`} ${order && js`order: ${order.generateKey(row, id)}`} }`
      : encoding.generateValue(row);
  const acceptsSlice = (column: string) =>
    key.acceptsSlice(column) &&
    (order?.acceptsSlice(column) ?? true) &&
    getRowEncoding(schema, columns).acceptsSlice(column);
  return {
    name,
    notes,
    inputs: [
      {
        stream,
        sink: {
          generateCode: (row, emit) => emit(key.generateKey(row.row, row.id), generateValue(row)),
          acceptsSlice,
        },
      },
    ],
    job: {
      ...job,
      key: key.type,
      value: valueType,
      sortBy: order ? [{ name: "order", type: order.type }] : [],
      maxValuesPerKey: maxRowsPerKey,
      isKeyUnused: !isSplit,
    },
    hasRowValues: !isWrapped && !isSplit,
    generateRow(keyVariable, value) {
      const stored = isWrapped ? js`${value}.row` : value;
      if (!isSplit) return stored;
      return generateComposite(
        { kind: "record", fields: names.map((column) => ({ name: column })) },
        (field) => key.exactColumns!.get(field.name)?.(keyVariable) ?? generateColumn(stored, field.name),
        js`${keyVariable}, ${value}`,
      );
    },
  };
}

/** Plans a node whose rows are those of its input, by key and then in `options.order`. */
export function planRowShuffle(node: LogicalNode, context: PlanContext, options: RowShuffleOptions): ReduceStream {
  const { columns, needsId } = context.getRequirement(node);
  const { maxRowsPerKey } = options;
  const shuffle = createRowShuffle(node.inputs[0]!, { columns, storesId: needsId }, context, options);
  if (shuffle.hasRowValues && maxRowsPerKey === undefined)
    return { kind: "reduce", shuffle, operators: [], needsId: false };

  const [value, row, id] = [createVariable("value"), createVariable("row"), createVariable("id")];
  const rowCount = createVariable("rowCount");
  const generateCode = (consume: (row: Code) => Code) => {
    const body = js`const ${row} = ${shuffle.generateRow(js`key`, value)};
      ${needsId && js`const ${id} = ${value}.id;`}
      ${consume(row)}`;
    if (maxRowsPerKey === undefined) return js`for (const ${value} of values) { ${body} }`;
    return js`let ${rowCount} = 0;
      if (${maxRowsPerKey} > 0) for (const ${value} of values) {
        ${body}
        if (++${rowCount} === ${maxRowsPerKey}) break;
      }`;
  };
  // The reducer's code encloses that of the operators, so `id` is in scope.
  const idOperator: RowOperator = {
    description: "",
    isFusable: true,
    generateCode: (input, consume) => consume({ row: input.row, id }),
  };
  return {
    kind: "reduce",
    shuffle: { ...shuffle, reducer: { generateCode } },
    operators: needsId ? [idOperator] : [],
    needsId: false,
  };
}
