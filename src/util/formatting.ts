// Formats values, paths and numbers for error messages and reports.
import { isAbsolute, relative } from "node:path";
import { inspect } from "node:util";

const MAX_EXCERPT_LENGTH = 200;
/** The default `depth` of `inspect`. */
const INSPECT_DEPTH = 2;
const ESCAPES: Record<string, string> = { "\t": "\\t", "\n": "\\n", "\r": "\\r" };

/** Escapes control characters, lone surrogates and bidirectional controls, so that `text` is safe to write to a terminal. */
export function escapeControlCharacters(text: string): string {
  return text.replace(
    /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu,
    (character) => ESCAPES[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Truncates `text` to `maxLength` code units without splitting a surrogate pair, and escapes it. */
export function formatExcerpt(text: string, maxLength = MAX_EXCERPT_LENGTH): string {
  return escapeControlCharacters(
    text.length > maxLength ? `${text.slice(0, maxLength).replace(/\p{Cs}$/u, "")}…` : text,
  );
}

/** Formats `value` on one truncated line, in JavaScript syntax. */
export function formatValue(value: unknown): string {
  if (typeof value === "string") return `"${formatExcerpt(value)}"`;
  if (Object.prototype.toString.call(value) === "[object Values]") return "a stream of values (take values.toArray())";
  return formatExcerpt(
    inspect(wrapInstants(value, INSPECT_DEPTH), {
      breakLength: Infinity,
      compact: true,
      maxArrayLength: 20,
      maxStringLength: 80,
    }),
  );
}

/** `inspect` formats every instant as `Temporal.Instant {}`. Returns a copy of `value` whose instants show their time. */
function wrapInstants(value: unknown, depth: number): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Temporal.Instant) return { [inspect.custom]: () => String(value) };
  if (depth < 0) return value;
  if (Array.isArray(value)) return value.map((item) => wrapInstants(item, depth - 1));
  if (Object.getPrototypeOf(value) !== Object.prototype) return value;
  const descriptors = Object.getOwnPropertyDescriptors(value);
  for (const field of Object.values(descriptors)) if (field.value) field.value = wrapInstants(field.value, depth - 1);
  return Object.create(Object.prototype, descriptors);
}

/** Makes `path` relative if it is inside the working directory. */
export function formatPath(path: string): string {
  if (path === "-") return "standard input";
  const relativePath = isAbsolute(path) ? relative(process.cwd(), path) : path;
  return relativePath === "" || relativePath.startsWith("..") ? path : relativePath;
}

/** Inserts commas as thousands separators. `toLocaleString` would take 15 ms to load its locale. */
export function formatCount(count: number): string {
  return String(count).replace(/(?<!\.\d*)\B(?=(\d{3})+(?!\d))/g, ",");
}

/** `1 file`, `1,200 files`. */
export function pluralize(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** Never rounds to 0% or 100%: those mean that `fraction` is exactly 0 or 1. */
export function formatPercent(fraction: number): string {
  if (fraction > 0 && fraction < 0.001) return "<0.1%";
  const percent = fraction < 1 ? Math.min(fraction * 100, 99) : 100;
  return `${+percent.toFixed(percent < 10 ? 1 : 0)}%`;
}
