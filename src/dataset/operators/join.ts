// Plans a join: as a broadcast hash join if one side is small, and otherwise as a sort-merge join.
//
// The two order their rows differently, so the choice depends only on the estimated sizes of its sides: never on the memory,
// nor on what is downstream. A hashed side that turns out to be large spills.
import { bind, type Code, createVariable, js } from "../../codegen/code.ts";
import type { Broadcast, BroadcastContext } from "../../plan/job-spec.ts";
import { createEntryOutput } from "../../tasks/join/hash-entries.ts";
import { buildHashTable, generateLookup, type HashTable } from "../../tasks/join/hash-table.ts";
import { detachString } from "../../types/strings.ts";
import { t } from "../../types/t.ts";
import { internType, Type } from "../../types/type.ts";
import { clamp, formatSize, GB, MB } from "../../util/numbers.ts";
import type { LogicalNode } from "../logical-plan.ts";
import { describeExpression } from "../planner/expressions.ts";
import {
  appendOperator,
  type ColumnSet,
  type Consumer,
  createReduceStream,
  type KeyFilter,
  type MapStream,
  type OperatorRule,
  type PairSink,
  type PlanContext,
  type RowCode,
  type RowEncoding,
  type RowOperator,
  type RowReducer,
  type RowStream,
} from "../planner/physical-plan.ts";
import { getRowEncoding } from "../planner/row-encoding.ts";
import { generateDerivedId } from "../planner/row-id.ts";
import { JoinKey, type JoinSide, LEFT, RIGHT, SIDE_NAMES, SIDES } from "./join-keys.ts";
import { JoinColumns } from "./join-rows.ts";

/** A right side up to this size is hashed even if the left is smaller, which keeps the order of the left side. */
const MAX_NEGLIGIBLE_BYTES = MB;
/** Every worker builds its own table, so a larger side is hashed only if the other is `MIN_SIZE_RATIO` times as large. */
const MAX_SMALL_BYTES = 32 * MB;
const MIN_SIZE_RATIO = 2;
const MAX_HASHED_BYTES = 256 * MB;
/** Limits the cost of an estimate that is too low. */
const MAX_HASHED_SOURCE_BYTES = 4 * GB;
/** The part of a row that its join key is assumed to take. */
const KEY_FRACTION = 1 / 4;
const MAX_REMEMBERED_KEYS = 4096;
const MAX_REMEMBERED_KEY_LENGTH = 64;

export const joinRule: OperatorRule<"join"> = {
  inferSchema(node, context) {
    // For its validation.
    new JoinKey(node, context);
    return new JoinColumns(node, context).inferSchema();
  },
  getInputColumns: (node, required, context) =>
    SIDES.map((side) => new JoinColumns(node, context).getInputColumns(side, required)),
  needsInputIds(node, needsId, inputIndex, context) {
    const { buildSide } = chooseStrategy(node, context);
    return needsId && buildSide !== undefined && inputIndex !== buildSide;
  },
  plan(node, context) {
    const { buildSide, reason } = chooseStrategy(node, context);
    const planner = new JoinPlanner(node, context);
    return buildSide === undefined ? planner.planSortMergeJoin(reason) : planner.planHashJoin(buildSide, reason);
  },
};

/** The only side of the join that `column` comes from, if both have a schema, and what the join does with its rows. */
export function findColumnSide(
  node: LogicalNode<"join">,
  column: string,
  context: PlanContext,
): { side: JoinSide; role: "build" | "probe" | "merge" } | undefined {
  const columns = new JoinColumns(node, context);
  const [side, otherSide] = columns.getSourceSides(column);
  if (!columns.isStatic || side === undefined || otherSide !== undefined) return undefined;
  const { buildSide } = chooseStrategy(node, context);
  return { side, role: buildSide === undefined ? "merge" : side === buildSide ? "build" : "probe" };
}

/** True if the join is a sort-merge join, and its options did not ask for one. */
export function isMergedBySize(node: LogicalNode<"join">, context: PlanContext): boolean {
  return node.strategy === undefined && chooseStrategy(node, context).buildSide === undefined;
}

/** Whether the join keys of `build`, without its other columns, are small enough to hash for a join with `probe`. */
export function canHashKeys(build: LogicalNode, probe: LogicalNode, context: PlanContext): boolean {
  return describeExceededHashLimit(build, probe, context, KEY_FRACTION) === undefined;
}

