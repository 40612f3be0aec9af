import { DATE_ORDERS, type DateOrder } from "../../types/datetime/parser.ts";
import { CR, LF, SPACE, TAB } from "../../util/ascii.ts";
import { checkFields, createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";

export interface CsvOptions {
  /** Whether a row names the columns. Without one, columns bind in field order. Default: true; false for a `t.tuple`. */
  readonly header?: boolean;
  /**
   * One ASCII character, or `"whitespace"` for runs of spaces and tabs.
   * Default: detected among `,` `;` tab and `|` when reading, and `,` when writing.
   */
  readonly delimiter?: string;
  /** The character around a field that contains a delimiter or a line end, or false for none. Default: `"`. */
  readonly quote?: string | false;
  /** A character, usually `"\\"`, that makes the following quote, delimiter or line end literal. Default: none. */
  readonly escape?: string;
  /** The number of lines to skip at the start of each file. Default: 0. */
  readonly skip?: number;
  /** Values that are read as an empty field, such as `["NA"]`. Null is written as the first. Default: none. */
  readonly nulls?: readonly string[];
  /** The decimal separator. Default: `"."`. */
  readonly decimal?: "." | ",";
  /** The thousands separator. Default: none. */
  readonly thousands?: "," | "." | " " | "'";
  /** The field order of a date such as 01/02/2024. Default: such dates are rejected. */
  readonly dateOrder?: DateOrder;
  /** Whether to prefix text that a spreadsheet would evaluate with `'`, and remove that when reading. Default: true. */
  readonly guardFormulas?: boolean;
  /** Reads total and subtotal rows as records. Default: they are skipped, or are bad records if ambiguous. */
  readonly keepTotal?: boolean;
  /** For `t.row`: required columns, which locate the header below a title. With `header: false`, all column names. */
  readonly columns?: readonly string[];
}

/** The syntax of a file's fields. Characters are byte values. */
export interface Dialect {
  readonly delimiter: number;
  /** -1 if fields are never quoted. */
  readonly quote: number;
  /** -1 if there is no escape character. */
  readonly escape: number;
  /** Whether any run of spaces and tabs is one delimiter. */
  readonly isWhitespaceDelimited: boolean;
  /** Whether spaces after a delimiter are ignored. */
  readonly skipsInitialSpace: boolean;
  /** The first byte of a comment line, or -1. */
  readonly comment: number;
  /** Whether a field that spans lines is checked for a stray opening quote. False if the `quote` option is set. */
  readonly detectsStrayQuotes: boolean;
  readonly guardFormulas: boolean;
}

type OptionRule = readonly [expected: string, isValid: (value: unknown) => boolean];

const CHARACTER = "one ASCII character other than a letter, a digit or a line end";
const isCharacter = (value: unknown) => typeof value === "string" && /^[^\r\n\da-z\x80-\uffff]$/i.test(value);
const createEnumRule = (...choices: unknown[]): OptionRule => [
  choices.map(formatValue).join(" or "),
  (value) => choices.includes(value),
];
const STRING_ARRAY_RULE: OptionRule = [
  "an array of strings",
  (value) => Array.isArray(value) && value.every((item) => typeof item === "string"),
];

const OPTION_RULES: Record<keyof CsvOptions, OptionRule> = {
  header: createEnumRule(true, false),
  delimiter: [`"whitespace" or ${CHARACTER}`, (value) => value === "whitespace" || isCharacter(value)],
  quote: [`false or ${CHARACTER}`, (value) => value === false || isCharacter(value)],
  escape: [CHARACTER, isCharacter],
  skip: ["a non-negative integer", (value) => Number.isInteger(value) && (value as number) >= 0],
  nulls: STRING_ARRAY_RULE,
  decimal: createEnumRule(".", ","),
  thousands: createEnumRule(",", ".", " ", "'"),
  dateOrder: createEnumRule(...DATE_ORDERS),
  guardFormulas: createEnumRule(true, false),
  keepTotal: createEnumRule(true, false),
  columns: STRING_ARRAY_RULE,
};

/** Messages refer to an option as "csv's NAME option" or "its NAME option", which the CLI rewrites to the flag. */
export function validateCsvOptions(options: CsvOptions): void {
  checkFields(options, Object.keys(OPTION_RULES), "csv()'s second argument");
  for (const [name, value] of Object.entries(options)) {
    const [expected, isValid] = OPTION_RULES[name as keyof CsvOptions];
    if (value !== undefined && !isValid(value))
      throw createUsageError(`The value of csv's ${name} option must be ${expected}, not ${formatValue(value)}.`);
  }
  const { delimiter, quote, escape: escapeByte } = createDialect(options);
  if (delimiter === quote || delimiter === escapeByte) {
    const [character, role] = [formatValue(String.fromCharCode(delimiter)), delimiter === quote ? "quote" : "escape"];
    throw createUsageError(`The value of csv's delimiter option, ${character}, is also the ${role} character.`);
  }
  if (options.thousands === (options.decimal ?? "."))
    throw createUsageError(
      `The values of csv's thousands option and its decimal option must differ, but both are ${formatValue(options.thousands)}.`,
      'For 1.234,5 set them to "." and ",".',
    );
}

export function createDialect(options: CsvOptions, delimiter = options.delimiter ?? ","): Dialect {
  const { quote = '"' } = options;
  const isWhitespaceDelimited = delimiter === "whitespace";
  return {
    delimiter: isWhitespaceDelimited ? SPACE : delimiter.charCodeAt(0),
    quote: quote === false ? -1 : quote.charCodeAt(0),
    // An escape that equals the quote is RFC 4180's doubled quote.
    escape: options.escape === undefined || options.escape === quote ? -1 : options.escape.charCodeAt(0),
    isWhitespaceDelimited,
    skipsInitialSpace: false,
    comment: -1,
    detectsStrayQuotes: options.quote === undefined && !isWhitespaceDelimited,
    guardFormulas: options.guardFormulas !== false && quote !== false && quote !== "'",
  };
}

/** Whether `dialect` has the syntax of RFC 4180, with any delimiter and quote character. */
export function isRfc4180(dialect: Dialect): boolean {
  return dialect.escape < 0 && !dialect.isWhitespaceDelimited && !dialect.skipsInitialSpace;
}

/** Whether `byte`, outside quotes, terminates a field. */
export function isFieldEnd(byte: number, { delimiter, isWhitespaceDelimited }: Dialect): boolean {
  return byte === delimiter || byte === LF || byte === CR || (isWhitespaceDelimited && byte === TAB);
}
