// The codecs of t.date, t.timestamp and t.instant.
import { ByteSink, type ByteSource } from "../../util/bytes.ts";
import { formatValue } from "../../util/formatting.ts";
import { addNativeBytes } from "../../util/gc.ts";
import { type Codec, createParseError, EMPTY_FIELD_HINT, TypeMismatchError } from "../codec.ts";
import { scanNumber } from "../digits.ts";
import { intCodec, longCodec } from "../integers.ts";
import { textCodec } from "../strings.ts";
import { ISO_DATE_BYTES, scanIsoDate } from "./date-cache.ts";
import {
  type DateTimeDescriptor,
  type DateTimeOptions,
  divideFloor,
  isCompactMinute,
  isEpochMilliseconds,
  NANOSECONDS_PER_MILLISECOND,
  parseEpochNumber,
  suggestEpochUnit,
} from "./epoch.ts";
import { isIsoDate, scanSubmilliseconds, scanTimestamp, writeIsoTime, writeIsoTimestamp } from "./iso-8601.ts";
import { type DateTime, type DateTimeError, parseDateTime } from "./parser.ts";

const EXPECTED_DATE = "a date such as 1981-02-20";
const EXPECTED_TIME = "a time such as 2024-05-17T10:05:03Z";
/** The range of `Date` and of `Temporal.Instant`. */
const MAX_INSTANT_MILLISECONDS = 8.64e15;
/** The native memory of one `Temporal.Instant`, which V8's heap statistics omit. */
const INSTANT_NATIVE_BYTES = 300;
const MAX_CACHED_DATES = 16_384;
/** V8 represents a longer substring as a sliced string, so caching it would retain its entire parent. */
const MAX_CACHED_LENGTH = 12;

export function createDateTimeCodec(descriptor: DateTimeDescriptor): Codec<unknown> {
  if (descriptor.kind === "date") return createDateCodec(descriptor);
  return descriptor.kind === "timestamp" ? createTimestampCodec(descriptor) : createInstantCodec(descriptor);
}

/** The error for `text` that `parseDateTime` rejected with `result`. */
function createDateTimeParseError(
  { kind, dateOrder }: DateTimeDescriptor,
  result: DateTimeError | undefined,
  text: string,
): TypeMismatchError {
  const expected = kind === "date" ? EXPECTED_DATE : EXPECTED_TIME;
  const convertHint = "read the field as t.text, and convert it in map.";
  if (text.trim() === "") return new TypeMismatchError(expected, text, EMPTY_FIELD_HINT);
  if (result === undefined && Number.isFinite(Number(text)))
    return new TypeMismatchError(
      expected,
      text,
      'For an epoch number, use t.timestamp with its unit: t.timestamp.epochUnit("seconds").',
    );
  if (result === undefined) return new TypeMismatchError(expected, text, `For another format, ${convertHint}`);
  const hint =
    result.status === "ambiguous"
      ? `Set the order of its fields to "dmy", "mdy" or "ymd": t.${kind}.dateOrder("dmy"), or csv's dateOrder option.`
      : `If the input is correct, ${dateOrder ? `check dateOrder, which is "${dateOrder}", or ` : ""}${convertHint}`;
  return new TypeMismatchError(expected, text, `It is ${result.status}: ${result.reason}. ${hint}`);
}

function checkDate(value: unknown): string {
  if (typeof value === "string" && isIsoDate(value)) return value;
  throw new TypeMismatchError('a date as "YYYY-MM-DD"', value);
}

function writeDate(sink: ByteSink, value: unknown): void {
  sink.writeAscii(checkDate(value));
}

/** A date is encoded as its ISO 8601 text, so it orders and hashes as the `Text` that a Hadoop job would use. */
function createDateCodec(descriptor: DateTimeDescriptor): Codec<string> {
  // Dates have few distinct values, and a cache lookup is ten times cheaper than `parseDateTime`.
  const cache = new Map<string, string>();
  function parseFallback(text: string): string {
    if (text.length > MAX_CACHED_LENGTH) return parseAnyDate(descriptor, text);
    if (cache.size >= MAX_CACHED_DATES) cache.clear();
    return cache.getOrInsertComputed(text, () => parseAnyDate(descriptor, text));
  }
  return {
    ...textCodec,
    copy: checkDate,
    writeKey: (sink, value) => textCodec.writeKey(sink, checkDate(value)),
    writeValue: writeDate,
    readValue(source) {
      source.readOffset += ISO_DATE_BYTES;
      return scanIsoDate(source, source.readOffset - ISO_DATE_BYTES)!;
    },
    parse: (source, start, end) =>
      (end - start === ISO_DATE_BYTES && scanIsoDate(source, start)) || parseFallback(source.decodeUtf8(start, end)),
    writeText: writeDate,
  };
}

