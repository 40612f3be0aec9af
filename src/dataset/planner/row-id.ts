// Row ids, from which `sample` and `shuffle` draw their random numbers. An id is a 32-bit hash of a row's lineage: its
// position in a source or a partition, and then its index in each `flatMap`. So it depends on neither the splits nor the
// operators downstream, and every action on a dataset sees the same sample.
import { bind, type Code, createVariable, js } from "../../codegen/code.ts";
import type { MapContext } from "../../plan/callbacks.ts";
import type { PartitionContext } from "../../tasks/reduce-task.ts";
import { mixBits } from "../../util/random.ts";
import type { LogicalNode } from "../logical-plan.ts";
import type { RowOperator } from "./physical-plan.ts";

/** No file is larger, so the positions of different files do not overlap. */
const POSITIONS_PER_FILE = 2 ** 40;
const GOLDEN_RATIO = 0x9e3779b9;

/** Returns the id for the non-negative integer `index` under `parentId`. */
export function deriveId(parentId: number, index: number): number {
  const highBits = mixBits(parentId ^ Math.imul(Math.floor(index / 2 ** 32) + 1, GOLDEN_RATIO));
  return mixBits((highBits + mixBits(index | 0)) | 0);
}

export function generateDerivedId(parentId: Code | number, index: Code | number): Code {
  return js`${bind(deriveId)}(${parentId}, ${index})`;
}

/** Gives each record of a scan the id of its position. */
export function createScanIdOperator({ files, isIntermediate, pruning }: LogicalNode<"scan">): RowOperator {
  const basePositions = new Map<string, number>();
  let position = 0;
  for (const [index, { path, size }] of files.entries()) {
    basePositions.set(path, pruning ? pruning.fileIndexes[index]! * POSITIONS_PER_FILE : position);
    // Where intermediate files end depends on the splits that wrote them, but their concatenation does not.
    position += isIntermediate ? size : POSITIONS_PER_FILE;
  }
  // The records of a compressed block can share one offset.
  const getId = (state: { position: number; ordinal: number }, { file, offset }: MapContext) => {
    const position = basePositions.get(file)! + offset;
    state.ordinal = position === state.position ? state.ordinal + 1 : 0;
    state.position = position;
    return deriveId(state.ordinal, position);
  };
  return {
    description: "",
    inspectedColumns: new Set(),
    createState: () => ({ position: -1, ordinal: 0 }),
    generateCode({ row }, consume, state) {
      const id = createVariable("id");
      return js`const ${id} = ${bind(getId, "getId")}(${state}, ctx);
        ${consume({ row, id })}`;
    },
  };
}

/** Gives each row of a reducer the id of its position in the partition. */
export const REDUCE_ID_OPERATOR: RowOperator = {
  description: "",
  createState(ctx) {
    const { partition, encodedPartitionValue } = ctx as PartitionContext;
    // With dynamic partitioning, `partition` is always 0.
    return { partitionId: Buffer.from(encodedPartitionValue, "latin1").reduce(deriveId, partition), rowCount: 0 };
  },
  generateCode({ row }, consume, state) {
    const id = createVariable("id");
    return js`const ${id} = ${generateDerivedId(js`${state}.partitionId`, js`${state}.rowCount++`)};
      ${consume({ row, id })}`;
  },
};
