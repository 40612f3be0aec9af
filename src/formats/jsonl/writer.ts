import { bind, type Code, createVariable, js, literal, splitStatements } from "../../codegen/code.ts";
import { compileCode } from "../../codegen/compile.ts";
import { TypeMismatchError } from "../../types/codec.ts";
import { generateCompositeCheck, generateFieldAccess } from "../../types/composite-code.ts";
import { writeIsoTimestamp } from "../../types/datetime/iso-8601.ts";
import { stringifyExactJson } from "../../types/exact-json.ts";
import { checkText, writeUtf8 } from "../../types/strings.ts";
import { type CompositeDescriptor, isComposite, isDynamic, isNumeric, type Type } from "../../types/type.ts";
import { COMMA, LF } from "../../util/ascii.ts";
import type { ByteSink } from "../../util/bytes.ts";
import { generateByteLiteral } from "../byte-code.ts";
import type { RecordWriter, WriteRequest } from "../format.ts";
import { findSpecialByte, QUOTE } from "./tokens.ts";

/** Writes each value as one line of JSON. Keys are not written. */
export function compileJsonWriter({ sink, value }: WriteRequest): RecordWriter {
  return compileCode(
    `jsonl(${value?.name})`,
    js`((sink) => ({
      write(key, value) {
        ${value ? generateWrite(value, js`value`) : js`${bind(writeUntypedJson)}(sink, value);`}
        sink.writeByte(${generateByteLiteral(LF)});
      },
    }))(${bind(sink, "sink")})`,
  );
}

/** The statements that write `expression`, of the type `type`, to `sink`. */
function generateWrite(type: Type<unknown>, expression: Code): Code {
  const value = createVariable("value");
  if (isDynamic(type)) return js`${bind(writeUntypedJson)}(sink, ${expression} ?? null);`;
  const write = generateNonNullWrite(type.baseType, value);
  return js`{
    const ${value} = ${expression};
    ${type.modifiers.isNullable ? js`if (${value} == null) sink.writeAscii("null"); else { ${write} }` : write}
  }`;
}

function generateNonNullWrite({ descriptor, codec }: Type<unknown>, value: Code): Code {
  const { kind } = descriptor;
  if (descriptor.kind === "record" && descriptor.fields.some(({ type }) => isDynamic(type)))
    return generateDynamicRecordWrite(descriptor, value);
  if (isComposite(descriptor)) {
    const members = descriptor.fields.map((field, index) => {
      const prefix = (index > 0 ? "," : "") + (kind === "record" ? `${JSON.stringify(field.name)}:` : "");
      return js`${generateWriteText(prefix)} ${generateWrite(field.type, generateFieldAccess(value, descriptor, field))}`;
    });
    return js`${generateCompositeCheck(value, descriptor)}
      ${generateWriteText(kind === "record" ? "{" : "[")}
      ${splitStatements("writeMembers", members, js`sink, ${value}`)}
      ${generateWriteText(kind === "record" ? "}" : "]")}`;
  }
  if (descriptor.kind === "array") {
    const index = createVariable("index");
    return js`if (!Array.isArray(${value})) throw new ${bind(TypeMismatchError)}("an array", ${value});
      ${generateWriteText("[")}
      for (let ${index} = 0; ${index} < ${value}.length; ${index}++) {
        if (${index} > 0) ${generateWriteText(",")}
        ${generateWrite(descriptor.itemType, js`${value}[${index}]`)}
      }
      ${generateWriteText("]")}`;
  }
  if (kind === "text" || kind === "file") return js`${bind(writeJsonString)}(sink, ${value});`;
  const writeText = kind === "timestamp" ? writeIsoTimestamp : codec.writeText;
  const writeUnquoted = js`${bind(writeText, `write_${kind}`)}(sink, ${value});`;
  const writeQuote = js`sink.writeByte(${generateByteLiteral(QUOTE)});`;
  const writeQuoted = js`${[writeQuote, writeUnquoted, writeQuote]}`;
  if (kind === "timestamp" || kind === "date" || kind === "instant" || kind === "bytes") return writeQuoted;
  // JSON has no NaN or Infinity, so they are written as strings.
  if (kind === "float" || kind === "double")
    return js`if (Number.isFinite(${value})) ${writeUnquoted} else { ${writeQuoted} }`;
  if (isNumeric(descriptor) || kind === "boolean") return writeUnquoted;
  return js`${bind(writeUntypedJson)}(sink, ${bind(codec.copy, `copy_${kind}`)}(${value}));`;
}

/** As `JSON.stringify` does, it omits a dynamic field that is undefined. So each member is written with a trailing comma. */
function generateDynamicRecordWrite(descriptor: CompositeDescriptor, value: Code): Code {
  const members = descriptor.fields.map((field) => {
    const member = generateFieldAccess(value, descriptor, field);
    const write = js`${generateWriteText(`${JSON.stringify(field.name)}:`)} ${generateWrite(field.type, member)}
      sink.writeByte(${generateByteLiteral(COMMA)});`;
    return isDynamic(field.type) ? js`if (${member} !== undefined) { ${write} }` : write;
  });
  return js`${generateCompositeCheck(value, descriptor)}
    ${generateWriteText("{")}
    ${splitStatements("writeMembers", members, js`sink, ${value}`)}
    if (sink.view.getUint8(sink.length - 1) === ${generateByteLiteral(COMMA)}) sink.length--;
    ${generateWriteText("}")}`;
}

function generateWriteText(text: string): Code {
  return js`${bind(writeUtf8)}(sink, ${literal(text)});`;
}

function writeUntypedJson(sink: ByteSink, value: unknown): void {
  writeUtf8(sink, stringifyExactJson(value));
}

/** Writes `value` unescaped, and rewrites it with `JSON.stringify` only if it contains a byte that needs an escape. */
function writeJsonString(sink: ByteSink, value: unknown): void {
  const start = sink.length;
  sink.writeByte(QUOTE);
  writeUtf8(sink, value);
  sink.writeByte(QUOTE);
  if (findSpecialByte(sink.view, start + 1) === sink.length - 1) return;
  sink.length = start;
  writeUtf8(sink, JSON.stringify(checkText(value)));
}