/** Also accepts a time of midnight, which is how spreadsheets and databases export a date. */
function parseAnyDate(descriptor: DateTimeDescriptor, text: string): string {
  const result = parseDateTime(text, descriptor.dateOrder);
  if (result?.status !== "valid") throw createDateTimeParseError(descriptor, result, text);
  if ((result.epochSeconds + result.offsetSeconds) % 86_400 !== 0 || result.nanosecond !== 0)
    throw new TypeMismatchError(EXPECTED_DATE, text, "For a date with a time, use t.timestamp or t.instant.");
  const { year, month, day } = result;
  if (year < 0 || year > 9999) throw new TypeMismatchError("a date in the years 0 to 9999", text);
  return `${String(year).padStart(4, "0")}-${month < 10 ? "0" : ""}${month}-${day < 10 ? "0" : ""}${day}`;
}

/** The fast path for an integer whose unit is seconds or milliseconds. Returns epoch milliseconds, or NaN. */
function scanEpochInteger(options: DateTimeOptions, source: ByteSource, start: number, end: number): number {
  const value = scanNumber(source, start, end, 0) + 0;
  if (options.epochUnit === "seconds") return Math.abs(value) < MAX_INSTANT_MILLISECONDS / 1000 ? value * 1000 : NaN;
  return isEpochMilliseconds(value, options) ? value : NaN;
}

/** Parses every supported format. Returns epoch nanoseconds for an epoch number, and a `DateTime` for other text. */
function parseAnyTime(
  descriptor: DateTimeDescriptor,
  source: ByteSource,
  start: number,
  end: number,
): DateTime | bigint {
  const text = source.decodeUtf8(start, end).trim();
  const { kind, dateOrder, epochUnit } = descriptor;
  const nanoseconds = parseEpochNumber(text, epochUnit ?? "milliseconds");
  if (nanoseconds !== undefined && epochUnit !== undefined) return nanoseconds;
  const result = parseDateTime(text, dateOrder);
  if (nanoseconds === undefined) {
    if (result?.status === "valid") return result;
    throw createDateTimeParseError(descriptor, result, text);
  }

  const value = Math.floor(Number(text));
  const isCompact = text.length === 12 && isCompactMinute(value);
  if (result?.status === "valid" && (text.length !== 12 || (isCompact && dateOrder === "ymd"))) return result;
  // An exponent suggests that a spreadsheet has dropped digits.
  if (isEpochMilliseconds(value, descriptor) && !/e/i.test(text)) return nanoseconds;
  const hint = isCompact
    ? `Use t.${kind}.dateOrder("ymd") if it is yyyyMMddHHmm, or t.${kind}.epochUnit("milliseconds").`
    : `${/^(\d{8}|\d{14})$/.test(text) ? "Its digits are not a valid date. " : ""}For an epoch number, set its unit: t.${kind}.epochUnit("${suggestEpochUnit(value)}"). The units are seconds, milliseconds, microseconds and nanoseconds.`;
  throw new TypeMismatchError(`${EXPECTED_TIME}, or a number with an epochUnit`, text, hint);
}

function createRangeError(
  { kind, epochUnit }: DateTimeDescriptor,
  source: ByteSource,
  start: number,
  end: number,
): TypeMismatchError {
  const hint = epochUnit && `Check its epochUnit, which is ${formatValue(epochUnit)}.`;
  return createParseError(`a time within the range of t.${kind}`, source, start, end, hint);
}

/** Milliseconds match a LongWritable's text form. Another `epochUnit` would misread them, so it writes ISO 8601. */
function writesMilliseconds({ epochUnit = "milliseconds" }: DateTimeDescriptor): boolean {
  return epochUnit === "milliseconds";
}

