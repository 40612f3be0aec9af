// Generates the fast path for JSON Lines: a scanner that reads selected members of an object directly from its bytes.
// The code uses the variables `chunk`, `view` and `offset`.
import {
  bind,
  type Code,
  createVariable,
  defineConstant,
  joinCode,
  js,
  literal,
  needsSplitting,
  splitStatementsWith,
} from "../../codegen/code.ts";
import type { TypeDescriptor } from "../../types/type.ts";
import { COMMA, CR, DOT, LF, SPACE, ZERO } from "../../util/ascii.ts";
import {
  generateBroadcastByte,
  generateByteLiteral,
  generateBytesMatch,
  generateDigitValue,
  generateFirstMatch,
  generateHighBits,
} from "../byte-code.ts";
import { generateNumberScan } from "../number-scanner.ts";
import type { ScanCode } from "../record-source.ts";
import {
  BACKSLASH,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
  QUOTE_SWAP,
  ReservedNames,
  skipSpace,
  skipUnusedMember,
  skipValue,
} from "./tokens.ts";

/** The member names of a typical line, in order, each mapped to whether its value is a number. It affects only speed. */
export type ObjectTemplate = ReadonlyMap<string, boolean>;

/** The statements that consume one value, which is in `chunk` from `start` to `offset`. */
export interface MemberCode {
  /** For a string without escapes. The range includes its quotes. */
  readonly ifString?: Code;
  /** For a short number without an exponent that fits `descriptor`. `generateCode` gets the expression for its value. */
  readonly ifNumber?: { readonly descriptor: TypeDescriptor; generateCode(value: Code): Code };
  /** For an object or an array that has a scanner of its own, whose result is assigned to `variable`. */
  readonly ifContainer?: ContainerScanner & { readonly variable: Code };
  /** For any other value. Its syntax has been validated. */
  readonly otherwise: Code;
}

export interface ContainerScanner {
  readonly openingBracket: number;
  /** A function `(chunk, view, offset)` that returns the value and sets `chunk.readOffset` to its end, or returns undefined. */
  readonly scan: Code;
}

/** How to read one kind of object. */
export interface ObjectCode {
  readonly members: ReadonlyMap<string, MemberCode>;
  /** The scanner tests for names in this order, so a line in it takes one pass through straight-line code. */
  readonly template: ObjectTemplate;
  /** Statements that declare or reset what the members assign to. */
  readonly prologue: Code;
  /** An expression for the record, evaluated after the closing brace. That of a line can also use `lineStart`. */
  readonly result: Code;
  /** A line with a member name that is similar to one of these is left to the fallback parser, which reports it. */
  readonly optionalNames?: readonly string[];
}

const UNUSED_STRING: MemberCode = { ifString: js``, otherwise: js`` };
const UNUSED_NUMBER: MemberCode = {
  ifNumber: { descriptor: { kind: "double" }, generateCode: () => js`` },
  otherwise: js``,
};
const VARIABLES = js`let start = 0, word = 0, flags = 0;`;
const RETURN_UNDEFINED = js`return undefined;`;
const AFTER_SPACE = js`${bind(skipSpace)}(view, offset)`;
const CONSUME_SPACE = js`if (view.getUint8(offset) <= ${generateByteLiteral(SPACE)}) offset = ${AFTER_SPACE};`;
/** Breaks out of the loop over members or items if there is no comma. */
const CONSUME_COMMA = js`if (view.getUint8(offset) !== ${generateByteLiteral(COMMA)}) {
    ${CONSUME_SPACE}
    if (view.getUint8(offset) !== ${generateByteLiteral(COMMA)}) break;
  }
  offset++;
  ${CONSUME_SPACE}`;

/** Whether the scanner for `names` is split into several functions, so that members cannot be stored in local variables. */
export function isScannerSplit(names: readonly string[], template: ObjectTemplate): boolean {
  return needsSplitting(new Set([...template.keys(), ...names]).size);
}

/** Scans the object on the line at `offset`, up to the line end. For an invalid or unusual line it runs `fallBack`. */
export function generateLineScan(object: ObjectCode, fallBack: Code): ScanCode {
  const [lineFeed, carriageReturn] = [LF, CR].map(generateByteLiteral);
  const statements = js`${VARIABLES}
    ${object.prologue}
    ${CONSUME_SPACE}
    if (view.getUint8(offset) !== ${generateByteLiteral(OPEN_OBJECT)}) ${fallBack}
    ${generateObjectScan(object, fallBack)}
    if (view.getUint8(offset) !== ${lineFeed}) {
      offset = ${AFTER_SPACE};
      if (view.getUint8(offset) !== ${lineFeed} && view.getUint8(offset) !== ${carriageReturn}) ${fallBack}
    }`;
  return { statements, record: object.result };
}

export function defineObjectScanner(object: ObjectCode): ContainerScanner {
  const statements = js`${object.prologue} ${generateObjectScan(object, RETURN_UNDEFINED)}`;
  return { openingBracket: OPEN_OBJECT, scan: defineScanner("scanObject", statements, object.result) };
}

/** `generateItem` returns the code that assigns an item to `variable`. */
export function defineArrayScanner(generateItem: (variable: Code) => MemberCode): ContainerScanner {
  const item = createVariable("item");
  const scanItem = js`let ${item};
    ${generateValueScan(generateItem(item), RETURN_UNDEFINED)}
    items.push(${item});
    ${CONSUME_COMMA}`;
  const statements = js`const items = []; ${generateContainerScan(CLOSE_ARRAY, scanItem, RETURN_UNDEFINED)}`;
  return { openingBracket: OPEN_ARRAY, scan: defineScanner("scanArray", statements, js`items`) };
}

