// Text layout that the run summary, the progress display and `explain` share.
import type { Finding } from "../diagnostics/finding.ts";
import type { PartitionFigures } from "../tasks/stage-metrics.ts";
import { formatCount, formatExcerpt, pluralize } from "../util/formatting.ts";
import { maxOf } from "../util/numbers.ts";

const PARTIAL_BLOCKS = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
const INDENT = "  ";
const MAX_TABLE_ROWS = 20;
const BAR_WIDTH = 16;
export const NAME_WIDTH = 40;
const KEYS_WIDTH = 30;
const MAX_KEYS_PER_ROW = 3;

/** Returns a bar of up to `width` characters, which is not empty for any positive `fraction`. */
export function formatBar(fraction: number, width: number): string {
  const eighths = fraction > 0 ? Math.max(1, Math.round(Math.min(fraction, 1) * width * 8)) : 0;
  return "█".repeat(eighths >> 3) + PARTIAL_BLOCKS[eighths & 7];
}

/** `alignments` has an `l` or an `r` for each column. The caller must escape control characters in `rows`. */
export async function formatTable(rows: readonly (readonly string[])[], alignments: string): Promise<string[]> {
  // Loading string-width takes longer than a small job, so it is skipped if every character is one column wide.
  const isSingleWidth = rows.every((row) => row.slice(0, -1).every((cell) => /^[ -~█-▏…]*$/.test(cell)));
  const getWidth = isSingleWidth ? (cell: string) => cell.length : (await import("string-width")).default;
  const widths = [...alignments].map((_, column) => maxOf(rows, (row) => getWidth(row[column] ?? "")));
  const padCell = (cell: string, column: number) => {
    const padding = " ".repeat(widths[column]! - getWidth(cell));
    return alignments[column] === "r" ? padding + cell : cell + padding;
  };
  return rows.map((row) => (INDENT + row.map(padCell).join("  ")).trimEnd());
}

/** Separates the non-empty `paragraphs` with blank lines. */
export function joinParagraphs(paragraphs: readonly (readonly string[])[]): string {
  const nonEmpty = paragraphs.filter((lines) => lines.length > 0);
  return `${nonEmpty.map((lines) => lines.join("\n")).join("\n\n")}\n`;
}

export function formatFinding({ severity, title, evidence, remedy }: Finding, location = ""): string[] {
  return [`${severity}${location}: ${title}`, ...`${evidence}\n${remedy}`.split("\n").map((line) => INDENT + line)];
}

/** Returns " (name)", or "" for a stage without a name. */
export function formatStageName(name: string | undefined): string {
  return name === undefined ? "" : ` (${formatExcerpt(name, NAME_WIDTH)})`;
}

/** Has a row for each partition or, beyond `MAX_TABLE_ROWS` of them, for the largest. */
export async function formatPartitionTable(
  partitions: readonly Pick<PartitionFigures, "file" | "records" | "keys" | "heaviestKeys">[],
  keysHeader = "keys",
): Promise<string[]> {
  if (partitions.length === 0) return [];
  const bySize = partitions.toSorted((a, b) => b.records - a.records);
  const listed = partitions.length > MAX_TABLE_ROWS ? bySize.slice(0, MAX_TABLE_ROWS / 2) : partitions;
  const rows = listed.map(({ file, records, keys, heaviestKeys }) => {
    const topKeys = heaviestKeys.slice(0, MAX_KEYS_PER_ROW).map(({ key }) => key);
    return [
      formatExcerpt(file.replace(/\/part-[^/]*$/, ""), NAME_WIDTH),
      formatBar(records / bySize[0]!.records, BAR_WIDTH),
      formatCount(records),
      formatCount(keys),
      formatExcerpt(topKeys.join(", "), KEYS_WIDTH),
    ];
  });
  const lines = await formatTable([["part", "", "records", keysHeader, "heaviest keys"], ...rows], "llrrl");
  if (listed === partitions) return lines;
  const [max, min] = [bySize[listed.length]!, bySize.at(-1)!].map(({ records }) => formatCount(records));
  const omitted = pluralize(partitions.length - listed.length, "smaller partition");
  return [...lines, `${INDENT}and ${omitted}, with ${min} to ${max} records each`];
}
