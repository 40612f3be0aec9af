// Grouping by dictionary index. If each field of a key is an entry of a column's dictionary, the ids of those entries find
// its slot in the combine table, and the key is neither encoded nor hashed.
import { bind, type Code, createVariable, joinCode, js } from "../codegen/code.ts";
import { markMutable } from "../codegen/specialization.ts";
import { foundSlots, type KeyBatch, MAX_BATCH_KEYS } from "../shuffle/combine-table.ts";
import { generateFieldAccess } from "../types/composite-code.ts";
import type { Type } from "../types/type.ts";
import { NO_DICTIONARY_ID, NULL_DICTIONARY_ID, TextSlice } from "../util/bytes.ts";

const CELL_COUNT = 4096;
/** Odd, so that the keys of a few small dictionaries seldom share a cell. */
const ID_MULTIPLIER = 67;
const MAX_KEY_FIELDS = 4;

/**
 * A direct-mapped cache, in which a cell is a slot and the id of each field. A hit bypasses the aggregator's batch, so it
 * counts only while that is empty: the values of a key must be aggregated in input order.
 */
export class DictionaryKeyCache {
  /** The hits since `finishBatch`. */
  hitCount = 0;
  private readonly batch: KeyBatch;
  private readonly fields: readonly Code[];
  /** Offset 0 is no cell. */
  private readonly cells: Int32Array;
  /** For each key of the batch, the offset of the cell that awaits its slot. */
  private readonly pendingCells = new Int32Array(MAX_BATCH_KEYS);

  /** Returns undefined unless `keyType` is text, or a short tuple of text. */
  static create(keyType: Type<unknown>, batch: KeyBatch): DictionaryKeyCache | undefined {
    const { descriptor } = keyType;
    if (descriptor.kind === "text") return new DictionaryKeyCache([js`key`], batch);
    if (descriptor.kind !== "tuple") return undefined;
    const { fields } = descriptor;
    const isText = fields.every(({ type }) => type.descriptor.kind === "text");
    if (!isText || fields.length === 0 || fields.length > MAX_KEY_FIELDS) return undefined;
    const hasFields = js`Array.isArray(key) && key.length === ${fields.length}`;
    return new DictionaryKeyCache(
      fields.map((field) => js`${hasFields} ? ${generateFieldAccess(js`key`, descriptor, field)} : undefined`),
      batch,
    );
  }

  private constructor(fields: readonly Code[], batch: KeyBatch) {
    this.batch = batch;
    this.fields = fields;
    this.cells = new Int32Array(1 + CELL_COUNT * (1 + fields.length));
    markMutable(this, "hitCount");
  }

  /**
   * Statements for the variable `key`. They run `updateSlot` with its slot in the variable `slot`, or else `addToBatch`.
   * They lower the batch's `maxCount` to 0 after as many hits as it would hold, and at a miss that follows a hit.
   */
  generateWrite(updateSlot: Code, addToBatch: Code): Code {
    const [cache, cells, batch] = [bind(this, "keyCache"), bind(this.cells, "keyCells"), bind(this.batch, "batch")];
    const cell = createVariable("cell");
    const ids = this.fields.map(() => createVariable("id"));
    const hash = ids.reduce((previous, id) => js`(Math.imul(${previous}, ${ID_MULTIPLIER}) + ${id}) | 0`);
    const generateTag = (index: number) => js`${cells}[${cell} + ${index + 1}]`;
    const hasTags = ids.map((id, index) => js`${generateTag(index)} === ${id}`);
    const hasIds = ids.map((id) => js`${id} !== ${NO_DICTIONARY_ID}`);
    return js`${ids.map((id, index) => js`const ${id} = ${bind(getDictionaryId)}(${this.fields[index]});`)}
      const ${cell} = 1 + ((${hash}) & ${CELL_COUNT - 1}) * ${1 + ids.length};
      if (${batch}.count === 0 && ${cells}[${cell}] !== 0 && ${joinCode(hasTags, " && ")}) {
        const slot = ${cells}[${cell}];
        ${updateSlot}
        if (++${cache}.hitCount === ${batch}.maxCount) ${batch}.maxCount = 0;
      } else {
        { ${addToBatch} }
        if (${joinCode(hasIds, " && ")}) {
          ${cells}[${cell}] = 0;
          ${ids.map((id, index) => js`${generateTag(index)} = ${id};`)}
          ${bind(this.pendingCells, "pendingCells")}[${batch}.count - 1] = ${cell};
        }
        if (${cache}.hitCount > 0) ${batch}.maxCount = 0;
      }`;
  }

  /** Call it once the keys of the batch are in `foundSlots`. Of two keys with one cell, the later has its ids. */
  finishBatch(): void {
    const { batch, cells, pendingCells } = this;
    for (let index = 0; index < batch.count; index++) {
      cells[pendingCells[index]!] = Math.abs(foundSlots[index]!);
      pendingCells[index] = 0;
    }
    this.hitCount = 0;
  }

  /** Forgets all slots. The ids stay, because those of the batch are still needed. */
  clear(): void {
    const { cells, fields } = this;
    for (let cell = 1; cell < cells.length; cell += 1 + fields.length) cells[cell] = 0;
  }
}

function getDictionaryId(field: unknown): number {
  if (field === null) return NULL_DICTIONARY_ID;
  return typeof field === "object" && field.constructor === TextSlice
    ? (field as TextSlice).dictionaryId
    : NO_DICTIONARY_ID;
}
