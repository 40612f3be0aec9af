import { t } from "../../types/t.ts";
import { Type } from "../../types/type.ts";

/** Reads a timestamp column exactly, as a bigint of any size. A `Temporal.Instant` costs ten times as much. */
export const EPOCH_NANOSECONDS = new Type<bigint>(
  "epoch nanoseconds",
  { kind: "bigint" },
  { ...t.bigint.codec, copy: (value) => value as bigint },
);
