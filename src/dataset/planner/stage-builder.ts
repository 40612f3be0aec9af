// Compiles a finished stream into a `JobSpec`: the operators of each branch and its sink become one `map`, and the
// reducer and the operators after it become one `reduce`.
import { bind, type Code, createVariable, defineConstant, js } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import type { OutputFormat, ReadSchema, RecordWriter } from "../../formats/format.ts";
import type { FieldPath } from "../../formats/projection.ts";
import { byHash } from "../../partitioners/by-hash.ts";
import { getPartitionerSpec } from "../../partitioners/partitioner.ts";
import type { Context } from "../../plan/callbacks.ts";
import type { JobInput, JobSpec, MapOperator, TaskCallbacks } from "../../plan/job-spec.ts";
import { t } from "../../types/t.ts";
import { addMismatchContext, getFieldType, type Type } from "../../types/type.ts";
import { runCoroutine } from "../../util/async.ts";
import {
  type Branch,
  type Consumer,
  hasSideEffects,
  hasUserPartitions,
  type PairSink,
  type RowCode,
  type RowOperator,
  type RowReducer,
  type RowStream,
  type SlicePredicate,
} from "./physical-plan.ts";
import { REDUCE_ID_OPERATOR } from "./row-id.ts";
import { planScanPredicate } from "./scan-predicate.ts";

/** What a stage writes. */
export interface StageSink {
  readonly format: OutputFormat;
  /** The value of each pair. Its key is null. */
  generateValue(input: RowCode): Code;
  /** The type by which the writer encodes a row. Only its text fields can be a `TextSlice`. Default: no field can. */
  readonly writtenType?: Type<unknown>;
  /** True if `generateValue` returns a row that already has the format's type unchanged. */
  readonly takesRows: boolean;
  /** True if users see the files, so that a map-only stage should write few and large ones. */
  readonly isVisible: boolean;
  /** What the format needs before it can open a writer. */
  readonly broadcasts?: JobSpec["broadcasts"];
}

const IDENTITY_REDUCER: RowReducer = {
  generateCode(consume) {
    const row = createVariable("row");
    return js`for (const ${row} of values) { ${consume(row)} }`;
  },
};

const IDENTITY_OPERATOR: RowOperator = {
  description: "",
  inspectedColumns: new Set(),
  generateCode: (input, consume) => consume(input),
};

export function buildStage(stream: RowStream, output: StageSink): JobSpec {
  const mapStreams = stream.kind === "map" ? [stream] : stream.shuffle.inputs.map((input) => input.stream);
  // A task that is discarded after a wrong speculative start may have read splits of any input.
  const isRepeatable = !mapStreams.some(hasSideEffects);
  const mapOperators = mapStreams.flatMap(({ branches }) => branches).flatMap(({ operators }) => operators);
  const job = {
    key: undefined,
    value: undefined,
    combine: undefined,
    partitioner: getPartitionerSpec(byHash()),
    sortBy: [],
    reduce: undefined,
    independentKeys: true,
    output: output.format,
    params: {},
    outputs: {},
    validateCounters(counters: ReadonlyMap<string, number>) {
      for (const operator of mapOperators) operator.validateCounters?.(counters);
    },
    isSplitInvariant: true,
  };
  const outputSink: PairSink = {
    generateCode: (input, emit) => emit(js`null`, output.generateValue(input)),
    acceptsSlice: (column) => isWrittenAsText(output, [], [column]),
  };
  if (stream.kind === "map") {
    const inputs = stream.branches.map((branch) => buildMapInput(branch, outputSink, isRepeatable));
    const broadcasts = [...(stream.broadcasts ?? []), ...(output.broadcasts ?? [])];
    // The batches of `mapBatches` end with a split, so its splits are the same for every action.
    const files = hasUserPartitions(stream)
      ? { hasUserPartitions: true }
      : { coalescesFiles: output.isVisible && isRepeatable };
    return { ...job, ...files, name: "map", inputs, reducers: 0, broadcasts };
  }

  const { name, inputs, reducer, job: shuffleFields } = stream.shuffle;
  const operators = stream.needsId ? [REDUCE_ID_OPERATOR, ...stream.operators] : stream.operators;
  const { format } = output;
  const hasSameType = operators.length === 0 && (format.value ?? shuffleFields.value) === shuffleFields.value;
  const isProjected = output.isVisible && format.isConcatenable && operators.every(({ mapPath }) => mapPath);
  const omitsReduce = reducer === undefined && output.takesRows && (hasSameType || isProjected);
  // Without a `reduce`, a map task passes its rows to the writer of a concatenable format, and not to the shuffle's codec.
  const restrictSlices = (sink: PairSink): PairSink => ({
    ...sink,
    acceptsSlice: (column) => sink.acceptsSlice?.(column) === true && isWrittenAsText(output, operators, [column]),
  });
  const shuffleJob = {
    ...job,
    ...shuffleFields,
    name,
    inputs: inputs.flatMap(({ stream, sink }) =>
      stream.branches.map((branch) =>
        buildMapInput(branch, omitsReduce && format.isConcatenable ? restrictSlices(sink) : sink, isRepeatable),
      ),
    ),
    broadcasts: [...inputs.flatMap(({ stream }) => stream.broadcasts ?? []), ...(output.broadcasts ?? [])],
  };
  if (omitsReduce) return { ...shuffleJob, output: createShuffleOutput(format, shuffleFields.value, operators) };
  return { ...shuffleJob, reduce: buildReduce(reducer ?? IDENTITY_REDUCER, operators, outputSink, name) };
}

