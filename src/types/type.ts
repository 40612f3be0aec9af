// `Type`: a descriptor that formats inspect, modifiers, and the codec that is built from both.
import { createJobError, createUsageError } from "../util/errors.ts";
import { formatValue } from "../util/formatting.ts";
import { type Codec, TypeMismatchError } from "./codec.ts";
import { createDateTimeCodec } from "./datetime/codecs.ts";
import { type DateTimeDescriptor, EPOCH_UNITS, type EpochUnit } from "./datetime/epoch.ts";
import { DATE_ORDERS, type DateOrder } from "./datetime/parser.ts";
import { createDefaultCodec, createDescendingCodec, createOptionalCodec } from "./modifiers.ts";

export type ScalarKind =
  "int" | "long" | "bigint" | "float" | "double" | "boolean" | "text" | "file" | "bytes" | "none" | "json" | "row";

/** A field of a record, or an element of a tuple, whose `name` is its index. */
export interface Field {
  readonly name: string;
  readonly type: Type<unknown>;
}

export interface CompositeDescriptor {
  readonly kind: "record" | "tuple";
  readonly fields: readonly Field[];
}

/** The structure of a type, without its modifiers. Formats traverse it to map values to columns. */
export type TypeDescriptor =
  | { readonly kind: ScalarKind }
  | { readonly kind: "decimal"; readonly scale: number }
  | { readonly kind: "array"; readonly itemType: Type<unknown> }
  | DateTimeDescriptor
  | CompositeDescriptor;

export function isComposite(descriptor: TypeDescriptor): descriptor is CompositeDescriptor {
  return descriptor.kind === "record" || descriptor.kind === "tuple";
}

export function isDateTime(descriptor: TypeDescriptor): descriptor is DateTimeDescriptor {
  return descriptor.kind === "date" || descriptor.kind === "timestamp" || descriptor.kind === "instant";
}

/** True for the types of dynamic.ts, whose values may be of any kind. */
export function isDynamic({ baseType }: Type<unknown>): boolean {
  return baseType.name.startsWith("dynamic");
}

export function isNumeric({ kind }: TypeDescriptor): boolean {
  return ["int", "long", "bigint", "float", "double", "decimal"].includes(kind);
}

/** Whether a field of this type has a value where its input has none. */
export function mayBeAbsent({ modifiers }: Type<unknown>): boolean {
  return modifiers.isNullable === true || modifiers.defaultValue !== undefined;
}

/** Applies the modifiers that affect parsing (`optional`, `default`) to `baseType`. */
export function copyModifiers({ modifiers }: Type<unknown>, baseType: Type<unknown>): Type<unknown> {
  const type = modifiers.isNullable ? baseType.optional() : baseType;
  return modifiers.defaultValue === undefined ? type : type.default(modifiers.defaultValue);
}

/** Reads a field of a user's object. A method inherited from `Object.prototype`, such as `constructor`, is undefined. */
export function getField(object: object, name: string): unknown {
  if (name === "__proto__" && !Object.hasOwn(object, name)) return undefined;
  const value: unknown = Reflect.get(object, name);
  return typeof value === "function" && name in Object.prototype && !Object.hasOwn(object, name) ? undefined : value;
}

/** False for built-in objects whose content is not in their properties, such as a Map, Set, Date or Promise. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === "[object Object]";
}

interface TypeModifiers {
  readonly isNullable?: boolean;
  readonly isDescending?: boolean;
  /** The value of an empty field, or undefined if there is no default. */
  readonly defaultValue?: unknown;
}

/** The type of a key, value or field. It defines how values are parsed, encoded, ordered, hashed and written. */
export class Type<Value> {
  /** The expression that creates this type, such as `t.int.optional()`. */
  readonly name: string;
  readonly descriptor: TypeDescriptor;
  readonly modifiers: TypeModifiers;
  readonly codec: Codec<Value>;
  /** The same type without its modifiers. */
  readonly baseType: Type<unknown>;

