import { createUsageError } from "../../util/errors.ts";
import { formatCount, formatValue } from "../../util/formatting.ts";

// Glob syntax. Braces are matched rather than expanded, so `{0..999999999}` costs no more than `*`, and matching tracks
// a set of offsets, so no pattern backtracks.

/** The maximum number of patterns that braces containing a separator, such as `{a/b,c}`, may expand to. */
const MAX_EXPANSIONS = 10_000;
const MAX_BRACE_DEPTH = 100;

type Token =
  | { readonly kind: "literal"; readonly text: string }
  | { readonly kind: "star" | "separator" }
  | { readonly kind: "character"; readonly test: (character: string) => boolean }
  | Alternatives
  | Range;

/** `{a,b*}`. Its literal options are indexed, since a generated list may have thousands. */
interface Alternatives {
  readonly kind: "alternatives";
  readonly options: readonly Token[][];
  readonly literals: ReadonlySet<string>;
  readonly literalLengths: readonly number[];
  readonly patterns: readonly Token[][];
}

/** `{01..12}` or `{a..f..2}`. A value is an integer, or the code of a letter. */
interface Range {
  readonly kind: "range";
  readonly first: bigint;
  readonly last: bigint;
  /** Negative if the range descends. */
  readonly step: bigint;
  readonly format: (value: bigint) => string;
}

/** The pattern for one name in a path. */
export type Segment = readonly Token[];

