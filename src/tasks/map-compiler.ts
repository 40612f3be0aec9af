// The map compiler: joins a source, operators and a sink into one generated loop, in which a record is only local
// variables (whole-stage code generation, in Spark's terms). It also compiles `emit`, which is the sink alone.
//
//   source (a reader's scan) -> operator -> ... -> operator -> sink (sort buffer or hash aggregation)
//
// The loop implements only the common case. If the source rejects a record or an operator throws, the record is read again
// by `RecordReader.next` and passed to the job's own `map`, so that error handling exists only there.
import { bind, type Code, createVariable, embedSource, hoistBindings, joinCode, js } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { generateProfileFrame } from "../codegen/profile-frames.ts";
import type { RecordReader } from "../formats/format.ts";
import type { RecordSource } from "../formats/record-source.ts";
import type { MapContext } from "../plan/callbacks.ts";
import type { AnyEmit, MapCallback, MapOperator } from "../plan/job-spec.ts";
import type { InlineFunction } from "../planner/analysis/inlining.ts";
import type { EmitGuard, EmitTypes } from "./emit-guard.ts";

/** V8 compiles a function that returns often once, specialized on its bindings. A long loop is also compiled by OSR. */
const MAX_RECORDS_PER_CALL = 64;

/** The destination of the pairs. */
export interface MapSink {
  /** Statements that consume the variables `key` and `value`. See `SourceCode.hasDictionaryIds`. */
  generateWrite(hasDictionaryIds?: boolean): Code;
  /** An expression that is true if `flush` must be called before the next write. */
  generateIsFull(): Code;
  flush(): void;
}

/**
 * Maps records until the loaded input ends, one needs `RecordReader.next`, or a batch reaches `maxRecordCount`. Returns the
 * number of records.
 */
export type MapLoop = (maxRecordCount: number) => number;

type MapBatch = (reader: unknown, argument: unknown, ctx: MapContext) => number;

/** Operators and a sink, to be joined to the source of each reader. */
export type MapPipeline = (
  source: RecordSource,
  reader: Pick<RecordReader<unknown>, "next">,
  ctx: MapContext,
) => MapLoop;

/** Its code is the source of the job's own `map`, to which a profile attributes its time. */
interface InlineOperator extends MapOperator {
  readonly isUserCode: true;
}

/** A filter, a projection or both, from the source text of a callback. */
export function createInlineOperator({ parameter, condition, results }: InlineFunction): InlineOperator {
  return {
    isUserCode: true,
    generateCode(input, drop) {
      const outputs = results.map(() => createVariable("result"));
      // The block keeps the callback's names apart from the loop's.
      const statements = js`${outputs.length > 0 && js`let ${joinCode(outputs)};`}
        {
          const ${embedSource(parameter)} = ${input};
          ${condition !== undefined && js`if (!(${embedSource(condition)})) ${drop}`}
          ${results.map((result, index) => js`${outputs[index]} = (${embedSource(result)});`)}
        }`;
      return { statements, outputs: outputs.length > 0 ? outputs : [input] };
    },
  };
}

/** Compiles the code that writes to one `sink`. An error of the sink fails the task through `guard`. */
export class MapCompiler {
  private readonly sink: MapSink;
  private readonly types: EmitTypes;
  private readonly guard: EmitGuard;
  private readonly isProfiled: boolean;
  /** Keeps V8's type feedback apart for jobs with different `types`. */
  private readonly label: string;

  constructor(sink: MapSink, types: EmitTypes, guard: EmitGuard, isProfiled = false) {
    this.isProfiled = isProfiled;
    this.sink = sink;
    this.types = types;
    this.guard = guard;
    this.label = `${types.key?.name}, ${types.value?.name}`;
  }

  compileEmit(): AnyEmit {
    const guard = bind(this.guard, "guard");
    return compileCode(
      `emit(${this.label})`,
      js`function emit(key, value) {
        if (${guard}.isOpen === false) return ${guard}.rejectLateEmit();
        try {
          ${this.sink.generateWrite()}
        } catch (error) {
          throw ${bind(this.failEmit, "failEmit")}(error, key, value);
        }
        ${this.generateFlushIfFull()}
      }`,
    );
  }