function createTimestampCodec(descriptor: DateTimeDescriptor): Codec<number> {
  function parseFallback(source: ByteSource, start: number, end: number): number {
    const integer = scanEpochInteger(descriptor, source, start, end);
    if (!Number.isNaN(integer)) return integer;
    const time = parseAnyTime(descriptor, source, start, end);
    const milliseconds =
      typeof time === "bigint"
        ? Number(divideFloor(time, NANOSECONDS_PER_MILLISECOND))
        : time.epochSeconds * 1000 + Math.floor(time.nanosecond / 1e6);
    if (Number.isSafeInteger(milliseconds)) return milliseconds;
    throw createRangeError(descriptor, source, start, end);
  }
  return {
    ...longCodec,
    parse(source, start, end) {
      const milliseconds = scanTimestamp(source, start, end);
      return Number.isNaN(milliseconds) ? parseFallback(source, start, end) : milliseconds;
    },
    writeText: writesMilliseconds(descriptor) ? longCodec.writeText : writeIsoTimestamp,
  };
}

function checkInstant(value: unknown): Temporal.Instant {
  if (value instanceof Temporal.Instant) return value;
  const hint =
    value instanceof Date
      ? "Use date.toTemporalInstant() for a Date."
      : typeof value === "number"
        ? "Use Temporal.Instant.fromEpochMilliseconds(value), or t.timestamp."
        : "Temporal.Instant.from(value) converts ISO 8601 text, or a ZonedDateTime.";
  throw new TypeMismatchError("a Temporal.Instant", value, value == null ? undefined : hint);
}

/** Creates an instant, and counts its native memory towards the next garbage collection. */
export function createInstant(epochNanoseconds: bigint): Temporal.Instant {
  addNativeBytes(INSTANT_NATIVE_BYTES);
  return new Temporal.Instant(epochNanoseconds);
}

function createInstantFromParts(milliseconds: number, submilliseconds: number): Temporal.Instant {
  return createInstant(BigInt(milliseconds) * NANOSECONDS_PER_MILLISECOND + BigInt(submilliseconds));
}

/** Returns a writer that splits an instant into epoch milliseconds and the remaining nanoseconds, and calls `write`. */
function createInstantWriter(write: (sink: ByteSink, milliseconds: number, submilliseconds: number) => void) {
  return (sink: ByteSink, value: unknown) => {
    const { epochMilliseconds, epochNanoseconds } = checkInstant(value);
    write(sink, epochMilliseconds, Number(epochNanoseconds - BigInt(epochMilliseconds) * NANOSECONDS_PER_MILLISECOND));
  };
}

/** An instant orders and hashes as a `t.tuple(t.long, t.int)` of its epoch milliseconds and the remaining nanoseconds. */
function createInstantCodec(descriptor: DateTimeDescriptor): Codec<Temporal.Instant> {
  const write = createInstantWriter((sink, milliseconds, submilliseconds) => {
    longCodec.writeKey(sink, milliseconds);
    intCodec.writeKey(sink, submilliseconds);
  });
  const read = (source: ByteSource) => createInstantFromParts(longCodec.readKey(source), intCodec.readKey(source));
  return {
    copy: checkInstant,
    writeKey: write,
    readKey: read,
    hashKey: (source) => (Math.imul(31 + longCodec.hashKey(source), 31) + intCodec.hashKey(source)) | 0,
    writeValue: write,
    readValue: read,
    parse(source, start, end) {
      const milliseconds = scanTimestamp(source, start, end);
      if (!Number.isNaN(milliseconds))
        return createInstantFromParts(milliseconds, scanSubmilliseconds(source, start, end));
      const time = parseAnyTime(descriptor, source, start, end);
      const nanoseconds =
        typeof time === "bigint" ? time : BigInt(time.epochSeconds) * 1_000_000_000n + BigInt(time.nanosecond);
      const limit = BigInt(MAX_INSTANT_MILLISECONDS) * NANOSECONDS_PER_MILLISECOND;
      if (nanoseconds < -limit || nanoseconds > limit) throw createRangeError(descriptor, source, start, end);
      return createInstant(nanoseconds);
    },
    writeText: createInstantWriter(writeIsoTime),
  };
}

/** The JSON value of a timestamp or an instant: a number if the text form is milliseconds, otherwise ISO 8601. */
export function timeToJson(descriptor: DateTimeDescriptor, value: unknown): unknown {
  if (typeof value !== "number") return String(value);
  if (writesMilliseconds(descriptor)) return value;
  const sink = new ByteSink();
  writeIsoTime(sink, value, 0);
  return sink.getWrittenBytes().toString();
}