  constructor(
    name: string,
    descriptor: TypeDescriptor,
    codec: Codec<Value>,
    modifiers: TypeModifiers = {},
    baseType?: Type<unknown>,
  ) {
    this.name = name;
    this.descriptor = descriptor;
    this.codec = codec;
    this.modifiers = modifiers;
    this.baseType = baseType ?? this;
  }

  /** Also allows null. An empty input field is read as null, and null sorts first. */
  optional(): Type<Value | null> {
    return this.withModifiers({ isNullable: true });
  }

  /** An empty input field, or a param that is not provided, is read as `value`. */
  default<Self extends Type<unknown>>(this: Self, value: Infer<Self>): Self {
    try {
      return this.withModifiers({ defaultValue: this.codec.copy(value) }) as Self;
    } catch (error) {
      throw createUsageError(`${this.name}.default(${formatValue(value)}): ${(error as Error).message}.`);
    }
  }

  /** Sorts in descending order, as a key or as a field of a key. Default: ascending. */
  desc(): this {
    return this.withModifiers({ isDescending: true }) as this;
  }

  /**
   * For `t.date`, `t.timestamp` and `t.instant`: the field order of input such as `01/02/03`.
   * Default: the `dateOrder` option of `csv()`; without either, such input is an error.
   */
  dateOrder(order: DateOrder): this {
    const { descriptor } = this;
    if (!isDateTime(descriptor))
      throw createUsageError(`dateOrder() is for t.date, t.timestamp and t.instant, not ${this.name}.`);
    checkOption("dateOrder", order, DATE_ORDERS);
    return this.withModifiers({}, createDateTimeType({ ...descriptor, dateOrder: order })) as this;
  }

  /**
   * For `t.timestamp` and `t.instant`: the unit of numeric input, counted from 1970.
   * Default: 0 and numbers of 12 or 13 digits are milliseconds, and any other epoch number is an error.
   */
  epochUnit(unit: EpochUnit): this {
    const { descriptor } = this;
    if (descriptor.kind !== "timestamp" && descriptor.kind !== "instant")
      throw createUsageError(`epochUnit() is for t.timestamp and t.instant, not ${this.name}.`);
    checkOption("epochUnit", unit, Object.keys(EPOCH_UNITS));
    return this.withModifiers({}, createDateTimeType({ ...descriptor, epochUnit: unit })) as this;
  }

  private withModifiers(overrides: TypeModifiers, baseType = this.baseType): Type<Value> {
    const modifiers = { ...this.modifiers, ...overrides };
    const hasDefault = modifiers.defaultValue !== undefined;
    const name = [
      baseType.name,
      modifiers.isNullable ? ".optional()" : "",
      hasDefault ? `.default(${formatDefaultValue(modifiers.defaultValue)})` : "",
      modifiers.isDescending ? ".desc()" : "",
    ].join("");
    return internType(name, () => {
      let { codec } = baseType;
      if (modifiers.isNullable) codec = createOptionalCodec(name, codec);
      if (hasDefault) codec = createDefaultCodec(name, codec, modifiers.defaultValue);
      if (modifiers.isDescending) codec = createDescendingCodec(codec);
      const TypeClass = baseType.constructor as typeof Type;
      return new TypeClass(name, baseType.descriptor, codec as Codec<Value>, modifiers, baseType);
    });
  }
}

export function createDateTimeType<Value>(descriptor: DateTimeDescriptor): Type<Value> {
  const name = [
    `t.${descriptor.kind}`,
    descriptor.dateOrder ? `.dateOrder("${descriptor.dateOrder}")` : "",
    descriptor.epochUnit ? `.epochUnit("${descriptor.epochUnit}")` : "",
    descriptor.readsExpandedYears ? " in a job's output" : "",
  ].join("");
  return internType(name, () => new Type(name, descriptor, createDateTimeCodec(descriptor) as Codec<Value>));
}

