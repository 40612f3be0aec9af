// Chooses the type of each column, and the options of `csv()`, from the statistics of the entire input. A value that a
// type would change, such as `007`, rules that type out. What the data leaves open stays text, with a note.
import type { CsvOptions } from "../../formats/csv/options.ts";
import { VERSION_COLUMN } from "../../frontends/builtin/column-type.ts";
import type { DateOrder } from "../../types/datetime/parser.ts";
import { EXACT_DIGITS, POWERS_OF_TEN } from "../../types/digits.ts";
import { createRecordType, t } from "../../types/t.ts";
import type { Field, Type } from "../../types/type.ts";
import { formatValue } from "../../util/formatting.ts";
import { sumBy } from "../../util/numbers.ts";
import {
  ARRAY,
  BOOLEAN,
  CELL,
  type ColumnStatistics,
  hasLargeInteger,
  NUMBER,
  OBJECT,
  STRING,
} from "./column-statistics.ts";
import type { DecimalMark, NumberRange } from "./number-statistics.ts";

type AnyType = Type<unknown>;

export interface InferenceOptions {
  readonly isCsv: boolean;
  /** The user's options, which take precedence. */
  readonly csv: CsvOptions;
  /** The columns in which the CSV reader rejects `1.200` as ambiguous. */
  readonly ambiguousPointColumns: ReadonlySet<string>;
  /** The columns that some file lacks. */
  readonly absentColumns: ReadonlySet<string>;
  /** The columns of directory names, to which no option of `csv()` applies. */
  readonly partitionColumns: ReadonlySet<string>;
  /**
   * What the types are for. A declaration must read the files by itself. For `convert`, a time with a UTC offset and a
   * JSON number beyond every numeric type are text, and JSON strings stay strings if the output is text.
   */
  readonly target: "declaration" | "parquet" | "text";
}

export interface ColumnNote {
  /** The top-level column. */
  readonly column: string;
  readonly text: string;
}

export interface InferredSchema {
  readonly fields: readonly Field[];
  readonly csv: CsvOptions;
  readonly notes: readonly ColumnNote[];
  /** The text columns that have empty cells, but cannot be optional because the `nulls` option would then apply. */
  readonly emptyTextColumns: ReadonlySet<string>;
  /** True if a `t.text` field has JSON values other than strings, which `jsonl()` would reject. */
  readonly readsJsonAsText: boolean;
}

/** A column or a nested field. */
interface Column {
  /** Such as `repo.name` or `tags[]`. */
  readonly name: string;
  readonly topName: string;
  readonly statistics: ColumnStatistics;
}

export function inferSchema(root: ColumnStatistics, options: InferenceOptions): InferredSchema {
  return new SchemaChooser(root, options).inferSchema();
}

class SchemaChooser {
  private readonly root: ColumnStatistics;
  private readonly options: InferenceOptions;
  private readonly columns: readonly Column[];
  private readonly notes: ColumnNote[] = [];
  /** The decimal marks that some column needs, the most frequent first. */
  private readonly provenMarks: readonly DecimalMark[];
  private readonly decimal: DecimalMark;
  private readonly thousands: CsvOptions["thousands"];
  private readonly emptyTextColumns = new Set<string>();
  private readsJsonAsText = false;

  constructor(root: ColumnStatistics, options: InferenceOptions) {
    const { decimal, thousands } = options.csv;
    this.root = root;
    this.options = options;
    this.columns = Array.from(root.fields ?? [], ([name, statistics]) => ({ name, topName: name, statistics }));
    this.provenMarks = decimal || thousands === "," ? [decimal ?? "."] : this.findProvenMarks();
    this.decimal = this.provenMarks[0] ?? ".";
    this.thousands = thousands ?? this.findProvenThousands();
  }