/** True if the value at `path` of a row reaches only text fields of the writer, after the `projections`. */
function isWrittenAsText(output: StageSink, projections: readonly RowOperator[], path: FieldPath): boolean {
  const [projection, ...remaining] = projections;
  if (projection === undefined) return path.reduce(getFieldType, output.writtenType)?.descriptor.kind === "text";
  // A projection after one that returned the value itself would read a property of the string.
  return path.length > 0 && projection.mapPath!(path).every((each) => isWrittenAsText(output, remaining, each));
}

function buildMapInput(
  { inputName, upstream, format, columns, operators }: Branch,
  sink: PairSink,
  isRepeatable: boolean,
): JobInput {
  const label = operators.map(({ description }) => description).join("; ");
  const pipeline = new Pipeline(operators, sink);
  const map = pipeline.compile<JobInput["map"]["each"]>(
    `map ${label}`,
    js`record`,
    pipeline.consume({ row: js`record` }),
  );
  const isFusable = !sink.emitsSeveral && operators.every((operator) => operator.isFusable);
  return {
    name: inputName,
    upstream,
    format,
    map,
    compiled: {
      readSchema: getReadSchema(columns, operators, sink),
      isRepeatable,
      fusedOperator: isFusable ? createFusedOperator(operators, sink, label) : undefined,
      async pushDownPredicate(states) {
        const { predicate, replacedOperators } = await planScanPredicate(operators, states as unknown[] | undefined);
        // Each operator keeps its index, which is that of its state.
        const remaining = operators.map((operator) => (replacedOperators.has(operator) ? IDENTITY_OPERATOR : operator));
        return { predicate, remainingOperator: isFusable ? createFusedOperator(remaining, sink, label) : undefined };
      },
    },
  };
}

function buildReduce(
  reducer: RowReducer,
  operators: readonly RowOperator[],
  sink: PairSink,
  name: string,
): JobSpec["reduce"] {
  const source: RowOperator = {
    description: name,
    createState: reducer.createState,
    generateCode: (_input, consume, state, acceptsSlice) =>
      reducer.generateCode((row) => consume({ row }), state, acceptsSlice),
    generateFlush:
      reducer.generateFlush && ((consume, state) => reducer.generateFlush!((row) => consume({ row }), state)),
  };
  const label = [source, ...operators].map(({ description }) => description).join("; ");
  const pipeline = new Pipeline([source, ...operators], sink);
  return pipeline.compile(`reduce ${label}`, js`key, values`, pipeline.consume({ row: js`undefined` }));
}

function generateEmit(key: Code, value: Code): Code {
  return js`emit(${key}, ${value});`;
}

/** A chain of operators, in which each one's code contains that of the next. */
class Pipeline {
  private readonly operators: readonly RowOperator[];
  private readonly sink: PairSink;
  private readonly emit: typeof generateEmit;
  private readonly fallBack: Code | undefined;

  constructor(operators: readonly RowOperator[], sink: PairSink, emit = generateEmit, fallBack?: Code) {
    this.operators = operators;
    this.sink = sink;
    this.emit = emit;
    this.fallBack = fallBack;
  }

  /** The statements of the operators from `index` on, for one row. */
  consume(input: RowCode, index = 0): Code {
    const operator = this.operators[index];
    if (operator === undefined) return js`{ ${this.sink.generateCode(input, this.emit)} }`;
    const acceptsSlice = createSlicePredicate(this.operators.slice(index + 1), this.sink);
    return js`{ ${operator.generateCode(input, (output) => this.consume(output, index + 1), generateState(index), acceptsSlice, this.fallBack)} }`;
  }

