// An emitted value can differ from the one that its type stores: 0.1 + 0.2 as a decimal, undefined as an optional, a
// record with extra fields. Code that receives a value before the shuffle must get the same value as `reduce` will.
import { bind, type Code, js } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { ByteSink } from "../util/bytes.ts";
import { generateComposite, generateCompositeCheck, generateFieldAccess } from "./composite-code.ts";
import { type CompositeDescriptor, type Field, isComposite, type Type } from "./type.ts";

/** Returns the stored form of a value. Unlike `Codec.copy`, it does not copy or validate text. */
export type Normalizer = (value: unknown) => unknown;

/** Keys are normalized further than values: -0 is 0, and the fields of a JSON object are sorted. */
export type PairRole = "key" | "value";

const STORED_UNCHANGED = ["text", "file", "boolean", "row"];

/**
 * Returns undefined if every value of `type` is stored unchanged. With `fieldNames`, only those fields of a record or
 * tuple are valid in the result.
 */
export function createNormalizer(
  type: Type<unknown>,
  role: PairRole,
  fieldNames?: ReadonlySet<unknown>,
): Normalizer | undefined {
  const { descriptor, codec } = type;
  if (type.modifiers.isNullable) {
    const normalize = createNormalizer(type.baseType, role, fieldNames);
    return compileCode(type.name, js`(value) => value == null ? null : ${generateCall(normalize, js`value`)}`);
  }
  if (isComposite(descriptor)) return createCompositeNormalizer(type.name, descriptor, role, fieldNames);
  if (descriptor.kind === "array") {
    const normalize = createNormalizer(descriptor.itemType, role);
    return normalize && ((items) => (Array.isArray(items) ? Array.from(items, normalize) : codec.copy(items)));
  }
  if (STORED_UNCHANGED.includes(descriptor.kind)) return undefined;
  if (role === "key" && descriptor.kind === "json") return (key) => roundTripKey(type, key);
  if (role === "key" && (descriptor.kind === "float" || descriptor.kind === "double"))
    return compileCode(type.name, js`(key) => ${bind(codec.copy, "copy")}(key) + 0`);
  return codec.copy;
}

function generateCall(normalize: Normalizer | undefined, argument: Code): Code {
  return normalize ? js`${bind(normalize, "normalize")}(${argument})` : argument;
}

function createCompositeNormalizer(
  typeName: string,
  descriptor: CompositeDescriptor,
  role: PairRole,
  fieldNames: ReadonlySet<unknown> | undefined,
): Normalizer | undefined {
  const fields = descriptor.fields.filter(({ name }) => fieldNames?.has(name) ?? true);
  const normalizers = new Map(fields.map((field) => [field, createNormalizer(field.type, role)]));
  const readsOnlyDeclaredFields = fields.length === fieldNames?.size;
  if (readsOnlyDeclaredFields && !normalizers.values().some(Boolean)) return undefined;
  const generateField = (field: Field) =>
    normalizers.has(field)
      ? generateCall(normalizers.get(field), generateFieldAccess(js`value`, descriptor, field))
      : js`null`;
  // A tuple keeps all of its elements, so that their indexes do not change.
  const resultDescriptor = descriptor.kind === "record" ? { ...descriptor, fields } : descriptor;
  return compileCode(
    typeName,
    js`(value) => {
      ${generateCompositeCheck(js`value`, descriptor)}
      return ${generateComposite(resultDescriptor, generateField, js`value`)};
    }`,
  );
}

function roundTripKey({ codec }: Type<unknown>, key: unknown): unknown {
  const sink = new ByteSink(Buffer.allocUnsafe(256));
  codec.writeKey(sink, key);
  return codec.readKey(sink);
}

/** Returns the types at the leaves of `type`. */
export function getScalarTypes(type: Type<unknown>): Type<unknown>[] {
  const { descriptor } = type;
  if (isComposite(descriptor)) return descriptor.fields.flatMap((field) => getScalarTypes(field.type));
  return descriptor.kind === "array" ? getScalarTypes(descriptor.itemType) : [type];
}
