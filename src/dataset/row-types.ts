// The type-level operations of `Dataset`. They have no run-time code.
import type { InputFormat, OutputFormat } from "../formats/format.ts";
import type { Pair } from "../formats/text.ts";
import type { JoinType } from "./logical-plan.ts";

/** The `& {}` makes editors and errors show the columns instead of this alias. */
export type Flatten<Row> = { [Name in keyof Row]: Row[Name] } & {};

/** The name of a column of any of the shapes of `Row`. The first member lets a generic `Row` use those of its constraint. */
export type Column<Row> = (keyof Row & string) | (Row extends object ? keyof Row & string : never);

export type ColumnOrFunction<Row> = Column<Row> | ((row: Row) => unknown);

/** The values of the column `Name`, which is undefined in a shape that lacks it. */
export type ColumnValue<Row, Name> = Row extends unknown ? (Name extends keyof Row ? Row[Name] : undefined) : never;

/** A column to sort by, with `-` before it for descending order; or a function that returns the value to sort by. */
export type SortOrder<Row> = Column<Row> | `-${Column<Row>}` | ((row: Row) => unknown);

/** The row type of `Dataset.read` without a format. */
export type UntypedRow<Path> = Path extends `${string}.${"csv" | "tsv" | "CSV" | "TSV"}${"" | `.${string}`}`
  ? Record<string, string>
  : Path extends `${string}.${"txt" | "log"}${"" | `.${string}`}`
    ? string
    : Record<string, unknown>;

export type OneOrMore<Item> = Item | readonly Item[];

/** Each shape of `Row` keeps its own types, so a discriminated union stays one. */
export type SelectedRow<Row, Name extends string> = Row extends unknown
  ? { [Each in Name]: ColumnValue<Row, Each> } & {}
  : never;

/** An undefined key is in the group of null. */
type KeyValue<Value> = unknown extends Value ? Value : Value extends undefined ? null : Value;

export type ColumnKey<Row, Name extends string> = Flatten<{ [Each in Name]: KeyValue<ColumnValue<Row, Each>> }>;

export type ComputedKey<Row, Keys> = {
  -readonly [Name in keyof Keys]: KeyValue<
    Keys[Name] extends (row: never) => infer Value ? Value : ColumnValue<Row, Keys[Name]>
  >;
} & {};

/** The columns that `Row` declares by name, as opposed to those of an index signature. */
type NamedColumn<Row> = Row extends unknown
  ? keyof { [Name in keyof Row as string extends Name ? never : Name]: 0 } & string
  : never;

/** The join columns: names that both sides have, or the names on each side. */
export type JoinKeys<LeftName, RightName> =
  OneOrMore<LeftName & RightName> | { readonly left: OneOrMore<LeftName>; readonly right: OneOrMore<RightName> };

type ItemOf<List> = List extends readonly (infer Item)[] ? Item : List;

/** The join columns that have one name on both sides, and appear once in the result. */
type MergedColumn<On> = On extends { readonly left: infer Left; readonly right: infer Right }
  ? ItemOf<Left> & ItemOf<Right>
  : ItemOf<On>;

type ClashingColumn<Left, Right, On> = Exclude<NamedColumn<Left> & NamedColumn<Right>, MergedColumn<On>>;

/** `On` if no other column is on both sides. Otherwise a text, which the compiler's error then shows. */
export type CheckedJoinKeys<Left, Right, On, Type> = Type extends "semi" | "anti"
  ? On
  : [ClashingColumn<Left, Right, On>] extends [never]
    ? On
    : `Both sides have the column ${ClashingColumn<Left, Right, On>}: rename or drop one`;

/** The columns of one side other than `Merged`, which are null if the join's `Type` is one of `Outer`. */
type SideColumns<Row, Merged, Type extends JoinType, Outer extends JoinType> = Row extends unknown
  ? { [Name in keyof Row as Name extends Merged ? never : Name]: Row[Name] | (Type extends Outer ? null : never) }
  : never;

type MergedColumns<Left, Right, Merged, Type extends JoinType> = {
  [Name in Merged & string]: Type extends "inner"
    ? Exclude<ColumnValue<Left, Name>, null | undefined>
    :
        | (Type extends "right" ? never : ColumnValue<Left, Name>)
        | (Type extends "left" ? never : ColumnValue<Right, Name>);
};

export type JoinedRow<Left, Right, On, Type extends JoinType> = Type extends "semi" | "anti"
  ? Left
  : Flatten<
      MergedColumns<Left, Right, MergedColumn<On>, Type> &
        SideColumns<Left, MergedColumn<On>, Type, "right" | "full"> &
        SideColumns<Right, MergedColumn<On>, Type, "left" | "full">
    >;

/** The kinds of primitive in `Value`. A format converts between numbers and bigints, and only a run can find a null. */
type PrimitiveKind<Value> = Value extends string
  ? "text"
  : Value extends number | bigint
    ? "number"
    : Value extends boolean
      ? "boolean"
      : never;

/** The columns of a format's `Value` that `Row` lacks, or has with another kind of primitive. */
type MismatchedColumn<Row, Value> = {
  [Name in NamedColumn<Value>]: Name extends Column<Row>
    ? unknown extends ColumnValue<Value, Name>
      ? never
      : PrimitiveKind<ColumnValue<Row, Name>> extends PrimitiveKind<ColumnValue<Value, Name>>
        ? never
        : Name
    : null extends ColumnValue<Value, Name>
      ? never
      : Name;
}[NamedColumn<Value>];

/** `text()` and `sequenceFile()` take `{ key, value }` rows, so the type of their value is not that of a row. */
type FormatValue<Format> =
  Format extends InputFormat<Pair<unknown, unknown>>
    ? unknown
    : Format extends OutputFormat<unknown, infer Value>
      ? Value
      : unknown;

/** `Format`, if it can write `Row`. Otherwise a text, which the compiler's error then shows. */
export type CheckedFormat<Row, Format, Value = FormatValue<Format>> =
  Value extends Record<string, unknown>
    ? [unknown extends Row ? never : MismatchedColumn<Row, Value>] extends [never]
      ? Format
      : `The format's column ${MismatchedColumn<Row, Value> & string} is not in the rows, or has another type`
    : Format;
