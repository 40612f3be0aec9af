// Plans the final stage of `write` and `writeFile`: the rows' type in the files, and any shuffle that their layout needs.
import { bind, createVariable, joinCode, js } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import { canCompact } from "../../driver/compaction.ts";
import type { OutputFormat } from "../../formats/format.ts";
import { createJsonArrayFormat } from "../../formats/jsonl/json-array.ts";
import { ColumnValuesEncoder } from "../../partitioners/column-values.ts";
import type { PartitionerSpec } from "../../partitioners/partitioner.ts";
import type { Broadcast, JobSpec } from "../../plan/job-spec.ts";
import { dynamicType } from "../../types/dynamic.ts";
import { getScalarTypes } from "../../types/normalize.ts";
import type { RawRow } from "../../types/row.ts";
import { createRecordType, t } from "../../types/t.ts";
import { type Field, isDynamic, isPlainObject, type Type } from "../../types/type.ts";
import { createJobError, createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { LogicalNode, RowSchema } from "../logical-plan.ts";
import { assertColumn, generateColumn } from "../planner/expressions.ts";
import {
  appendOperator,
  type ColumnSet,
  createReduceStream,
  hasUserPartitions,
  type PlanContext,
  type RowOperator,
  type RowStream,
} from "../planner/physical-plan.ts";
import { createRowFormat, getRowEncoding } from "../planner/row-encoding.ts";
import type { StageSink } from "../planner/stage-builder.ts";
import { SchemaInferrer } from "../tables/schema-inference.ts";
import { createPairFormat, createRecordFormat, getPairRowType, omitColumns } from "../tables/write-formats.ts";

const PAIR_FORMAT_NAMES = ["text()", "sequenceFile()"];

/** The options of a write that affect its plan. */
export interface WriteLayout {
  readonly partitionColumns?: readonly string[];
  readonly maxFileSize?: number;
  /** True for `writeFile`, and for standard output. */
  readonly isSingleFile?: boolean;
  readonly isCompressed?: boolean;
  /** Writes the rows of `jsonl()` as one array. */
  readonly isJsonArray?: boolean;
}

interface WriteContext extends PlanContext {
  finishStage(stream: RowStream, output: StageSink): JobSpec;
}

/** Gives the operators after it a `t.row` as an object of strings. */
const RAW_ROW_OPERATOR: RowOperator = {
  description: "",
  isFusable: true,
  generateCode(input, consume) {
    const row = createVariable("row");
    return js`const ${row} = ${bind(convertRawRow)}(${input.row});
      ${consume({ row })}`;
  },
};

/** The columns of the rows that are written. */
export function getWrittenColumns(format: OutputFormat, { partitionColumns = [] }: WriteLayout): ColumnSet {
  const fields = getDeclaredFields(format);
  return fields ? new Set([...fields.map(({ name }) => name), ...partitionColumns]) : "all";
}

export async function planWrite(
  root: LogicalNode,
  userFormat: OutputFormat,
  layout: WriteLayout,
  context: WriteContext,
): Promise<JobSpec> {
  const { partitionColumns = [] } = layout;
  const convertsRawRows = context.getSchema(root).rowType === t.row && !acceptsRawRows(userFormat, layout);
  const schema = convertsRawRows ? {} : context.getSchema(root);
  const convert = <Stream extends RowStream>(stream: Stream) =>
    convertsRawRows ? appendOperator(stream, RAW_ROW_OPERATOR) : stream;
  validateColumns(schema, userFormat, partitionColumns);

  let stream = await context.plan(root);
  let format = resolveFormat(userFormat, schema, layout);
  const broadcasts: Broadcast[] = [];
  if (format === undefined) {
    // The rows are stored, so that no callback runs twice.
    stream = context.breakPipeline(stream, root);
    const inferred = createInferredFormat(
      userFormat,
      schema,
      layout,
      planSchemaInference(convert(stream), userFormat, context),
    );
    format = inferred.format;
    broadcasts.push(inferred.broadcast);
  }
  if (layout.isJsonArray) format = createJsonArrayFormat(format);

  if (partitionColumns.length > 0 || needsOnePartition(stream, format, layout, broadcasts.length > 0)) {
    const input = convert(stream.kind === "map" ? stream : context.breakPipeline(stream, root));
    // The shuffle carries the bytes of a concatenable format, and no value is encoded.
    const encoding = format.isConcatenable
      ? { type: format.value ?? dynamicType, generateValue: (row: never) => row }
      : getRowEncoding(schema, context.getRequirement(root).columns);
    const partitioning = partitionColumns.length > 0 && {
      partitioner: createDirectoryPartitioner(partitionColumns),
      reducers: context.getPartitionCount(root),
    };
    stream = createReduceStream({
      name: "write",
      notes: [partitioning ? `one directory for each ${partitionColumns.join(", ")}` : "keep the rows in order"],
      inputs: [
        {
          stream: input,
          sink: { generateCode: ({ row }, emit) => emit(js`null`, encoding.generateValue(row as never)) },
        },
      ],
      job: { key: t.none, value: encoding.type, reducers: 1, ...partitioning },
    });
  } else stream = convert(stream);
  return context.finishStage(stream, {
    format: { ...format, usesExtension: true },
    generateValue: ({ row }) => row,
    writtenType: PAIR_FORMAT_NAMES.includes(userFormat.name) ? getPairRowType(userFormat, schema) : format.value,
    takesRows: true,
    isVisible: true,
    broadcasts,
  });
}

function getDeclaredFields({ name, value }: OutputFormat): readonly Field[] | undefined {
  return value?.descriptor.kind === "record" && !PAIR_FORMAT_NAMES.includes(name) ? value.descriptor.fields : undefined;
}

function acceptsRawRows({ name, value }: OutputFormat, { partitionColumns = [] }: WriteLayout): boolean {
  return (
    partitionColumns.length === 0 && (value === t.row || (value === undefined && ["csv()", "text()"].includes(name)))
  );
}

function convertRawRow(row: RawRow): object {
  return Object.fromEntries(row.cells().map((cell, index) => [row.columns[index], cell]));
}

function validateColumns(schema: RowSchema, format: OutputFormat, partitionColumns: readonly string[]): void {
  for (const name of partitionColumns) assertColumn(schema, name, "write's partitionBy");
  const fields = getDeclaredFields(format);
  for (const { name, type } of fields ?? [])
    if (!type.modifiers.isNullable) assertColumn(schema, name, `The type of ${format.name}`);
  if (partitionColumns.length === 0) return;
  if (format.withType === undefined || (format.value && !fields))
    throw createUsageError(
      `write's partitionBy needs a format with named columns, not ${format.name}${format.value ? ` of ${format.value.name}` : ""}.`,
      "Use csv(), jsonl() or parquet(), without a type or with a t.record.",
    );
  const names = fields?.map(({ name }) => name) ?? [...(schema.columns?.keys() ?? [])];
  if (format.name !== "jsonl()" && names.length > 0 && names.every((name) => partitionColumns.includes(name)))
    throw createUsageError(
      `write's partitionBy names every column, which leaves none for ${format.name}.`,
      "Partition by fewer columns, or write jsonl().",
    );
}

/** Returns undefined if the type of the files must be inferred from the rows. */
function resolveFormat(format: OutputFormat, schema: RowSchema, layout: WriteLayout): OutputFormat | undefined {
  const { partitionColumns = [], isSingleFile = false } = layout;
  const { rowType, columns } = schema;
  const isInFiles = ({ name }: { name: string }) => !partitionColumns.includes(name);
  if (PAIR_FORMAT_NAMES.includes(format.name)) return createPairFormat(format, schema);
  if (format.withType === undefined) return format;
  if (format.value) {
    const fields = getDeclaredFields(format);
    return fields && partitionColumns.length > 0 ? format.withType(createRecordType(fields.filter(isInFiles))) : format;
  }
  if (columns) {
    const fields = Array.from(columns, ([name, type]) => ({
      name,
      type: getColumnType(type, format) ?? dynamicType,
    })).filter(isInFiles);
    // Only Parquet stores the types.
    const needsInference = format.isBinary && fields.some(({ type }) => type === dynamicType);
    return needsInference ? undefined : createRecordFormat(format, fields, isSingleFile);
  }
  if (format.name === "jsonl()")
    return omitColumns(format.withType(getStaticType(rowType) ?? dynamicType), partitionColumns);
  const isCsvRow = format.name === "csv()" && (rowType === t.row || rowType?.descriptor.kind === "tuple");
  return isCsvRow ? format.withType(rowType) : undefined;
}

function getStaticType(type: Type<unknown> | undefined): Type<unknown> | undefined {
  return type && getScalarTypes(type).some(isDynamic) ? undefined : type;
}

/** Returns undefined if the values decide. Spark cannot read nanoseconds, so Parquet has them only for values that need them. */
function getColumnType(type: Type<unknown> | undefined, { isBinary }: OutputFormat): Type<unknown> | undefined {
  return isBinary && type?.baseType === t.instant ? undefined : getStaticType(type);
}

/** Files must be full whatever the splits, and some files cannot be concatenated. One partition keeps the order. */
function needsOnePartition(stream: RowStream, format: OutputFormat, layout: WriteLayout, isInferred: boolean): boolean {
  if (layout.isSingleFile) {
    const { reducers, partitioner } = stream.kind === "reduce" ? stream.shuffle.job : ({} as Partial<JobSpec>);
    const isByColumn = partitioner?.column !== undefined;
    if (reducers === 1 && !isByColumn) return false;
    // Dynamic partitioning of no rows writes no file, and the committer cannot know an inferred schema.
    if (format.concatenateFiles) return stream.kind === "map" ? hasUserPartitions(stream) : isByColumn;
    // The committer would compress on one thread, and cannot know an inferred header.
    return !format.isConcatenable || layout.isCompressed === true || isInferred;
  }
  if (layout.maxFileSize === undefined || canCompact(format, layout.maxFileSize)) return false;
  return stream.kind === "map" && !hasUserPartitions(stream);
}

/** Returns a job that writes a summary of the rows for each split of `stream`. */
function planSchemaInference(
  stream: RowStream,
  { name, isBinary = false }: OutputFormat,
  context: WriteContext,
): JobSpec {
  const operator: RowOperator = {
    description: `infer the schema for ${name}`,
    createState: () => new SchemaInferrer(name, isBinary),
    generateCode: ({ row }, _consume, state) => js`${state}.addRow(${row});`,
    generateFlush(consume, state) {
      const row = createVariable("summary");
      return js`const ${row} = ${state}.getSummary();
        ${consume({ row })}`;
    },
  };
  return context.finishStage(appendOperator(stream, operator), {
    format: createRowFormat(dynamicType),
    generateValue: ({ row }) => row,
    takesRows: true,
    isVisible: false,
  });
}

/**
 * A format whose type comes from the output of `inferenceJob`, except for the columns whose type is known. Each worker
 * loads `broadcast` before it opens a writer.
 */
function createInferredFormat(
  format: OutputFormat,
  { columns }: RowSchema,
  { partitionColumns = [], isSingleFile = false }: WriteLayout,
  inferenceJob: JobSpec,
): { format: OutputFormat; broadcast: Broadcast } {
  let typedFormat: OutputFormat;
  const load: Broadcast["load"] = async (input) => {
    const inferrer = new SchemaInferrer(format.name, format.isBinary === true);
    await input.forEachRecord(createRowFormat(dynamicType), (record) =>
      inferrer.addSummary((record as { value: unknown }).value),
    );
    const inferredTypes = inferrer.getColumns();
    const names = [...(columns ?? inferredTypes).keys()].filter((name) => !partitionColumns.includes(name));
    const getType = (name: string) => {
      const inferredType = inferredTypes.get(name) ?? t.text.optional();
      const knownType = getColumnType(columns?.get(name), format);
      // A column without values is inferred to be text.
      const isEmptyInstant = columns?.get(name)?.baseType === t.instant && inferredType.baseType === t.text;
      return knownType ?? (isEmptyInstant ? t.instant.epochUnit("microseconds").optional() : inferredType);
    };
    typedFormat = createRecordFormat(
      format,
      names.map((name) => ({ name, type: getType(name) })),
      isSingleFile,
    );
  };
  return {
    format: {
      ...format,
      value: dynamicType,
      // Only the codec can be checked before the run.
      validateOutput: format.withType!(t.record({ column: t.text })).validateOutput,
      openWriter: (request) => typedFormat.openWriter({ ...request, value: typedFormat.value }),
    },
    broadcast: { job: inferenceJob, load },
  };
}

/** Dynamic partitioning into Hive's nested `column=value` directories. */
function createDirectoryPartitioner(columns: readonly string[]): PartitionerSpec {
  const name = `partitionBy(${columns.map(formatValue).join(", ")})`;
  const select = compileCode<(key: unknown, row: unknown) => string>(
    name,
    js`(key, row) => {
      if (!${bind(isPlainObject)}(row)) ${bind(rejectRow)}(row);
      return ${bind(new ColumnValuesEncoder(), "encoder")}.encode([${joinCode(columns.map((column) => generateColumn(js`row`, column)))}]);
    }`,
  );
  return { name, column: columns[0], columns, createPartitionFunction: () => ({ by: "column", select }) };
}

function rejectRow(row: unknown): never {
  throw createJobError(`write's partitionBy needs rows that are objects, not ${formatValue(row)}.`);
}