  /** `body` is that of `each`, whose parameters are `parameters`, `emit` and `ctx`. */
  compile<Each>(label: string, parameters: Code, body: Code): TaskCallbacks<Each, Context> {
    const { operators } = this;
    // Unlike an async function, a coroutine costs no promise for a row that does not wait.
    const generateFunction = (allParameters: Code, statements: Code) => {
      if (!operators.some(({ isAsync }) => isAsync)) return js`function (${allParameters}) { ${statements} }`;
      const coroutine = defineConstant("coroutine", js`function* (${allParameters}) { ${statements} }`);
      return js`(${allParameters}) => ${bind(runCoroutine)}(${coroutine}(${allParameters}))`;
    };
    const flushes = operators.flatMap(
      (operator, index) =>
        operator.generateFlush?.((output) => this.consume(output, index + 1), generateState(index)) ?? [],
    );
    const createStates = async (ctx: Context) => {
      const states = [];
      for (const operator of operators) states.push(await operator.createState?.(ctx));
      return states;
    };
    return compileCode(
      label,
      js`({
        ${operators.some(({ createState }) => createState) && js`setup: ${bind(createStates, "createStates")},`}
        each: ${generateFunction(js`${parameters}, emit, ctx`, body)},
        ${flushes.length > 0 && js`cleanup: ${generateFunction(js`emit, ctx`, js`${flushes.map((flush) => js`{ ${flush} }`)}`)},`}
      })`,
    );
  }
}

function generateState(operatorIndex: number): Code {
  return js`ctx.state[${operatorIndex}]`;
}

/** The entire branch as one operator of the map compiler, whose outputs are the key and the value. */
function createFusedOperator(operators: readonly RowOperator[], sink: PairSink, label: string): MapOperator {
  return {
    label,
    generateCode(row, drop, fallBack) {
      const [key, value, block] = ["key", "value", "pair"].map(createVariable) as [Code, Code, Code];
      // With a flag in place of the `break`, each variable could also be undefined, which defeats escape analysis.
      const assignPair = (keyCode: Code, valueCode: Code) =>
        js`${key} = ${keyCode}; ${value} = ${valueCode}; break ${block};`;
      const statements = js`let ${key}, ${value};
        ${block}: {
          ${new Pipeline(operators, sink, assignPair, fallBack).consume({ row })}
          ${drop}
        }`;
      return { statements, outputs: [key, value] };
    },
  };
}

function createSlicePredicate([operator, ...remaining]: readonly RowOperator[], sink: PairSink): SlicePredicate {
  if (operator === undefined) return (column) => sink.acceptsSlice?.(column) === true;
  const { mapPath, inspectedColumns = "all" } = operator;
  const acceptsLater = createSlicePredicate(remaining, sink);
  if (mapPath) return (column) => mapPath([column]).every((path) => path.length === 1 && acceptsLater(path[0]!));
  return (column) => inspectedColumns !== "all" && !inspectedColumns.has(column) && acceptsLater(column);
}

function getReadSchema(columns: Branch["columns"], operators: readonly RowOperator[], sink: PairSink): ReadSchema {
  if (columns === undefined) return {};
  const acceptsSlice = createSlicePredicate(operators, sink);
  const isRowUnread = operators.every(
    ({ inspectedColumns = "all" }) => inspectedColumns !== "all" && inspectedColumns.size === 0,
  );
  return {
    requiredColumns: columns === "all" ? undefined : columns,
    acceptsSlice: (column) =>
      column === undefined ? isRowUnread && sink.acceptsRowSlice === true : acceptsSlice(column),
  };
}

/** For a stage without a `reduce`. The writer omits the shuffle's key, and applies `projections` to its `value`. */
function createShuffleOutput(
  format: OutputFormat,
  value: Type<unknown>,
  projections: readonly RowOperator[],
): OutputFormat {
  const rowType = format.value ?? (projections.length === 0 ? value : undefined);
  const compileWrite = (write: RecordWriter["write"]) => {
    const generateWrite: Consumer = ({ row }) => js`try { ${bind(write, "write")}(null, ${row}); } catch (error) {
      throw ${bind(addMismatchContext)}(error, ["The emitted value", ${bind(rowType, "rowType")}, ${row}]);
    }`;
    return compileCode<RecordWriter["write"]>(
      `write ${projections.map(({ description }) => description).join("; ")}`,
      js`(key, value) => ${new Pipeline(projections, { generateCode: generateWrite }).consume({ row: js`value` })}`,
    );
  };
  return {
    ...format,
    key: undefined,
    value,
    omitsKey: true,
    async openWriter(request) {
      const writer = await format.openWriter({ ...request, key: format.key ?? t.none, value: rowType });
      return { ...writer, write: compileWrite(writer.write) };
    },
  };
}
