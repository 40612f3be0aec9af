import { bind, joinCode, js, splitStatements } from "../../../codegen/code.ts";
import { compileCode } from "../../../codegen/compile.ts";
import { generateCompositeCheck, generateFieldAccess } from "../../../types/composite-code.ts";
import type { CompositeDescriptor } from "../../../types/type.ts";
import { MB } from "../../../util/numbers.ts";
import type { RecordWriter, WriteRequest } from "../../format.ts";
import { createColumnWriter } from "./column-writers.ts";
import { openFileWriter } from "./file-writer.ts";
import { findPartitionColumns } from "./partition-columns.ts";
import { createColumnSchema } from "./schema.ts";

// A row group is buffered in memory. Its limits are fixed, so that the output does not depend on the memory budget.
const MAX_GROUP_BYTES = 4 * MB;
const MAX_GROUP_ROWS = 2 ** 17;

export async function openParquetWriter(
  { sink, codec, partitionValues }: WriteRequest,
  descriptor: CompositeDescriptor,
): Promise<RecordWriter> {
  const { fields } = descriptor;
  const columnSchemas = fields.map(({ name, type }) => createColumnSchema(name, type));
  const schema = [{ name: "root", num_children: fields.length }, ...columnSchemas.flatMap(({ elements }) => elements)];
  const file = await openFileWriter(sink, schema, codec?.name);
  const columns = fields.map((field, index) => createColumnWriter(field, columnSchemas[index]!));
  const partitionColumns = findPartitionColumns(fields, partitionValues);
  const group = { rowCount: 0 };

  function flushRowGroup(): void {
    const { rowCount } = group;
    if (rowCount === 0) return;
    const chunks = columns.flatMap((column) => column.writeChunks(file, rowCount));
    file.finishRowGroup(rowCount, chunks);
    group.rowCount = 0;
  }

  const appends = fields.map((field, index) => {
    const cell = generateFieldAccess(js`value`, descriptor, field);
    const partitionColumn = partitionColumns.find((column) => column.field === field);
    const comparison = partitionColumn ? js`${bind(partitionColumn, "partitionColumn")}.compare(cell);` : js``;
    return js`{ const cell = ${cell}; ${columns[index]!.generateAppend(js`cell`)} ${comparison} }`;
  });
  const sizes = columns.map((column) => column.generateSize());
  const write = compileCode<RecordWriter["write"]>(
    `parquet(${fields.map(({ type }) => type.name)})`,
    js`function writeRow(key, value) {
      ${generateCompositeCheck(js`value`, descriptor)}
      ${splitStatements("appendCells", appends, js`value`)}
      if (++${bind(group, "group")}.rowCount === ${MAX_GROUP_ROWS} || ${joinCode([...sizes, sizes.length === 0 && 0], " + ")} >= ${MAX_GROUP_BYTES})
        ${bind(flushRowGroup)}();
    }`,
  );
  const getGroupBytes = compileCode<() => number>("parquet() size", js`() => ${joinCode([0, ...sizes], " + ")}`);
  return {
    write,
    flush: flushRowGroup,
    getPendingBytes: () => file.estimateRemainingBytes(getGroupBytes()),
    restart: () => file.restart(),
    finish() {
      flushRowGroup();
      file.finish(partitionColumns.filter(({ isRedundant }) => isRedundant).map(({ field }) => field.name));
    },
  };
}