/** Says why a table of `fraction` of the bytes of `build` is too large, if it is. */
function describeExceededHashLimit(
  build: LogicalNode,
  probe: LogicalNode,
  context: PlanContext,
  fraction = 1,
): string | undefined {
  const sourceBytes = context.getSourceBytes(build);
  if (sourceBytes > MAX_HASHED_SOURCE_BYTES) return `has ${formatSize(sourceBytes)} of source files`;
  const maxBytes = clamp(context.getEstimate(probe).bytes / MIN_SIZE_RATIO, MAX_SMALL_BYTES, MAX_HASHED_BYTES);
  const bytes = context.getEstimate(build).bytes * fraction;
  return bytes > maxBytes ? `is hashed only up to ${formatSize(maxBytes)}` : undefined;
}

/** `buildSide` is the side to hash, if any. `reason` is for `explain`. */
function chooseStrategy(node: LogicalNode<"join">, context: PlanContext): { buildSide?: JoinSide; reason: string } {
  const { type, strategy, inputs } = node;
  if (node.isRedundant) return { buildSide: RIGHT, reason: "the next join would store rows that cannot match" };
  if (type === "full") return { reason: "a full join keeps the unmatched rows of both sides" };
  if (strategy === "merge") return { reason: 'strategy is "merge"' };
  const [leftBytes, rightBytes] = inputs.map((input) => Math.ceil(context.getEstimate(input).bytes)) as [
    number,
    number,
  ];
  // A worker does not know which rows of its table match on other workers, so it cannot output the unmatched ones.
  const hashesLeft = type === "right" || (type === "inner" && rightBytes > Math.max(leftBytes, MAX_NEGLIGIBLE_BYTES));
  const [buildSide, probeSide] = hashesLeft ? ([LEFT, RIGHT] as const) : ([RIGHT, LEFT] as const);
  if (strategy === "hash") return { buildSide, reason: 'strategy is "hash"' };
  const sizes = `the estimated sizes are ${formatSize(leftBytes)} on the left and ${formatSize(rightBytes)} on the right`;
  const exceededLimit = describeExceededHashLimit(inputs[buildSide]!, inputs[probeSide]!, context);
  return exceededLimit
    ? { reason: `${sizes}, and the ${SIDE_NAMES[buildSide]} side ${exceededLimit}` }
    : { buildSide, reason: sizes };
}

class JoinPlanner {
  private readonly node: LogicalNode<"join">;
  private readonly context: PlanContext;
  private readonly key: JoinKey;
  private readonly columns: JoinColumns;
  private readonly required: ColumnSet;

  constructor(node: LogicalNode<"join">, context: PlanContext) {
    this.node = node;
    this.context = context;
    this.key = new JoinKey(node, context);
    this.columns = new JoinColumns(node, context);
    this.required = context.getRequirement(node).columns;
  }

  /** The result is in order of partition and key, then in that of the left rows, then in that of the right rows. */
  async planSortMergeJoin(reason: string): Promise<RowStream> {
    const { node, context, columns, key } = this;
    const sides = [await this.planSide(LEFT, "reduce"), await this.planSide(RIGHT, "reduce")] as const;
    const joinInputs = SIDES.map((side) => ({ name: SIDE_NAMES[side], type: sides[side].encoding.type }));
    const inputs = SIDES.map((side) => {
      const { stream, encoding, broadcasts } = sides[side];
      return { stream: addBroadcasts(stream, broadcasts), sink: this.createSink(side, encoding) };
    });
    const keyType = createOpaqueType(key.type);
    const hasNullKeys = SIDES.some((side) => columns.keepsUnmatched(side));
    return createReduceStream({
      name: "join",
      notes: [`${this.describeJoin()}: sort-merge, because ${reason}`],
      inputs,
      job: {
        key: hasNullKeys ? keyType.optional() : keyType,
        isKeyUnused: !hasNullKeys,
        value: t.tuple(...joinInputs.map(({ type }) => type.optional())),
        joinInputs,
        reducers: context.getPartitionCount(node),
      },
      reducer: this.createReducer(...sides),
    });
  }

