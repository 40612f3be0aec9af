import type { Explanation } from "../driver/explain/explanation.ts";
import { formatFusion, type MapDescription } from "../tasks/dry-run/map-description.ts";
import { escapeControlCharacters, formatExcerpt, pluralize } from "../util/formatting.ts";
import { formatSize } from "../util/numbers.ts";
import { formatFinding, formatPartitionTable, formatStageName, formatTable, joinParagraphs } from "./terminal.ts";

const KEY_WIDTH = 30;
const VALUE_WIDTH = 84;

/** Returns the text output of `mapshard explain`. */
export async function formatExplanation(explanation: Explanation): Promise<string> {
  if (explanation.plan !== undefined) return explanation.plan;
  const stages = [...(explanation.stages ?? []), explanation];
  const paragraphs: string[][] = [];
  for (const [index, stage] of stages.entries()) {
    const { job, findings, notes, coverage } = stage;
    const stageLabel = `${stages.length > 1 ? `, stage ${index + 1}` : ""}${formatStageName(stage.name)}`;
    paragraphs.push(
      [`${escapeControlCharacters(job)}${stageLabel}: dry run on ${formatCoverage(stage)}`],
      ...stage.maps.map(formatMap),
      ...(await formatSteps(stage)),
      await formatPartitions(stage),
      [...notes],
      ...findings.map((finding) => formatFinding(finding)),
      findings.length === 0 ? [`No findings${coverage === "all" ? "" : " in the sample"}.`] : [],
    );
  }
  return joinParagraphs(paragraphs);
}

function formatCoverage({ coverage, read, input, ok }: Explanation): string {
  const records = pluralize(read.records, "record");
  const files = `${pluralize(input.files, "file")} (${formatSize(input.bytes)})`;
  if (coverage === "all") return `${ok ? "all " : ""}${records} of ${files}.`;
  if (coverage === "sample") return `a sample of ${records}, from ${pluralize(read.places, "range")} in ${files}.`;
  const source =
    coverage === "start" ? "the start of non-splittable input" : "an earlier stage's output for its sample";
  return `a sample of ${records}, from ${source}.\nThe sample is biased, so sizes are not estimated and skew is not checked.`;
}

function formatMap(map: MapDescription): string[] {
  const { input, columns } = map;
  const columnsText = columns === undefined ? "the entire record" : formatColumns(columns);
  const lines = [input === undefined ? "map" : `map of ${input}`, `  reads ${columnsText}`, `  ${formatFusion(map)}`];
  return lines.map(escapeControlCharacters);
}

function formatColumns(columns: readonly string[]): string {
  return columns.length === 0
    ? "no columns"
    : `${columns.length === 1 ? "the column" : "the columns"} ${columns.join(", ")}`;
}

function formatSteps({ steps, reducers, partitioner, coverage }: Explanation): Promise<string[][]> {
  const formatKey = (key: string) => formatExcerpt(key, KEY_WIDTH);
  const formatPair = (pair: { key: string; value: string }) => [
    formatKey(pair.key),
    formatExcerpt(pair.value, VALUE_WIDTH),
  ];
  const formatPartition = (part: number | string) => (typeof part === "number" ? `partition ${part}` : formatKey(part));
  const formatStep = async (title: string, rows: string[][]) =>
    rows.length > 0 ? [title, ...(await formatTable(rows, "l".repeat(rows[0]!.length)))] : [];
  const sampleSuffix = coverage === "all" ? "" : ", in the sample";
  return Promise.all([
    formatStep(
      "read",
      steps.read.map(({ input, record }) => [
        ...(input ? [formatKey(input)] : []),
        formatExcerpt(record, KEY_WIDTH + VALUE_WIDTH),
      ]),
    ),
    formatStep(reducers === 0 ? "mapped, and written without a shuffle" : "mapped", steps.mapped.map(formatPair)),
    formatStep(
      partitioner.called
        ? `partitioned by ${partitioner.name}`
        : "partitioned (1 reducer, so no partitioner is called)",
      steps.partitioned.map(({ key, part }) => [formatKey(key), `to ${formatPartition(part)}`]),
    ),
    formatStep(
      `grouped${sampleSuffix}`,
      steps.grouped.map(({ key, part, values, count }) => [
        formatKey(key),
        ...(part === undefined ? [] : [formatPartition(part)]),
        pluralize(count, "value"),
        formatExcerpt(values.join(", ") + (count > values.length ? ", …" : ""), VALUE_WIDTH - 20),
      ]),
    ),
    formatStep(`reduced${sampleSuffix}`, steps.reduced.map(formatPair)),
  ]);
}

async function formatPartitions({ partitions, coverage }: Explanation): Promise<string[]> {
  if (partitions.length === 0) return [];
  if (coverage === "all") return ["partitions", ...(await formatPartitionTable(partitions))];
  if (coverage !== "sample") return ["partitions, in the sample", ...(await formatPartitionTable(partitions))];
  const rounded = partitions.map((partition) => ({ ...partition, records: +partition.records.toPrecision(2) }));
  return ["partitions, estimated", ...(await formatPartitionTable(rounded, "sampled keys"))];
}
