// The codecs of t.record, t.tuple and t.array, generated so that V8 can inline the codec of each field.
import { bind, type Code, js, splitStatements } from "../codegen/code.ts";
import { compileCode } from "../codegen/compile.ts";
import { type Codec, TypeMismatchError } from "./codec.ts";
import { generateComposite, generateCompositeCheck, generateFieldAccess } from "./composite-code.ts";
import { createJsonTextCodec } from "./json.ts";
import type { CompositeDescriptor, Field, Type } from "./type.ts";

type CodecMethod = keyof Codec<unknown>;

function bindCodecMethod({ codec, descriptor }: Type<unknown>, method: CodecMethod): Code {
  return bind(codec[method], `${method}_${descriptor.kind}`);
}

/** A record or tuple is encoded as the concatenation of its fields, and hashes as a Java `List` of them. */
export function createCompositeCodec<Value>(typeName: string, descriptor: CompositeDescriptor): Codec<Value> {
  const { fields } = descriptor;
  const check = generateCompositeCheck(js`value`, descriptor);
  const generateAccess = (field: Field) => generateFieldAccess(js`value`, descriptor, field);
  const generateCopy = (field: Field) => js`${bindCodecMethod(field.type, "copy")}(${generateAccess(field)})`;
  const generateWriter = (method: CodecMethod) => {
    const writes = fields.map((field) => js`${bindCodecMethod(field.type, method)}(sink, ${generateAccess(field)});`);
    return js`(sink, value) => {
      ${check}
      ${splitStatements("writeFields", writes, js`sink, value`)}
    }`;
  };
  const generateReader = (method: CodecMethod) =>
    js`(source) => ${generateComposite(descriptor, ({ type }) => js`${bindCodecMethod(type, method)}(source)`, js`source`)}`;
  const binaryCodec = compileCode<Codec<Value>>(
    typeName,
    js`{
      copy(value) {
        ${check}
        return ${generateComposite(descriptor, generateCopy, js`value`)};
      },
      writeKey: ${generateWriter("writeKey")},
      readKey: ${generateReader("readKey")},
      hashKey(source) {
        let hash = 1;
        ${fields.map(({ type }) => generateHashStep(type))}
        return hash;
      },
      writeValue: ${generateWriter("writeValue")},
      readValue: ${generateReader("readValue")},
    }`,
  );
  return { ...binaryCodec, ...createJsonTextCodec(descriptor, binaryCodec.copy) };
}

/** Each item is preceded by the byte 1, and the last is followed by 0, so that a prefix of an array sorts before it. */
export function createArrayCodec<Item>(typeName: string, itemType: Type<Item>): Codec<Item[]> {
  const generateWriter = (method: CodecMethod) => js`(sink, value) => {
    for (const item of ${bind(checkArray)}(value)) {
      sink.writeByte(1);
      ${bindCodecMethod(itemType, method)}(sink, item);
    }
    sink.writeByte(0);
  }`;
  const generateReader = (method: CodecMethod) => js`(source) => {
    const items = [];
    while (source.readByte() === 1) items.push(${bindCodecMethod(itemType, method)}(source));
    return items;
  }`;
  const binaryCodec = compileCode<Codec<Item[]>>(
    typeName,
    js`{
      copy(value) {
        const items = [];
        for (const item of ${bind(checkArray)}(value)) items.push(${bindCodecMethod(itemType, "copy")}(item));
        return items;
      },
      writeKey: ${generateWriter("writeKey")},
      readKey: ${generateReader("readKey")},
      hashKey(source) {
        let hash = 1;
        while (source.readByte() === 1) ${generateHashStep(itemType)}
        return hash;
      },
      writeValue: ${generateWriter("writeValue")},
      readValue: ${generateReader("readValue")},
    }`,
  );
  return { ...binaryCodec, ...createJsonTextCodec({ kind: "array", itemType }, binaryCodec.copy) };
}

/** A statement that adds the next key in `source` to the variable `hash`. */
function generateHashStep(type: Type<unknown>): Code {
  return js`hash = (Math.imul(hash, 31) + ${bindCodecMethod(type, "hashKey")}(source)) | 0;`;
}

function checkArray(value: unknown): unknown[] {
  if (Array.isArray(value)) return value;
  throw new TypeMismatchError("an array", value);
}
