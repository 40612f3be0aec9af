// Thrift's compact protocol. Unlike hyparquet's parser, it can skip a value, so that a footer is decoded only on demand.
import { UnexpectedEofError } from "../../../io/buffered-reader.ts";

const STOP = 0;
const TRUE = 1;
const FALSE = 2;
const BYTE = 3;
const I64 = 6;
const DOUBLE = 7;
const BINARY = 8;
const LIST = 9;
const STRUCT = 12;
/** In a list's header, this length means that a varint follows. */
const LONG_LIST = 15;
const IN_STRUCT = -1;

/** The value of each field, by its id. An integer is a number, and a binary value a view of the input. */
export type ThriftStruct = { readonly [fieldId: number]: unknown };

export class ThriftReader {
  offset: number;
  private readonly bytes: Buffer;

  constructor(bytes: Buffer, offset = 0) {
    this.bytes = bytes;
    this.offset = offset;
  }

  /** `fieldReaders` replace the default decoding of the fields with their ids. */
  readStruct(fieldReaders?: { readonly [fieldId: number]: () => unknown }): ThriftStruct {
    const struct: unknown[] = [];
    for (let id = 0, header = this.readByte(); header !== STOP; header = this.readByte()) {
      id = header >> 4 === 0 ? this.readInteger() : id + (header >> 4);
      const readField = fieldReaders?.[id];
      struct[id] = readField ? readField() : this.readValue(header & 15);
    }
    return struct;
  }

  readList<Item>(readItem: (type: number) => Item): Item[] {
    const header = this.readByte();
    const items: Item[] = [];
    const length = header >> 4 === LONG_LIST ? this.readVarint() : header >> 4;
    for (let count = length; count > 0; count--) items.push(readItem(getItemType(header)));
    return items;
  }

  /** Returns the offset at which the struct starts. It visits most of a footer, so it is one loop that is cheap to compile. */
  skipStruct(): number {
    const { bytes, offset: start } = this;
    /** For each enclosing container: `IN_STRUCT`, or a list's remaining length times 16 plus the type of its items. */
    const outerStates: number[] = [];
    let offset = start;
    for (let state: number | undefined = IN_STRUCT; state !== undefined;) {
      if (!(offset < bytes.length)) throw new UnexpectedEofError();
      const header: number = state === IN_STRUCT ? bytes[offset++]! : state;
      if (state === IN_STRUCT ? header === STOP : state < 16) {
        state = outerStates.pop();
        continue;
      }
      if (state !== IN_STRUCT) state -= 16;
      else if (header < 16) while (bytes[offset++]! >= 0x80);
      const type = header & 15;
      if (type > BYTE && type <= I64) while (bytes[offset++]! >= 0x80);
      else if (type === BYTE) offset++;
      else if (type === STRUCT) {
        outerStates.push(state);
        state = IN_STRUCT;
      } else if (type === LIST && bytes[offset]! < LONG_LIST << 4) {
        outerStates.push(state);
        state = (bytes[offset]! & 0xf0) | getItemType(bytes[offset++]!);
      } else if (type === BINARY && bytes[offset]! < 0x80) offset += 1 + bytes[offset]!;
      else if (type !== TRUE && type !== FALSE) {
        this.offset = offset;
        this.readValue(type);
        offset = this.offset;
      }
    }
    this.offset = offset;
    return start;
  }

  private readValue(type: number): unknown {
    if (type === TRUE || type === FALSE) return type === TRUE;
    if (type === BYTE) return this.readByte();
    if (type > BYTE && type <= I64) return this.readInteger();
    if (type === LIST) return this.readList((itemType) => this.readValue(itemType));
    if (type === STRUCT) return this.readStruct();
    const length = this.readLength(type);
    this.offset += length;
    return this.bytes.subarray(this.offset - length, this.offset);
  }

  /** The size of a value that is returned as bytes. Parquet uses doubles only in fields that mapshard ignores. */
  private readLength(type: number): number {
    if (type !== BINARY && type !== DOUBLE) throw new Error(`the metadata has a value of the Thrift type ${type}`);
    const length = type === DOUBLE ? 8 : this.readVarint();
    if (!(this.offset + length <= this.bytes.length)) throw new UnexpectedEofError();
    return length;
  }

  /** Zigzag-encoded. */
  private readInteger(): number {
    const value = this.readVarint();
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
  }

  private readVarint(): number {
    let value = 0;
    for (let factor = 1, byte = 0x80; byte >= 0x80; factor *= 0x80) {
      byte = this.readByte();
      value += (byte & 0x7f) * factor;
    }
    return value;
  }

  private readByte(): number {
    if (this.offset >= this.bytes.length) throw new UnexpectedEofError();
    return this.bytes[this.offset++]!;
  }
}

/** A boolean takes a byte in a list, whereas a field has it in its type. */
function getItemType(listHeader: number): number {
  const type = listHeader & 15;
  return type === TRUE || type === FALSE ? BYTE : type;
}