  inferSchema(): InferredSchema {
    const types = new Map<Column, AnyType>();
    for (const column of this.columns) {
      const type = this.inferBaseType(column);
      if (type) types.set(column, type);
    }
    const nulls = this.chooseNullWords(types);
    const fields = Array.from(types, ([column, type]) => ({
      name: column.name,
      type: this.isNullable(column, type, nulls) ? type.optional() : type,
    }));
    const { csv, ambiguousPointColumns } = this.options;
    const hasAmbiguousPoint = types
      .entries()
      .some(([{ name }, type]) => ambiguousPointColumns.has(name) && /decimal\(3|double/.test(type.name));
    return {
      fields,
      csv: {
        ...csv,
        nulls: nulls.length > 0 ? nulls : undefined,
        decimal: this.decimal === "," || hasAmbiguousPoint ? this.decimal : undefined,
        thousands: this.thousands,
        // Each type has its own.
        dateOrder: undefined,
      },
      notes: this.notes,
      emptyTextColumns: this.emptyTextColumns,
      readsJsonAsText: this.readsJsonAsText,
    };
  }

  /** Returns undefined if no type reads the values. */
  private inferBaseType(column: Column): AnyType | undefined {
    const { kinds, valueCount, nullWordCounts } = column.statistics;
    if (/(?:^|\.)__proto__$/.test(column.name) && this.options.target === "declaration")
      return this.addNote(column, "is omitted, because t.record cannot have that name.");
    // A delimiter at the end of every line, the header too, adds no column.
    if (column.name === "" && kinds === 0 && this.options.isCsv && this.columns.length > 1)
      return this.options.csv.header === false ? t.text : undefined;
    if (valueCount === sumBy(nullWordCounts.values(), Number)) return t.text;
    if (kinds === CELL) return this.inferCellType(column) ?? t.text;
    if (kinds === STRING) return (this.options.target !== "text" && this.inferTimeType(column)) || t.text;
    if (kinds === BOOLEAN) return t.boolean;
    if (kinds === NUMBER) return this.inferJsonNumberType(column);
    if (kinds === ARRAY) return this.inferArrayType(column);
    if (kinds === OBJECT && column.statistics.fields) return this.inferRecordType(column);
    return hasLargeInteger(column.statistics) ? this.readJsonAsText(column) : t.json();
  }

  private inferNestedType(column: Column, parentCount: number): AnyType | undefined {
    const type = this.inferBaseType(column);
    return mayBeAbsent(column.statistics, parentCount) ? type?.optional() : type;
  }

  private inferArrayType({ name, topName, statistics: { item, itemCount } }: Column): AnyType | undefined {
    const itemType = this.inferNestedType({ name: `${name}[]`, topName, statistics: item! }, itemCount);
    return itemType && t.array(itemType);
  }

  private inferRecordType({ name: prefix, topName, statistics: { fields, valueCount } }: Column): AnyType {
    const toField = ([name, statistics]: [string, ColumnStatistics]) => {
      const type = this.inferNestedType({ name: `${prefix}.${name}`, topName, statistics }, valueCount);
      return type ? [{ name, type }] : [];
    };
    return createRecordType([...fields!].flatMap(toField));
  }

  private inferJsonNumberType(column: Column): AnyType | undefined {
    const { point } = column.statistics.numbers;
    const type = point.isValid ? chooseNumberType(point) : undefined;
    if (type || !point.isValid || this.options.target !== "declaration") return type ?? this.readJsonAsText(column);
    this.addNote(column, "has numbers that t.double rounds. jsonl() without a type reads integers exactly.");
    return t.double;
  }

  private readJsonAsText(column: Column): AnyType | undefined {
    if (this.options.target === "declaration")
      return this.addNote(column, "is omitted, because it has numbers that no type reads. Use jsonl() without a type.");
    this.readsJsonAsText = true;
    this.addNote(column, "is text, because it has numbers that no other type holds exactly.");
    return t.text;
  }

  /** Returns undefined for text. */
  private inferCellType(column: Column): AnyType | undefined {
    const { isBoolean, numbers, times, counterexample, examples, nullWordCounts } = column.statistics;
    const isPartition = this.options.partitionColumns.has(column.name);
    if ((isPartition || this.options.csv.nulls) && nullWordCounts.keys().some((word) => word.trim() !== ""))
      return undefined;
    if (counterexample !== undefined)
      return counterexample === examples[0]
        ? undefined
        : this.addNote(column, `is text, because of ${formatValue(counterexample)}.`);
    if (isBoolean) return t.boolean;
    if (numbers.isValid && isPartition)
      return numbers.point.isValid && this.isPlainNumber(numbers.point) ? chooseNumberType(numbers.point) : undefined;
    return numbers.isValid ? this.inferCellNumberType(column) : times.isValid ? this.inferTimeType(column) : undefined;
  }

  private isPlainNumber({ thousands, hasCodeSyntax, maxScale }: NumberRange): boolean {
    return thousands === undefined && !hasCodeSyntax && (maxScale === 0 || this.decimal === ".");
  }

  private findProvenMarks(): DecimalMark[] {
    const proofs = this.columns.flatMap(({ name, statistics: { kinds, numbers } }): DecimalMark[] => {
      const { point, comma } = numbers;
      const isProof = kinds === CELL && point.isValid !== comma.isValid && !VERSION_COLUMN.test(name);
      return isProof && !this.options.partitionColumns.has(name) ? [point.isValid ? "." : ","] : [];
    });
    const countProofs = (mark: DecimalMark) => proofs.filter((proof) => proof === mark).length;
    return ([".", ","] as const).filter(countProofs).sort((a, b) => countProofs(b) - countProofs(a));
  }

  /** The separator of the first column that is certainly numbers. */
  private findProvenThousands(): CsvOptions["thousands"] {
    const isProof = (column: Column) => {
      const range = this.getRange(column);
      const isStored = column.statistics.kinds === CELL && !this.options.partitionColumns.has(column.name);
      return isStored && range.isValid && range.thousands && !mayBeCodes(range) && !this.isMarkAmbiguous(column);
    };
    const column = this.columns.find(isProof);
    return column && this.getRange(column).thousands;
  }

  private getRange({ statistics: { numbers } }: Column): NumberRange {
    return this.decimal === "." ? numbers.point : numbers.comma;
  }

  private inferCellNumberType(column: Column): AnyType | undefined {
    const { numbers, nullWordCounts } = column.statistics;
    const range = this.getRange(column);
    const otherMark = formatValue(this.decimal === "." ? "," : ".");
    if (VERSION_COLUMN.test(column.name) && numbers.point.maxScale > 0) return undefined;
    if (!range.isValid)
      return this.addNote(column, `is text, because only the decimal mark ${otherMark} would make it numbers.`);
    if (this.isMarkAmbiguous(column))
      return this.addNote(column, "is text, because the data does not settle its decimal mark. Set --decimal.");
    if (mayBeCodes(range) && !(range.thousands && range.thousands === this.thousands)) {
      const hint = range.thousands ? ` If it is numbers, set --thousands ${formatValue(range.thousands)}.` : "";
      return this.addNote(column, `is text, because it may be codes or phone numbers.${hint}`);
    }
    const type = chooseNumberType(range);
    if (type === undefined) return this.addNote(column, "is text, because no numeric type holds all of its digits.");
    if (range.thousands !== undefined && range.thousands !== this.thousands)
      return this.addNote(column, `is text, because its thousands separator is not ${formatValue(this.thousands)}.`);
    return range.maxScale > 0 && !range.exceedsDouble && nullWordCounts.keys().some(isNanWord) ? t.double : type;
  }

  /** True if the column is numbers with either mark, but different ones, and the other columns do not decide. */
  private isMarkAmbiguous({ name, statistics }: Column): boolean {
    const { point, comma } = statistics.numbers;
    const { csv, ambiguousPointColumns } = this.options;
    const hasSeparator = point.thousands === "," || comma.thousands === ".";
    if (!point.isValid || !comma.isValid || !hasSeparator || csv.decimal || csv.thousands === ",") return false;
    if (this.provenMarks.length > 1) return true;
    // A point is the default, unless the reader has seen signs of a locale with decimal commas.
    return point.thousands === ","
      ? this.provenMarks.length === 0
      : this.decimal === "." && ambiguousPointColumns.has(name);
  }

  private inferTimeType(column: Column): AnyType | undefined {
    const { times } = column.statistics;
    if (!times.isValid) return undefined;
    if (times.hasOffset && this.options.target !== "declaration")
      return this.addNote(column, "is text, because a timestamp would lose its UTC offsets.");
    const instant = times.hasNanoseconds ? t.instant : t.instant.epochUnit("microseconds");
    const type: AnyType = !times.hasTimeOfDay ? t.date : times.hasMicroseconds ? instant : t.timestamp;
    const orders = times.getOrders();
    if (orders === undefined) return type;
    const { dateOrder } = this.options.csv;
    const order = dateOrder ?? (orders.length === 1 ? orders[0] : this.findProvenOrder());
    if (order && orders.includes(order)) return type.dateOrder(order);
    return this.addNote(
      column,
      dateOrder
        ? `is text, because not all of its dates are valid in the order ${dateOrder}.`
        : `is text, because the data does not settle the order of its dates. Set --date-order to ${orders.join(" or ")}.`,
    );
  }

  /** The order of the columns that have only one, if they agree. */
  private findProvenOrder(): DateOrder | undefined {
    const orders = this.columns.map(({ statistics: { times } }) => (times.isValid && times.getOrders()) || []);
    const [order, otherOrder] = new Set(orders.filter(({ length }) => length === 1).flat());
    return otherOrder ? undefined : order;
  }

  /**
   * Returns the `nulls` option. It applies to every optional field, so a word that is text in a column that has to be
   * optional cannot be in it, and the columns that need that word become text in `types`.
   */
  private chooseNullWords(types: Map<Column, AnyType>): string[] {
    const { csv, absentColumns } = this.options;
    if (csv.nulls) return [...csv.nulls];
    for (;;) {
      const wordsByColumn = new Map(types.entries().map(([column, type]) => [column, listNullWords(column, type)]));
      const words = [...new Set([...wordsByColumn.values()].flat())];
      const isText = (word: string) =>
        types
          .entries()
          .some(
            ([{ name, statistics }, type]) =>
              type === t.text && absentColumns.has(name) && statistics.nullWordCounts.has(word),
          );
      const textWord = words.find(isText);
      if (textWord === undefined) return words;
      for (const [column, columnWords] of wordsByColumn) {
        if (!columnWords.includes(textWord)) continue;
        types.set(column, t.text);
        this.addNote(column, `is text, because of ${formatValue(textWord)}. If that means null, set --nulls.`);
      }
    }
  }

  private isNullable(column: Column, type: AnyType, nulls: readonly string[]): boolean {
    const { statistics } = column;
    const words = [...statistics.nullWordCounts.keys()];
    const hasNulls = mayBeAbsent(statistics, this.root.valueCount) || this.options.absentColumns.has(column.name);
    if (type !== t.text) return hasNulls || words.some((word) => !isNumberWord(word, type));
    const word = this.options.csv.nulls ? undefined : words.find((each) => nulls.includes(each));
    if (word === undefined) return hasNulls;
    if (hasNulls) this.emptyTextColumns.add(column.name);
    // NA is also the code of Namibia.
    this.addNote(column, `keeps ${formatValue(word)} as text. If it means null there too, set --nulls.`);
    return false;
  }

  private addNote({ name, topName }: Column, predicate: string): undefined {
    this.notes.push({ column: topName, text: `${formatValue(name)} ${predicate}` });
  }
}

function mayBeAbsent({ valueCount, isRepeated }: ColumnStatistics, parentCount: number): boolean {
  return valueCount < parentCount || isRepeated;
}

function mayBeCodes({ hasCodeSyntax, maxScale, min }: NumberRange): boolean {
  return hasCodeSyntax && maxScale === 0 && min >= 0;
}

function isNanWord(word: string): boolean {
  return /^\s*nan\s*$/i.test(word);
}

/** `t.double` has a value for NaN, which is therefore not null. */
export function isNumberWord(word: string, { descriptor }: AnyType): boolean {
  return descriptor.kind === "double" && isNanWord(word);
}

/** The words that `type` reads only with the `nulls` option. Every optional type reads spaces as null. */
function listNullWords({ statistics }: Column, type: AnyType): string[] {
  const words = type === t.text ? [] : [...statistics.nullWordCounts.keys()];
  return words.map((word) => word.trim()).filter((word) => word !== "" && !isNumberWord(word, type));
}

/** The narrowest type that holds every value exactly, if there is one. */
function chooseNumberType(range: NumberRange): AnyType | undefined {
  const { minScale, maxScale, needsDouble, exceedsDouble } = range;
  const extremes = range.getExtremes();
  if (maxScale === 0 && !needsDouble) {
    const fitsBits = (bitCount: number) =>
      extremes.every((value) => BigInt.asIntN(bitCount, BigInt(value)) === BigInt(value));
    return fitsBits(32) ? t.int : range.largeMax === undefined ? t.long : fitsBits(64) ? t.bigint : undefined;
  }
  // Amounts have a fixed number of decimals, and a decimal sums them exactly.
  const isFixed = minScale === maxScale && maxScale >= 2 && maxScale <= EXACT_DIGITS && !needsDouble;
  if (isFixed && extremes.every((value) => Math.abs(Number(value)) < POWERS_OF_TEN[EXACT_DIGITS - maxScale]!))
    return t.decimal(maxScale);
  return exceedsDouble ? undefined : t.double;
}