const RANGE = /^\{(?:(-?\d+)\.\.(-?\d+)|([a-zA-Z])\.\.([a-zA-Z]))(?:\.\.-?(\d+))?\}/;
const POSIX_CLASSES = new Map(
  Object.entries({
    alnum: /[a-zA-Z\d]/,
    alpha: /[a-zA-Z]/,
    blank: /[ \t]/,
    cntrl: /\p{Cc}/u,
    digit: /\d/,
    graph: /[!-~]/,
    lower: /[a-z]/,
    print: /[ -~]/,
    punct: /[!-/:-@[-`{-~]/,
    space: /\s/,
    upper: /[A-Z]/,
    xdigit: /[\da-fA-F]/,
  }),
);

/**
 * Returns the segments of each path that `pattern` expands to. A backslash escapes the next character, unless it is the
 * path separator. A bracket or brace that is never closed is a literal.
 */
export function parseGlob(pattern: string, isBackslashSeparator: boolean): Segment[][] {
  const tokens = tokenize(isBackslashSeparator ? pattern.replaceAll("\\", "/") : pattern);
  return expandSeparators(tokens, pattern).map((path) => {
    const segments: Token[][] = [[]];
    for (const token of path) {
      if (token.kind === "separator") segments.push([]);
      else segments.at(-1)!.push(token);
    }
    return segments;
  });
}

function tokenize(pattern: string): Token[] {
  /** The options of each brace that is open, innermost last. The first entry holds the pattern itself. */
  const groups: Token[][][] = [[[]]];
  const append = (token: Token) => appendToken(groups.at(-1)!.at(-1)!, token);
  for (let index = 0; index < pattern.length;) {
    const character = pattern[index]!;
    const rest = pattern.slice(index);
    const compound = character === "[" ? parseClass(rest) : character === "{" ? parseRange(rest) : undefined;
    index += compound?.length ?? 1;
    if (compound) append(compound.token);
    else if (character === "*") append({ kind: "star" });
    else if (character === "?") append({ kind: "character", test: () => true });
    else if (character === "/") append({ kind: "separator" });
    else if (character === "{") groups.push([[]]);
    else if (character === "," && groups.length > 1) groups.at(-1)!.push([]);
    else if (character === "}" && groups.length > 1) append(createAlternatives(groups.pop()!));
    else append({ kind: "literal", text: character === "\\" ? (pattern[index++] ?? "\\") : character });
    if (groups.length > MAX_BRACE_DEPTH + 1)
      throw createUsageError(`The glob ${formatValue(pattern)} nests braces more than ${MAX_BRACE_DEPTH} deep.`);
  }
  while (groups.length > 1) {
    for (const [index, option] of groups.pop()!.entries()) {
      append({ kind: "literal", text: index === 0 ? "{" : "," });
      option.forEach(append);
    }
  }
  return groups[0]![0]!;
}

function appendToken(tokens: Token[], token: Token): void {
  const previous = tokens.at(-1);
  if (previous?.kind !== "literal" || token.kind !== "literal") tokens.push(token);
  else tokens[tokens.length - 1] = { kind: "literal", text: previous.text + token.text };
}

function createAlternatives(options: readonly Token[][]): Alternatives {
  const literals = new Set<string>();
  const patterns: Token[][] = [];
  for (const option of options) {
    if (option.length === 1 && option[0]!.kind === "literal") literals.add(option[0]!.text);
    else patterns.push(option);
  }
  const literalLengths = [...new Set(Array.from(literals, ({ length }) => length))];
  return { kind: "alternatives", options, literals, literalLengths, patterns };
}

/** Parses `[a-c]`, `[!a]`, `[^a]` or `[[:digit:]]` at the start of `text`. A `]` that comes first is a member. */
function parseClass(text: string): { token: Token; length: number } | undefined {
  const isNegated = text[1] === "!" || text[1] === "^";
  const member = /\[:(\w+):\]|\\?([^/])(?:-(?!\])\\?([^/]))?/uy;
  member.lastIndex = isNegated ? 2 : 1;
  const tests: ((character: string) => boolean)[] = [];
  while (tests.length === 0 || text[member.lastIndex] !== "]") {
    const match = member.exec(text);
    if (match === null) return undefined;
    const [, className, low = "", high = low] = match;
    const posixClass = POSIX_CLASSES.get(className ?? "");
    if (className && !posixClass) throw createUsageError(`A glob has the unknown character class [:${className}:].`);
    const [min, max] = [low.codePointAt(0)!, high.codePointAt(0)!];
    const isInRange = (code: number) => code >= min && code <= max;
    tests.push((character) => posixClass?.test(character) ?? isInRange(character.codePointAt(0)!));
  }
  const test = (character: string) => tests.some((isMember) => isMember(character)) !== isNegated;
  return { token: { kind: "character", test }, length: member.lastIndex + 1 };
}

/** As in Bash, a leading zero on either bound pads every value to the same width. */
function parseRange(text: string): { token: Range; length: number } | undefined {
  const match = RANGE.exec(text);
  if (match === null) return undefined;
  const [source, firstNumber, lastNumber, firstLetter, lastLetter, increment = "1"] = match;
  const bounds = firstLetter ? [firstLetter, lastLetter!] : [firstNumber!, lastNumber!];
  const [first, last] = bounds.map((bound) => BigInt(firstLetter ? bound.charCodeAt(0) : bound)) as [bigint, bigint];
  const width = bounds.some((bound) => /^-?0\d/.test(bound)) ? Math.max(...bounds.map(({ length }) => length)) : 0;
  const format = (value: bigint) => {
    if (firstLetter) return String.fromCharCode(Number(value));
    return value < 0n ? `-${String(-value).padStart(width - 1, "0")}` : String(value).padStart(width, "0");
  };
  const step = (BigInt(increment) || 1n) * (first > last ? -1n : 1n);
  return { token: { kind: "range", first, last, step, format }, length: source.length };
}

function hasSeparator(token: Token): boolean {
  return token.kind === "separator" || (token.kind === "alternatives" && token.options.flat().some(hasSeparator));
}

function expandSeparators(tokens: readonly Token[], pattern: string): Token[][] {
  let paths: Token[][] = [[]];
  for (const token of tokens) {
    if (token.kind !== "alternatives" || !hasSeparator(token)) {
      for (const path of paths) path.push(token);
      continue;
    }
    const suffixes: Token[][] = [];
    for (const option of token.options) {
      if (suffixes.push(...expandSeparators(option, pattern)) * paths.length <= MAX_EXPANSIONS) continue;
      throw createUsageError(
        `The glob ${formatValue(pattern)} expands to more than ${formatCount(MAX_EXPANSIONS)} patterns.`,
        "Move each / out of the braces: braces within one name have no limit.",
      );
    }
    paths = paths.flatMap((path) => suffixes.map((suffix) => [...path, ...suffix]));
  }
  return paths;
}

/** `**` as an entire segment, which matches any number of directories. */
export function isGlobstar(segment: Segment): boolean {
  return segment.length === 2 && segment.every(({ kind }) => kind === "star");
}

/** With `requiresLiteralStart`, the first character of `name` must be matched by a literal that no wildcard precedes. */
export function matchesName(segment: Segment, name: string, requiresLiteralStart = false): boolean {
  const advanceAll = (tokens: Segment, offsets: readonly number[]) =>
    tokens.reduce((current, token) => (current.length > 0 ? advance(token, current) : current), offsets);

  const advance = (token: Token, offsets: readonly number[]): readonly number[] => {
    if (token.kind === "literal")
      return offsets
        .filter((offset) => name.startsWith(token.text, offset))
        .map((offset) => offset + token.text.length);
    if (token.kind === "alternatives") {
      const literalEnds = offsets.flatMap((offset) => findLiteralEnds(token, name, offset));
      return [...new Set([...literalEnds, ...token.patterns.flatMap((pattern) => advanceAll(pattern, offsets))])];
    }
    if (token.kind === "range") return [...new Set(offsets.flatMap((offset) => findRangeEnds(token, name, offset)))];
    const starts = requiresLiteralStart ? offsets.filter((offset) => offset > 0) : offsets;
    const ends: number[] = [];
    if (token.kind === "character") {
      for (const start of starts) {
        const end = nextCodePoint(name, start);
        if (end <= name.length && token.test(name.slice(start, end))) ends.push(end);
      }
    } else for (let end = Math.min(...starts); end <= name.length; end = nextCodePoint(name, end)) ends.push(end);
    return ends;
  };

  return advanceAll(segment, [0]).includes(name.length);
}

function nextCodePoint(text: string, offset: number): number {
  return offset + (text.codePointAt(offset)! > 0xffff ? 2 : 1);
}

function findLiteralEnds({ literals, literalLengths }: Alternatives, name: string, offset: number): number[] {
  const ends = literalLengths.map((length) => offset + length);
  return ends.filter((end) => end <= name.length && literals.has(name.slice(offset, end)));
}

/** The end offset of each value of the range that starts at `offset`. */
function findRangeEnds({ first, last, step, format }: Range, name: string, offset: number): number[] {
  const digits = /^-?\d+/.exec(name.slice(offset))?.[0] ?? "";
  const values = Array.from(digits, (_, index) => digits.slice(0, index + 1))
    .filter((prefix) => prefix !== "-")
    .map(BigInt);
  if (offset < name.length) values.push(BigInt(name.charCodeAt(offset)));
  return values
    .filter((value) => (value - first) * (value - last) <= 0n && (value - first) % step === 0n)
    .map(format)
    .filter((text) => name.startsWith(text, offset))
    .map((text) => offset + text.length);
}

/** Every name that `segment` matches, or undefined if it has a wildcard or matches more than `maxCount` names. */
export function enumerateNames(segment: Segment, maxCount: number): string[] | undefined {
  let names = [""];
  for (const token of segment) {
    const suffixes = enumerateToken(token, maxCount);
    if (suffixes === undefined || names.length * suffixes.length > maxCount) return undefined;
    names = names.flatMap((name) => suffixes.map((suffix) => name + suffix));
  }
  return names;
}

function enumerateToken(token: Token, maxCount: number): string[] | undefined {
  if (token.kind === "literal") return [token.text];
  if (token.kind === "alternatives") {
    const names = token.options.map((option) => enumerateNames(option, maxCount));
    return names.every((option) => option !== undefined) ? names.flat() : undefined;
  }
  if (token.kind !== "range") return undefined;
  const { first, last, step, format } = token;
  const length = Number((last - first) / step) + 1;
  return length > maxCount ? undefined : Array.from({ length }, (_, index) => format(first + BigInt(index) * step));
}