function defineScanner(name: string, statements: Code, result: Code): Code {
  return defineConstant(
    name,
    js`(chunk, view, offset) => {
      ${VARIABLES}
      ${statements}
      chunk.readOffset = offset;
      return ${result};
    }`,
  );
}

/** Repeats `body` from the opening bracket at `offset` until it breaks, and advances past the closing one. */
function generateContainerScan(closingBracket: number, body: Code, fallBack: Code): Code {
  const close = generateByteLiteral(closingBracket);
  return js`offset++;
    ${CONSUME_SPACE}
    if (view.getUint8(offset) !== ${close}) for (;;) { ${body} }
    if (view.getUint8(offset++) !== ${close}) ${fallBack}`;
}

function generateObjectScan({ members, template, optionalNames = [] }: ObjectCode, fallBack: Code): Code {
  const colon = generateByteLiteral(COLON);
  const reservedNames = new ReservedNames(optionalNames);
  const templateNames = template.keys().filter((name) => members.has(name) || !reservedNames.has(name));
  const names = [...new Set([...templateNames, ...members.keys()])];
  const memberFallBack = needsSplitting(names.length) ? RETURN_UNDEFINED : fallBack;
  const statements = names.map((name) => {
    const quotedName = Buffer.from(JSON.stringify(name));
    const unusedMember = template.get(name) ? UNUSED_NUMBER : UNUSED_STRING;
    return js`if (${generateBytesMatch(quotedName)}) {
      offset += ${quotedName.length};
      if (view.getUint8(offset) !== ${colon} && view.getUint8((offset = ${AFTER_SPACE})) !== ${colon}) ${memberFallBack}
      offset++;
      ${CONSUME_SPACE}
      ${generateValueScan(members.get(name) ?? unusedMember, memberFallBack)}
      ${CONSUME_COMMA}
    }`;
  });
  // A split function returns the next offset, its complement for `break`, or undefined to fall back.
  const generateCall = (body: Code) => {
    const scanMembers = js`(chunk, view, offset) => { ${VARIABLES} for (;;) { ${body} return offset; } return ~offset; }`;
    return js`{
      const nextOffset = ${defineConstant("scanMembers", scanMembers)}(chunk, view, offset);
      if (nextOffset === undefined) ${fallBack}
      if ((offset = nextOffset) < 0) { offset = ~offset; break; }
    }`;
  };
  const createReservedNames = js`new ${bind(ReservedNames)}([${joinCode(optionalNames.map(literal))}])`;
  const pass = js`const passStart = offset;
    ${splitStatementsWith(statements, generateCall)}
    if (offset !== passStart) continue;
    if ((offset = ${bind(skipUnusedMember)}(view, offset, ${defineConstant("reservedNames", createReservedNames)})) < 0) ${fallBack}
    ${CONSUME_COMMA}`;
  return generateContainerScan(CLOSE_OBJECT, pass, fallBack);
}

/** The loops for strings and numbers are generated inline, because calls would exhaust V8's inlining budget. */
function generateValueScan({ ifString, ifNumber, ifContainer, otherwise }: MemberCode, fallBack: Code): Code {
  const quote = generateByteLiteral(QUOTE);
  // The inline form of `findSpecialByte`.
  const specialMatches = js`((word ^ ${generateBroadcastByte(QUOTE_SWAP)}) - ${generateBroadcastByte((QUOTE ^ QUOTE_SWAP) + 1)}
    | (word ^ ${generateBroadcastByte(BACKSLASH)}) - ${generateBroadcastByte(1)}) & ~word`;
  const scanString = js`if (view.getUint8(start) === ${quote}) {
    for (offset = start + 1; ; offset += 4) {
      word = view.getInt32(offset, true);
      if ((flags = ${specialMatches} & ${generateHighBits()}) !== 0) break;
    }
    offset += ${generateFirstMatch(js`flags`)};
    if (view.getUint8(offset++) === ${quote}) { ${ifString} break value; }
  }`;
  const scanContainer =
    ifContainer &&
    js`if (view.getUint8(start) === ${generateByteLiteral(ifContainer.openingBracket)}) {
      if ((${ifContainer.variable} = ${ifContainer.scan}(chunk, view, start)) === undefined) ${fallBack}
      offset = chunk.readOffset;
      break value;
    }`;
  return js`value: {
    start = offset;
    ${ifString && scanString}
    ${ifNumber && generateNumberBranch(ifNumber)}
    ${scanContainer}
    if ((offset = ${bind(skipValue)}(view, start)) < 0) ${fallBack}
    ${otherwise}
  }`;
}

function generateNumberBranch({ descriptor, generateCode }: NonNullable<MemberCode["ifNumber"]>): Code | undefined {
  const scan = generateNumberScan(descriptor, DOT);
  const endsValue = [COMMA, CLOSE_OBJECT, CLOSE_ARRAY].map((byte) => js`word === ${generateDigitValue(byte)}`);
  const hasNoLeadingZero = js`(integerDigits === 1 || view.getUint8(integerStart) !== ${generateByteLiteral(ZERO)})`;
  return (
    scan &&
    js`offset = start;
      ${scan.statements}
      if ((${joinCode(endsValue, " || ")}) && ${scan.isValid} && ${hasNoLeadingZero}) { ${generateCode(scan.value)} break value; }`
  );
}
