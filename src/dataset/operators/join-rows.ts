// The columns of a join: its schema, what each side must supply, and the code that makes one row of two.
//
// The missing side of an outer join is a row of nulls. If the schema of a side is unknown, so is that row: an earlier stage
// then collects the names of the columns that any row of that side has, and broadcasts them.
import { bind, type Code, createVariable, defineConstant, js, literal } from "../../codegen/code.ts";
import { compileRangePrinter } from "../../formats/csv/writer.ts";
import type { Broadcast } from "../../plan/job-spec.ts";
import { generateComposite, generateCompositeLiteral } from "../../types/composite-code.ts";
import { dynamicType } from "../../types/dynamic.ts";
import { readValueAsSlice } from "../../types/strings.ts";
import { createRecordType, t } from "../../types/t.ts";
import { type CompositeDescriptor, type Field, getField, type Type } from "../../types/type.ts";
import { createPaddedSource, TextSlice } from "../../util/bytes.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { LogicalNode, RowSchema } from "../logical-plan.ts";
import { generateColumn } from "../planner/expressions.ts";
import {
  appendOperator,
  type ColumnSet,
  type MapStream,
  type PlanContext,
  type RowEncoding,
  type RowOperator,
  type SlicePredicate,
  type StoredCells,
  unionColumns,
} from "../planner/physical-plan.ts";
import { createRowFormat, getRowEncoding } from "../planner/row-encoding.ts";
import { type JoinSide, LEFT, RIGHT, SIDE_NAMES, SIDES } from "./join-keys.ts";

type Row = Record<string, unknown>;

/** Starts the name of a field of a stored row that holds `StoredCells`. */
const CELLS_FIELD_PREFIX = "\0cells ";

export class JoinColumns {
  /** True for a semi or anti join, whose rows are those of the left side. */
  readonly isFilter: boolean;
  /** True if the columns of both sides are known. */
  readonly isStatic: boolean;
  private readonly node: LogicalNode<"join">;
  private readonly storedCells: readonly StoredCells[];
  private readonly schemas: readonly RowSchema[];
  /** The join columns that have one name on both sides. */
  private readonly mergedNames: ReadonlySet<string>;

  constructor(node: LogicalNode<"join">, context: PlanContext) {
    this.node = node;
    this.storedCells = context.getStoredCells(node);
    this.schemas = node.inputs.map((input) => context.getSchema(input));
    this.isFilter = node.type === "semi" || node.type === "anti";
    this.isStatic = this.schemas.every(({ columns }) => columns !== undefined);
    this.mergedNames = new Set(node.leftColumns.filter((name, index) => name === node.rightColumns[index]));
  }

  /** True if the result has the rows of `side` that match nothing. */
  keepsUnmatched(side: JoinSide): boolean {
    const { type } = this.node;
    return type === "full" || type === SIDE_NAMES[side] || (type === "anti" && side === LEFT);
  }

  /** True if the result can have nulls in place of a row of `side`. */
  canBeMissing(side: JoinSide): boolean {
    return !this.isFilter && this.keepsUnmatched(side === LEFT ? RIGHT : LEFT);
  }

  /** Throws if both sides have a column that is not merged. */
  inferSchema(): RowSchema {
    if (this.isFilter) return this.schemas[LEFT]!;
    const [leftNames, rightNames] = SIDES.map(
      (side) => new Set(this.schemas[side]!.columns?.keys() ?? this.getKeyNames(side)),
    );
    const ambiguousNames = leftNames!.intersection(rightNames!).difference(this.mergedNames);
    if (ambiguousNames.size > 0) throw createAmbiguityError([...ambiguousNames]);
    if (!this.isStatic) return {};
    const inferType = (name: string): Type<unknown> | undefined => {
      const sides = this.getSourceSides(name);
      const [type, otherType = type] = sides.map((side) => this.schemas[side]!.columns!.get(name) ?? dynamicType);
      if (type!.baseType !== otherType!.baseType || type!.baseType === dynamicType) return undefined;
      const canBeMissing = sides.length === 1 && this.canBeMissing(sides[0]!);
      return canBeMissing || otherType!.modifiers.isNullable ? type!.optional() : type;
    };
    return { columns: new Map(Array.from(leftNames!.union(rightNames!), (name) => [name, inferType(name)])) };
  }

  getInputColumns(side: JoinSide, required: ColumnSet): ColumnSet {
    const printedColumns = this.listStoredCells(side).flatMap(({ readColumns }) => readColumns);
    return unionColumns(this.getOutputColumns(side, required), new Set([...this.getKeyNames(side), ...printedColumns]));
  }

