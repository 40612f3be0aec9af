// Generated code that reads, builds and checks records and tuples.
import { bind, type Code, defineConstant, joinCode, js, literal, splitStatements } from "../codegen/code.ts";
import { TypeMismatchError } from "./codec.ts";
import type { CompositeDescriptor, Field } from "./type.ts";

/** A longer literal is expensive to compile. V8's escape analysis can often remove the allocation of a shorter one. */
const MAX_LITERAL_FIELDS = 32;

type FieldName = Pick<Field, "name">;

/** The part of a `CompositeDescriptor` that is needed to build its values. */
interface FieldList<Member extends FieldName> {
  readonly kind: CompositeDescriptor["kind"];
  readonly fields: readonly Member[];
}

function generateMemberAccess(object: Code, { kind }: FieldList<FieldName>, { name }: FieldName): Code {
  return js`${object}[${kind === "record" ? literal(name) : Number(name)}]`;
}

/** An expression that reads `field` of the variable `object`. As in `getField`, an inherited method is `undefined`. */
export function generateFieldAccess(object: Code, descriptor: FieldList<FieldName>, field: FieldName): Code {
  const member = generateMemberAccess(object, descriptor, field);
  if (!(field.name in Object.prototype)) return member;
  if (field.name === "__proto__") return js`(Object.hasOwn(${object}, "__proto__") ? ${member} : undefined)`;
  return js`(typeof ${member} === "function" && !Object.hasOwn(${object}, ${literal(field.name)}) ? undefined : ${member})`;
}

/** An object or array literal, which evaluates its fields in order. */
export function generateCompositeLiteral<Member extends FieldName>(
  { kind, fields }: FieldList<Member>,
  generateField: (field: Member, index: number) => Code,
): Code {
  if (kind === "tuple") return js`[${joinCode(fields.map(generateField))}]`;
  // A column can be called __proto__, which would set the prototype unless the key is computed.
  const generateKey = (name: string) => (name === "__proto__" ? js`[${literal(name)}]` : literal(name));
  return js`({ ${joinCode(fields.map((field, index) => js`${generateKey(field.name)}: ${generateField(field, index)}`))} })`;
}

/** Like `generateCompositeLiteral`, for any number of fields. Their code may read only the variables in `parameters`. */
export function generateComposite<Member extends FieldName>(
  descriptor: FieldList<Member>,
  generateField: (field: Member, index: number) => Code,
  parameters: Code = js``,
): Code {
  if (descriptor.fields.length <= MAX_LITERAL_FIELDS) return generateCompositeLiteral(descriptor, generateField);
  const assignments = descriptor.fields.map(
    (field, index) => js`${generateMemberAccess(js`built`, descriptor, field)} = ${generateField(field, index)};`,
  );
  const build = js`(${parameters}) => {
    const built = ${generateCompositeLiteral(descriptor, () => js`null`)};
    ${splitStatements("assignFields", assignments, js`built, ${parameters}`)}
    return built;
  }`;
  return js`${defineConstant("buildComposite", build)}(${parameters})`;
}

/** A statement that throws unless the variable `value` is an object, or an array of the tuple's length. */
export function generateCompositeCheck(value: Code, descriptor: CompositeDescriptor): Code {
  const check = js`${bind(checkComposite)}(${value}, ${bind(descriptor, "descriptor")});`;
  return descriptor.kind === "record" ? js`if (typeof ${value} !== "object" || ${value} === null) ${check}` : check;
}

function checkComposite(value: unknown, { kind, fields }: CompositeDescriptor): void {
  const isValid =
    kind === "record"
      ? typeof value === "object" && value !== null
      : Array.isArray(value) && value.length === fields.length;
  if (!isValid) throw new TypeMismatchError(kind === "record" ? "an object" : `an array of ${fields.length}`, value);
}
