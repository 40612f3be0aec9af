import { inspect } from "node:util";
import type { Codec } from "../../types/codec.ts";
import { bytesCodec, copyKeyBytes, copyValueBytes, writeRangeAsKey, writeRangeAsValue } from "../../types/strings.ts";
import { Type } from "../../types/type.ts";
import { ByteSink, type ByteSource } from "../../util/bytes.ts";
import { formatValue } from "../../util/formatting.ts";
import { KeyFieldEncoder } from "./key-fields.ts";
import { type Pair, PairBuilder } from "./pair.ts";
import type { KeyFieldsSpec } from "./spec.ts";

/**
 * The shuffle serialization of pairs. A `Pair` is emitted as both key and value. `readKey` buffers the key, and each
 * `readValue` after it returns a complete `Pair`.
 */
export interface PairTypes {
  readonly key: Type<unknown>;
  readonly value: Type<unknown>;
}

export function createPairTypes(comparator: KeyFieldsSpec | undefined): PairTypes {
  const current = new PairBuilder();
  // The decoded key. It is converted to text only if an error message or a report formats it.
  const lazyKey = { [inspect.custom]: () => formatValue(current.pair.getKeyText()) };
  const baseCodec: PairKeyCodec = {
    writeKey: (sink, { source, start, keyEnd }) => writeRangeAsKey(sink, source, start, keyEnd),
    readKey(source) {
      copyKeyBytes(source, current.startKey());
      current.endKey();
      return lazyKey;
    },
    hashKey: bytesCodec.hashKey,
  };
  return {
    key: comparator
      ? definePairType("key fields", createKeyFieldCodec(new KeyFieldEncoder(comparator), baseCodec))
      : definePairType("key", baseCodec),
    value: definePairType("value", {
      writeValue(sink, { source, valueStart, end, repeatCount }) {
        sink.reserve(4);
        sink.view.setInt32(sink.length, repeatCount, true);
        sink.length += 4;
        writeRangeAsValue(sink, source, valueStart, end);
      },
      readValue(source) {
        current.pair.repeatCount = source.view.getInt32(source.readOffset, true);
        source.readOffset += 4;
        copyValueBytes(source, current.startValue());
        return current.endValue();
      },
    }),
  };
}

/** Prefixes the key with the comparator's sort key. The key's own bytes break ties, which Hadoop leaves unspecified. */
function createKeyFieldCodec(encoder: KeyFieldEncoder, baseCodec: PairKeyCodec): PairKeyCodec {
  const sortKey = new ByteSink();
  const skipSortKey = (source: ByteSource) => {
    // `hashKey` advances `readOffset` without copying.
    bytesCodec.hashKey(source);
    return source;
  };
  return {
    writeKey(sink, pair) {
      sortKey.length = 0;
      encoder.encode(sortKey, pair);
      writeRangeAsKey(sink, sortKey, 0, sortKey.length);
      baseCodec.writeKey(sink, pair);
    },
    readKey: (source) => baseCodec.readKey(skipSortKey(source)),
    hashKey: (source) => baseCodec.hashKey(skipSortKey(source)),
  };
}

interface PairKeyCodec {
  writeKey(sink: ByteSink, pair: Pair): void;
  readKey(source: ByteSource): unknown;
  hashKey(source: ByteSource): number;
}

interface PairCodec extends PairKeyCodec {
  writeValue(sink: ByteSink, pair: Pair): void;
  readValue(source: ByteSource): Pair;
}

/** Defines a type with the shuffle encoding of `t.bytes`, except for the methods in `codec`. */
export function definePairType(name: string, codec: Partial<PairCodec>): Type<unknown> {
  return new Type(`streaming ${name}`, { kind: "bytes" }, { ...bytesCodec, ...codec } as Codec<unknown>);
}