  /** The result is in the order of the probe side's rows, then in that of the build side's. */
  async planHashJoin(buildSide: JoinSide, reason: string): Promise<RowStream> {
    const { node, columns, key } = this;
    const probeSide = buildSide === LEFT ? RIGHT : LEFT;
    const { build, broadcast } = await this.planBuildSide(buildSide);
    const probe = await this.planSide(probeSide, "map");
    return appendOperator(addBroadcasts(probe.stream, [broadcast, ...build.broadcasts]), {
      description: `${this.describeJoin()}: broadcast hash of the ${SIDE_NAMES[buildSide]} side, because ${reason}`,
      isFusable: true,
      keyFilter: this.createKeyFilter(probeSide),
      inspectedColumns: columns.isFilter || columns.isStatic ? key.getInspectedColumns(probeSide) : "all",
      createState: (ctx) => (ctx as BroadcastContext).getBroadcast(broadcast),
      generateCode: (input, consume, state, acceptsSlice, fallBack) => {
        const readRow = columns.generateRowReader(build.encoding, acceptsSlice);
        const [table, keyVariable, hasRow] = [createVariable("table"), createVariable("key"), createVariable("hasRow")];
        return js`const ${table} = ${state};
          ${key.generateDeclaration(keyVariable, input.row, probeSide)}
          const ${hasRow} = ${keyVariable} !== null && ${generateLookup(table, keyVariable, key.type)};
          ${fallBack && !columns.isFilter && js`if (${hasRow} && ${table}.mayHaveNextRow()) ${fallBack}`}
          ${
            columns.isFilter
              ? js`if (${node.type === "anti" && js`!`}${hasRow}) { ${consume(input)} }`
              : this.generateMatchLoop(input, consume, { ...build, side: buildSide, table, hasRow, readRow }, !fallBack)
          }`;
      },
    });
  }

  /** The stage that computes the rows of `side` also writes the table's entries, unless a check needs a map phase. */
  private async planBuildSide(side: JoinSide): Promise<{ build: SideLayout; broadcast: Broadcast<HashTable> }> {
    const { context, columns, key } = this;
    const input = this.node.inputs[side]!;
    const needsMapPhase = columns.needsColumnScan(side) || key.hasUntypedColumn(side);
    const { stream, ...build } = needsMapPhase
      ? await this.planSide(side, "map")
      : { stream: await context.plan(input), ...this.planLayout(side, columns.getNullRow(side)) };
    const operator: RowOperator = {
      description: `store the ${SIDE_NAMES[side]} side of a hash join`,
      isFusable: true,
      inspectedColumns: columns.isFilter ? "all" : key.getInspectedColumns(side),
      createState: columns.isFilter && stream.kind === "map" ? () => new Set() : undefined,
      generateCode({ row }, consume, state) {
        const [keyVariable, entry] = [createVariable("key"), createVariable("entry")];
        return js`${key.generateDeclaration(keyVariable, row, side)}
          if (${keyVariable} !== null ${operator.createState && js`&& !${bind(isRepeatedKey)}(${state}, ${keyVariable})`}) {
            const ${entry} = [${keyVariable}, ${build.encoding.generateValue(row)}];
            ${consume({ row: entry })}
          }`;
      },
    };
    const job = context.finishStream(
      appendOperator(stream, operator),
      "join table",
      createEntryOutput(key.type, build.encoding.type),
      getRowEncoding(context.getSchema(input), "all").type,
    );
    return { build, broadcast: { job, phase: "map", load: buildHashTable } };
  }

  /** Only for one typed column: the kinds of value in an untyped one are counted over all rows. */
  private createKeyFilter(probeSide: JoinSide): KeyFilter | undefined {
    const { node, key } = this;
    if (this.columns.keepsUnmatched(probeSide) || !(key.type === t.int || key.type === t.long)) return undefined;
    return {
      column: (probeSide === LEFT ? node.leftColumns : node.rightColumns)[0]!,
      generateTest: (value, table) => js`((${value} | 0) !== ${value} || ${table}.mayContain(${value} | 0))`,
    };
  }

  /** A match gets its id from that of the probe row, and from its index among that row's matches. */
  private generateMatchLoop(
    input: RowCode,
    consume: Consumer,
    build: SideLayout & { side: JoinSide; table: Code; hasRow: Code; readRow: Code },
    isRepeated: boolean,
  ): Code {
    const { side, nullRow, table, hasRow } = build;
    const [buildRow, row, index] = [createVariable("buildRow"), createVariable("row"), createVariable("index")];
    const id = input.id && createVariable("id");
    const readRow = js`${build.readRow}(${table}.source)`;
    const rows = side === LEFT ? ([buildRow, input.row] as const) : ([input.row, buildRow] as const);
    return js`${id && js`let ${index} = 0;`}
      ${!nullRow && js`if (${hasRow})`} do {
        const ${buildRow} = ${nullRow ? js`${hasRow} ? ${readRow} : ${nullRow}` : readRow};
        ${this.columns.generateRangeUpdates(rows)}
        const ${row} = ${this.columns.generateRow(rows, this.required)};
        ${id && js`const ${id} = ${generateDerivedId(input.id!, js`${index}++`)};`}
        ${consume({ row, id })}
      } while (${isRepeated ? js`${hasRow} && ${table}.nextRow()` : js`false`});`;
  }