  /**
   * `map` must do what `operators` do. It is called only to add its stack frames to an error. `remainingOperators` replace
   * them for a source that applies the pushed-down predicate.
   */
  createPipeline(operators: readonly MapOperator[], map: MapCallback, remainingOperators = operators): MapPipeline {
    const flushIfFull = compileCode<() => void>(
      `flush(${this.label})`,
      js`function flushIfFull() { ${this.generateFlushIfFull()} }`,
    );
    const failRecord = (error: unknown, record: unknown, ctx: MapContext) => {
      let failure = error;
      const emit: AnyEmit = (key, value) => {
        if (error instanceof Error) Reflect.set(error, "stack", `${error.stack}\n${new Error().stack}`);
        failure = this.failEmit(error, key, value);
      };
      map(record, emit, ctx);
      return failure;
    };
    const compileLoop = (source: RecordSource) =>
      compileCode<MapBatch>(
        `map(${[this.label, ...operators.flatMap(({ label }) => label ?? [])].join("; ")})`,
        this.generateLoop(source, operators, remainingOperators, bind(failRecord, "failRecord")),
        pipeline,
      );
    const loops = new WeakMap<RecordSource, MapBatch>();
    const pipeline: MapPipeline = (source, reader, ctx) => {
      const { argument } = source;
      const mapBatch = loops.getOrInsertComputed(source, compileLoop);
      return (maxRecordCount) => {
        let recordCount = 0;
        for (
          let batchSize = +source.canScan();
          batchSize > 0 && recordCount < maxRecordCount;
          recordCount += batchSize
        ) {
          flushIfFull();
          batchSize = mapBatch(reader, argument, ctx);
        }
        return recordCount;
      };
    };
    return pipeline;
  }

  private generateLoop(
    source: RecordSource,
    allOperators: readonly MapOperator[],
    remainingOperators: readonly MapOperator[],
    failRecord: Code,
  ): Code {
    const reader = createVariable("reader");
    const argument = createVariable("argument");
    const recordCount = createVariable("recordCount");
    const recordStart = createVariable("recordStart");
    const key = createVariable("key");
    const value = createVariable("value");
    const sourceCode = source.generateCode({
      argument,
      recordStart,
      fallBack: js`break records;`,
      skip: js`{ ${recordCount}--; continue records; }`,
    });
    const { prologue, position, hasNext, savePosition, statements, record, appliesPredicate } = sourceCode;

    const operators = appliesPredicate ? remainingOperators : allOperators;
    const input = createVariable("record");
    const { isProfiled } = this;
    const drop = isProfiled ? js`return true;` : js`continue records;`;
    const fallBack = isProfiled ? js`throw null;` : js`{ ${position} = ${recordStart}; break records; }`;
    let outputs: readonly Code[] = [input];
    const operatorStatements = operators.map((operator) => {
      const code = operator.generateCode(outputs[0]!, drop, fallBack);
      outputs = code.outputs;
      return code.statements;
    });
    if (outputs.length !== 2)
      throw new TypeError(`The last operator must have 2 outputs, the key and the value, but has ${outputs.length}.`);

    const computePair = js`${operatorStatements}
      ${key} = ${outputs[0]};
      ${value} = ${outputs[1]};`;
    const frame = operators.some((operator) => "isUserCode" in operator) ? "map" : "operators";
    const write = this.sink.generateWrite(sourceCode.hasDictionaryIds);

    const body = js`${prologue}
      let ${recordCount} = 0;
      records: for (; ${hasNext} && ${recordCount} < ${MAX_RECORDS_PER_CALL} && !(${this.sink.generateIsFull()}); ${recordCount}++) {
        const ${recordStart} = ${position};
        let ${key}, ${value};
        try {
          ${statements}
          const ${input} = ${record};
          ${isProfiled ? js`if (${generateProfileFrame(frame, computePair)}) continue records;` : computePair}
        } catch {
          ${position} = ${recordStart};
          break;
        }
        try {
          const key = ${key}, value = ${value};
          ${isProfiled ? js`${generateProfileFrame("shuffle", write)};` : write}
        } catch (error) {
          ${position} = ${recordStart};
          ${savePosition}
          throw ${failRecord}(error, ${reader}.next(), ctx);
        }
      }
      ${savePosition}
      return ${recordCount};`;
    return js`function mapBatch(${reader}, ${argument}, ctx) { ${hoistBindings(body)} }`;
  }

  private generateFlushIfFull(): Code {
    return js`if (${this.sink.generateIsFull()}) ${bind(this.flush, "flush")}();`;
  }

  private readonly flush = () => {
    try {
      this.sink.flush();
    } catch (error) {
      throw this.guard.fail(error);
    }
  };

  private readonly failEmit = (error: unknown, key: unknown, value: unknown) =>
    this.guard.failEmit(error, this.types, key, value);
}