function checkOption(name: string, value: string, choices: readonly string[]): void {
  if (!choices.includes(value))
    throw createUsageError(`${name}() takes one of ${choices.map(formatValue).join(", ")}, not ${formatValue(value)}.`);
}

/** The TypeScript type of a mapshard type's values: `Infer<typeof Sale>`. */
export type Infer<Of> = Of extends { readonly codec: Codec<infer Value> } ? Value : never;

/** Distinct values must have distinct results, because `internType` identifies a type by its name. */
function formatDefaultValue(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value !== "object" || value === null || value instanceof Temporal.Instant) return formatValue(value);
  const fields = Object.entries(value).map(([name, field]) => `${JSON.stringify(name)}: ${formatDefaultValue(field)}`);
  return Array.isArray(value) ? `[${value.map(formatDefaultValue).join(", ")}]` : `{ ${fields.join(", ")} }`;
}

const MAX_INTERNED_TYPES = 2000;
const typesByName = new Map<string, Type<unknown>>();

/** Returns one instance per `name`. Each task evaluates the job again, and a new codec would start unoptimized. */
export function internType<Value>(name: string, create: () => Type<Value>): Type<Value> {
  if (!typesByName.has(name)) {
    if (typesByName.size >= MAX_INTERNED_TYPES) typesByName.clear();
    typesByName.set(name, create());
  }
  return typesByName.get(name) as Type<Value>;
}

/** Throws a usage error unless `candidate` is a `Type`. `role` names it in the message. */
export function assertType(candidate: unknown, role: string): asserts candidate is Type<unknown> {
  if (candidate instanceof Type) return;
  if (Object.values(candidate ?? {}).some((field) => field instanceof Type)) {
    const hint = `Wrap them: ${Array.isArray(candidate) ? "t.tuple(…)" : "t.record({ … })"}.`;
    throw createUsageError(`${role} must be one type, not several.`, hint);
  }
  throw createUsageError(`${role} must be a type such as t.text or t.record({ … }), not ${formatValue(candidate)}.`);
}

/** The path, such as `.address.zip`, of the first invalid field of `value`. Undefined if `value` is valid. */
function findInvalidPath(type: Type<unknown>, value: unknown): string | undefined {
  try {
    type.codec.copy(value);
    return undefined;
  } catch {
    const { descriptor } = type;
    if (typeof value !== "object" || value === null) return "";
    const isArray = descriptor.kind === "array" && Array.isArray(value);
    const items = isArray ? value.map((_, index) => ({ name: String(index), type: descriptor.itemType })) : [];
    for (const field of isComposite(descriptor) ? descriptor.fields : items) {
      const path = findInvalidPath(field.type, getField(value, field.name));
      if (path !== undefined) return (descriptor.kind === "record" ? `.${field.name}` : `[${field.name}]`) + path;
    }
    return "";
  }
}

/** A value from user code, with its name in messages and its declared type. */
export type TypedArgument = readonly [role: string, type: Type<unknown> | undefined, value: unknown];

/**
 * Finds which of `candidates`, and which field of it, caused a `TypeMismatchError`, because the codecs do not track a
 * path. Returns any other error unchanged.
 */
export function addMismatchContext(error: unknown, ...candidates: TypedArgument[]): unknown {
  if (!(error instanceof TypeMismatchError)) return error;
  for (const [role, type, value] of candidates) {
    const path = type && findInvalidPath(type, value);
    if (path !== undefined)
      return createJobError(`${role}${path} does not fit its type: ${error.message}.`, error.hint);
  }
  return createJobError(`An emitted value cannot be written: ${error.message}.`, error.hint);
}

/** The type of the field `name`, if `type` is a record or tuple that has one. */
export function getFieldType(type: Type<unknown> | undefined, name: string): Type<unknown> | undefined {
  if (type === undefined || !isComposite(type.descriptor)) return undefined;
  return type.descriptor.fields.find((field) => field.name === name)?.type;
}