  /** `values` has a `Side` for each input, which spills if it is large. */
  private createReducer(leftSide: PlannedSide, rightSide: PlannedSide): RowReducer {
    const { node, columns, required } = this;
    return {
      generateCode(consume, _state, acceptsSlice) {
        const generateRows = (values: Code, { encoding, nullRow }: PlannedSide) => {
          const rows = js`${values}.withReader(${columns.generateRowReader(encoding, acceptsSlice)})`;
          return nullRow ? js`(${values}.length > 0 ? ${rows} : [${nullRow}])` : rows;
        };
        const [left, right, row] = [createVariable("left"), createVariable("right"), createVariable("row")];
        if (columns.isFilter)
          return js`if (values.right.length ${node.type === "semi" ? js`>` : js`===`} 0)
            for (const ${left} of ${generateRows(js`values.left`, leftSide)}) { ${columns.generateRangeUpdates([left])} ${consume(left)} }`;
        return js`${!rightSide.nullRow && js`if (values.right.length > 0)`}
          for (const ${left} of ${generateRows(js`values.left`, leftSide)})
            for (const ${right} of ${generateRows(js`values.right`, rightSide)}) {
              ${columns.generateRangeUpdates([left, right])}
              const ${row} = ${columns.generateRow([left, right], required)};
              ${consume(row)}
            }`;
      },
    };
  }

  /** `phase` is that in which the rows are joined. */
  private async planSide(side: JoinSide, phase: Broadcast["phase"]): Promise<PlannedSide> {
    const { context, columns } = this;
    const input = this.node.inputs[side]!;
    // Two stages read a side whose columns are collected, but its callbacks must run once, and its bad records count once.
    const stream =
      columns.needsColumnScan(side) && !(input.kind === "scan" && input.isIntermediate)
        ? context.breakPipeline(await context.plan(input), input)
        : await context.planMapStream(input);
    const nullRow = columns.needsColumnScan(side) ? columns.planNullRow(side, stream, phase, context) : undefined;
    const kindOperator = this.key.createKindOperator(side, context.getNodeId(this.node));
    return {
      stream: kindOperator ? appendOperator(stream, kindOperator) : stream,
      ...this.planLayout(side, nullRow?.code ?? columns.getNullRow(side), nullRow?.broadcast),
    };
  }

  private planLayout(side: JoinSide, nullRow: Code | undefined, broadcast?: Broadcast): SideLayout {
    return {
      encoding: this.columns.getEncoding(side, this.required),
      nullRow,
      broadcasts: broadcast ? [broadcast] : [],
    };
  }

  private createSink(side: JoinSide, encoding: RowEncoding): PairSink {
    const inspectedColumns = this.key.getInspectedColumns(side);
    return {
      acceptsSlice: (column) => encoding.acceptsSlice(column) && !inspectedColumns.has(column),
      generateCode: ({ row }, emit) => {
        const key = createVariable("key");
        const value = encoding.generateValue(row);
        return js`${this.key.generateDeclaration(key, row, side)}
          ${!this.columns.keepsUnmatched(side) && js`if (${key} !== null)`} {
            ${emit(key, side === LEFT ? js`[${value}, null]` : js`[null, ${value}]`)}
          }`;
      },
    };
  }

  private describeJoin(): string {
    const { type, leftColumns, rightColumns } = this.node;
    const conditions = leftColumns.map((name, index) =>
      [...new Set([name, rightColumns[index]!])].map(describeExpression).join(" = "),
    );
    return `${type} join on ${conditions.join(", ")}`;
  }
}

interface PlannedSide extends SideLayout {
  readonly stream: MapStream;
}

interface SideLayout {
  readonly encoding: RowEncoding;
  /** An expression for the row that replaces a missing one, if this side can be missing. */
  readonly nullRow: Code | undefined;
  /** What `nullRow` reads. */
  readonly broadcasts: readonly Broadcast[];
}

/** A semi or anti join needs each key once. `keys` remembers the first ones of a split, which suffices if there are few. */
function isRepeatedKey(keys: Set<unknown>, key: unknown): boolean {
  if (keys.has(key)) return true;
  const isShort = typeof key === "number" || (typeof key === "string" && key.length <= MAX_REMEMBERED_KEY_LENGTH);
  if (isShort && keys.size < MAX_REMEMBERED_KEYS) keys.add(typeof key === "string" ? detachString(key) : key);
  return false;
}

function addBroadcasts(stream: MapStream, broadcasts: readonly Broadcast[]): MapStream {
  return { ...stream, broadcasts: [...(stream.broadcasts ?? []), ...broadcasts] };
}

/** Hides the structure of `type` from the engine, which would match no key with a null inside an array or an object. */
function createOpaqueType({ name, codec }: Type<unknown>): Type<unknown> {
  return internType(`joinKey(${name})`, () => new Type(`joinKey(${name})`, t.bytes.descriptor, codec));
}