  /** How the rows of `side` are stored until they are matched. */
  getEncoding(side: JoinSide, required: ColumnSet): RowEncoding {
    const columns = this.getOutputColumns(side, required);
    const storedCells = this.listStoredCells(side);
    const isEmpty = columns !== "all" && columns.size === 0 && storedCells.length === 0;
    const encoding = getRowEncoding(isEmpty ? {} : this.schemas[side]!, columns);
    if (storedCells.length === 0) return encoding;
    const { fields } = encoding.type.descriptor as CompositeDescriptor;
    const printers = new Map(
      storedCells.map((each) => [each.fieldName, compileRangePrinter(each.fields, each.inputRanges)]),
    );
    const allFields = [...fields, ...printers.keys().map((name) => ({ name, type: t.text }))];
    const generateField = (row: Code, name: string) =>
      printers.has(name) ? js`${bind(printers.get(name)!, "printCells")}(${row})` : generateColumn(row, name);
    return {
      type: createRecordType(allFields),
      generateValue: (row) =>
        generateCompositeLiteral({ kind: "record", fields: allFields }, ({ name }) => generateField(row, name)),
      acceptsSlice: encoding.acceptsSlice,
    };
  }

  /** Statements that pass the printed cells of the stored ones among `rows` to the writer. */
  generateRangeUpdates(rows: readonly Code[]): Code[] {
    return SIDES.flatMap((side) =>
      this.listStoredCells(side).map(
        ({ range, fieldName }) => js`${bind(range, "cellRange")}.text = ${generateColumn(rows[side]!, fieldName)};`,
      ),
    );
  }

  /**
   * An expression for the function that decodes a row of `encoding` from a `ByteSource`. Text that the rest of the
   * pipeline only copies stays in the source.
   */
  generateRowReader({ type }: RowEncoding, acceptsSlice: SlicePredicate): Code {
    const { descriptor } = type;
    if (!this.isStatic || descriptor.kind !== "record") return bind(type.codec.readValue, "readRow");
    const generateField = ({ name, type }: Field) => {
      if (type.baseType !== t.text || !(acceptsSlice(name) || name.startsWith(CELLS_FIELD_PREFIX)))
        return js`${bind(type.codec.readValue, "readColumn")}(source)`;
      return js`${type.modifiers.isNullable && js`source.readByte() === 0 ? null :`} ${bind(readValueAsSlice)}(source)`;
    };
    return defineConstant("readRow", js`(source) => ${generateComposite(descriptor, generateField, js`source`)}`);
  }

  /** An expression for the joined row. `rows` has a variable for each side. */
  generateRow(rows: readonly [left: Code, right: Code], required: ColumnSet): Code {
    const [left, right] = rows;
    if (required === "all" && !this.isStatic) {
      const merge = createRowMerger(this.mergedNames, this.node.type === "right");
      return js`${bind(merge, "mergeRows")}(${left}, ${right})`;
    }
    const generateValue = ({ name }: { name: string }) => {
      const [value, otherValue] = this.getSourceSides(name).map((side) => generateColumn(rows[side], name));
      if (this.mergedNames.has(name)) return js`${value} ${otherValue && js`?? ${otherValue}`} ?? null`;
      return otherValue ? js`${bind(selectPresentValue)}(${value}, ${otherValue}, ${literal(name)})` : value!;
    };
    const names = this.isStatic ? this.inferSchema().columns!.keys() : required;
    const fields = [...names].filter((name) => required === "all" || required.has(name)).map((name) => ({ name }));
    return generateCompositeLiteral({ kind: "record", fields }, generateValue);
  }

  /** An expression for the row of nulls of `side`, if it can be missing and has a schema. */
  getNullRow(side: JoinSide): Code | undefined {
    const { columns } = this.schemas[side]!;
    if (columns === undefined || !this.canBeMissing(side)) return undefined;
    const emptyCells = this.listStoredCells(side).map(({ fieldName, fields }) => [
      fieldName,
      createEmptyCells(fields.length),
    ]);
    return bind({ ...createNullRow(columns.keys()), ...Object.fromEntries(emptyCells) }, "nullRow");
  }

  /** True if the row of nulls of `side` needs `planNullRow`. */
  needsColumnScan(side: JoinSide): boolean {
    return this.canBeMissing(side) && this.schemas[side]!.columns === undefined;
  }

  /** Returns an expression for the row of nulls of `side`, whose rows `stream` has. The stage must get `broadcast`. */
  planNullRow(
    side: JoinSide,
    stream: MapStream,
    phase: Broadcast["phase"],
    context: PlanContext,
  ): { code: Code; broadcast: Broadcast<Row> } {
    const required = this.getOutputColumns(side, context.getRequirement(this.node).columns);
    const job = context.finishShuffle({
      name: "join columns",
      notes: [`collect the column names of the ${SIDE_NAMES[side]} side of a join, which has no schema`],
      inputs: [
        {
          stream: appendOperator(stream, createColumnNameOperator(required)),
          sink: { generateCode: ({ row }, emit) => emit(js`null`, row) },
        },
      ],
      job: { key: t.none, value: dynamicType, reducers: 1 },
    });
    const broadcast: Broadcast<Row> = {
      job,
      phase,
      load: async (input) => {
        const names = new Set<string>();
        await input.forEachRecord(createRowFormat(dynamicType), (record) => {
          const { value: name } = record as { value: string | null };
          if (name !== null) names.add(name);
        });
        const expectedNames = [...(this.node.sourceColumns?.[side] ?? []), ...(required === "all" ? [] : required)];
        const knownNames = input.byteLength > 0 ? names : expectedNames;
        return createNullRow([...knownNames, ...this.getKeyNames(side)]);
      },
    };
    return { code: js`ctx.getBroadcast(${bind(broadcast, "nullRow")})`, broadcast };
  }

  private listStoredCells(side: JoinSide): (StoredCells & { fieldName: string })[] {
    return this.storedCells
      .filter((each) => each.side === side)
      .map((each, index) => ({ ...each, fieldName: CELLS_FIELD_PREFIX + index }));
  }

  private getKeyNames(side: JoinSide): readonly string[] {
    return side === LEFT ? this.node.leftColumns : this.node.rightColumns;
  }

  /** The sides from which the result's column `name` can come, in order of precedence. */
  getSourceSides(name: string): JoinSide[] {
    const { type } = this.node;
    if (this.isFilter) return [LEFT];
    if (this.mergedNames.has(name)) return type === "full" ? [LEFT, RIGHT] : [type === "right" ? RIGHT : LEFT];
    return SIDES.filter((side) => this.schemas[side]!.columns?.has(name) ?? true);
  }

  /** The columns of `side` that go into the `required` columns of the result. */
  private getOutputColumns(side: JoinSide, required: ColumnSet): ColumnSet {
    if (this.isFilter) return side === LEFT ? required : new Set();
    if (required === "all" && !this.isStatic) return "all";
    const names = required === "all" ? this.schemas[side]!.columns!.keys() : required;
    return new Set([...names].filter((name) => this.getSourceSides(name).includes(side)));
  }
}

function createEmptyCells(cellCount: number): TextSlice {
  return new TextSlice(createPaddedSource(Buffer.alloc(cellCount - 1, ","))).moveTo(0, cellCount - 1, 0);
}

function createNullRow(names: Iterable<string>): Row {
  return Object.fromEntries(Array.from(names, (name) => [name, null]));
}

/**
 * Replaces the rows of a split by the names of their columns, each once, in order of first appearance. A null shows that
 * there are rows, even if none has a `required` column.
 */
function createColumnNameOperator(required: ColumnSet): RowOperator {
  const addNames = (names: Set<string | null>, row: Row) => {
    if (names.size === 0) names.add(null);
    if (typeof row !== "object" || row === null) return;
    for (const name of required === "all" ? Object.keys(row) : required)
      if (!names.has(name) && getField(row, name) !== undefined) names.add(name);
  };
  return {
    description: "",
    createState: () => new Set(),
    generateCode: ({ row }, _consume, state) => js`${bind(addNames, "addNames")}(${state}, ${row});`,
    generateFlush(consume, state) {
      const name = createVariable("name");
      return js`for (const ${name} of ${state}) { ${consume({ row: name })} }`;
    },
  };
}

/** For rows whose columns are not known. Its results equal those of the generated literal, column by column. */
function createRowMerger(mergedNames: ReadonlySet<string>, prefersRight: boolean): (left: Row, right: Row) => Row {
  return (left, right) => {
    const row = { ...left, ...right };
    for (const name in right) {
      if (!Object.hasOwn(left, name)) continue;
      if (!mergedNames.has(name)) row[name] = selectPresentValue(left[name], right[name], name);
      else row[name] = (prefersRight ? right[name] : (left[name] ?? right[name])) ?? null;
    }
    return row;
  };
}

/** A null is no conflict, since it may be that of a missing row, and no value is lost. */
function selectPresentValue(leftValue: unknown, rightValue: unknown, name: string): unknown {
  if (rightValue === undefined) return leftValue;
  if (leftValue === undefined || leftValue === null) return rightValue;
  if (rightValue === null) return leftValue;
  throw createAmbiguityError([name]);
}

function createAmbiguityError(names: readonly string[]): Error {
  return createUsageError(
    `Both sides of join have the column${names.length > 1 ? "s" : ""} ${names.map(formatValue).join(", ")}.`,
    "Only a join column can have one name on both sides. Before the join, rename the others with map, or drop them with select.",
  );
}
