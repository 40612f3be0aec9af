// The report's charts, in HTML and CSS only: partition sizes, the shuffle heat map and the task timeline.
import { formatCount, formatExcerpt, formatPercent, pluralize } from "../../util/formatting.ts";
import { formatSize, maxBy, maxOf, sumBy } from "../../util/numbers.ts";
import type { SavedPartition, SavedStage } from "../saved-job.ts";
import { type Html, html, renderSection } from "./template.ts";

/** With more partitions, a column chart shows all of them, and the table only the `TOP_PARTITION_COUNT` largest. */
const MAX_TABLE_ROWS = 24;
const TOP_PARTITION_COUNT = 10;
const MAX_CHART_COLUMNS = 200;
const MAX_KEYS_PER_BAR = 3;
const MAX_KEY_LENGTH = 40;

const MAX_HEAT_MAP_ROWS = 32;
/** With more columns, a cell of the heat map is too narrow for its count. */
const MAX_LABELED_COLUMNS = 12;

const MAX_TICK_COUNT = 8;
/** The approximate width of a timeline track. A task shows its label only if it fits. */
const TRACK_WIDTH_CHARACTERS = 110;

export function renderPartitions({ partitions, keysOmitted }: SavedStage): Html | false {
  if (partitions.length === 0) return false;
  const totalRecords = sumBy(partitions, ({ records }) => records);
  const caption = html`Each bar is the number of pairs that <code>map</code> sent to a partition. ${
    keysOmitted
      ? html`Keys were not saved, because the output may not contain them: run the job with <code>--report FILE</code> to see them.`
      : "Its first segments are the heaviest keys."
  }`;
  if (partitions.length <= MAX_TABLE_ROWS)
    return renderSection("Partitions", caption, renderPartitionTable(partitions, totalRecords));
  const bySize = partitions.toSorted((a, b) => b.records - a.records);
  const [max, median, min] = [0, bySize.length >> 1, -1].map((index) => formatCount(bySize.at(index)!.records));
  const emptyCount = partitions.filter(({ records }) => records === 0).length;
  const statistics = `${pluralize(partitions.length, "partition")} of ${min} to ${max} pairs, with a median of ${median}${emptyCount > 0 ? `; ${formatCount(emptyCount)} empty` : ""}.`;
  const topTable = renderPartitionTable(bySize.slice(0, TOP_PARTITION_COUNT), totalRecords);
  return html`${renderSection("Partitions", statistics, renderColumnChart(partitions))}
    ${renderSection(`The ${TOP_PARTITION_COUNT} largest partitions`, caption, topTable)}`;
}

function renderPartitionTable(partitions: readonly SavedPartition[], totalRecords: number): Html {
  const maxRecords = maxOf(partitions, ({ records }) => records);
  const rows = partitions.map(
    (partition) => html`<tr>
      <th scope="row"><code>${partition.file}</code></th>
      <td class="wide">${partition.records === 0 ? html`<span class="muted">empty</span>` : renderKeyBar(partition, maxRecords)}</td>
      <td>${formatCount(partition.records)}</td><td>${formatPercent(partition.records / (totalRecords || 1))}</td>
      <td>${formatCount(partition.keys)}</td><td>${formatSize(partition.bytes)}</td>
    </tr>`,
  );
  return html`<div class="scroll"><table class="partitions">
    <thead><tr><th>File</th><th class="wide">Heaviest keys</th><th>Pairs</th><th>Share</th><th>Keys</th><th>Written</th></tr></thead>
    <tbody>${rows}</tbody>
  </table></div>`;
}

function renderKeyBar({ records, keys, heaviestKeys }: SavedPartition, maxRecords: number): Html {
  const topKeys = heaviestKeys.slice(0, MAX_KEYS_PER_BAR);
  const segments = topKeys.map(
    (key, rank) => html`<i class="rank${rank}" style="width:${toCssPercent(key.records, records)}"></i>`,
  );
  const labels = topKeys.map(
    ({ key, records }, rank) =>
      html`<li title="${key}"><i class="rank${rank}"></i><code><bdi>${formatExcerpt(key, MAX_KEY_LENGTH)}</bdi></code> × ${formatCount(records)}</li>`,
  );
  const otherKeys =
    topKeys.length > 0 && keys > topKeys.length && html`<li><i></i>${formatCount(keys - topKeys.length)} more</li>`;
  return html`<div class="bar" style="width:${toCssPercent(records, maxRecords)}">${segments}</div><ul class="legend">${labels}${otherKeys}</ul>`;
}

/** A column for several partitions shows their maximum, so one skewed partition among thousands stays visible. */
function renderColumnChart(partitions: readonly SavedPartition[]): Html {
  const maxRecords = maxOf(partitions, ({ records }) => records);
  const groups = groupAdjacent(partitions, MAX_CHART_COLUMNS);
  const columns = groups.map((group) => {
    const largest = maxBy(group, ({ records }) => records);
    const mean = sumBy(group, ({ records }) => records) / group.length;
    const heaviestKey = largest.heaviestKeys[0] ? `; heaviest key ${largest.heaviestKeys[0].key}` : "";
    return html`<div title="${largest.file}: ${pluralize(largest.records, "pair")}${heaviestKey}">${
      largest.records > 0 &&
      html`<i style="height:${toCssPercent(largest.records, maxRecords)}"></i><i class="rank1" style="height:${toCssPercent(mean, maxRecords)}"></i>`
    }</div>`;
  });
  const groupSize = groups[0]!.length;
  const legend = html`<ul class="legend"><li><i></i>maximum of ${groupSize} adjacent partitions</li><li><i class="rank1"></i>mean</li></ul>`;
  return html`<div class="axis"><span>${pluralize(maxRecords, "pair")}</span>${groupSize > 1 && legend}</div>
    <div class="columns" role="img" aria-label="The size of every partition">${columns}</div>
    <div class="axis"><code>${partitions[0]!.file}</code><code>${partitions.at(-1)!.file}</code></div>`;
}

/** Has a row for each map task, and a column for each partition. */
export function renderShuffleHeatMap({ tasks, partitions }: SavedStage): Html | false {
  const mapTasks = tasks
    .filter((task) => task.fed?.length)
    .sort((a, b) => parseSplitIndex(a.label) - parseSplitIndex(b.label));
  const columnCount = maxOf(mapTasks, (task) => task.fed!.length);
  if (columnCount < 2) return false;
  const rows = groupAdjacent(mapTasks, MAX_HEAT_MAP_ROWS).map((group) => ({
    label: group.length === 1 ? group[0]!.label : `${group[0]!.label} and ${group.length - 1} more`,
    pairCounts: Array.from({ length: columnCount }, (_, column) => sumBy(group, (task) => task.fed![column] ?? 0)),
  }));
  const maxPairCount = maxOf(rows, ({ pairCounts }) => Math.max(...pairCounts));
  const partitionsPerColumn = 2 ** Math.max(0, Math.ceil(Math.log2(partitions.length / columnCount)));
  const formatColumn = (column: number) =>
    partitionsPerColumn === 1
      ? `partition ${column}`
      : `partitions ${column * partitionsPerColumn}-${Math.min((column + 1) * partitionsPerColumn, partitions.length) - 1}`;

  const isLabeled = columnCount <= MAX_LABELED_COLUMNS;
  const header = isLabeled
    ? Array.from({ length: columnCount }, (_, column) => html`<th>${column}</th>`)
    : html`<th colspan="${columnCount}"><div class="axis"><span>${formatColumn(0)}</span><span>${formatColumn(columnCount - 1)}</span></div></th>`;
  const renderCell = (pairCount: number, column: number) =>
    html`<td style="--heat:${toCssPercent(pairCount, maxPairCount)}" ${pairCount === 0 && html`class="empty"`} title="${formatColumn(column)}: ${pluralize(pairCount, "pair")}">${isLabeled && formatCount(pairCount)}</td>`;
  return renderSection(
    "Shuffle",
    `The number of pairs that each map task sent to each partition${isLabeled ? "" : `, up to ${formatCount(maxPairCount)}`}.`,
    html`<div class="scroll"><table class="heat-map ${!isLabeled && "dense"}">
      <thead><tr><th>${isLabeled && "partition"}</th>${header}</tr></thead>
      <tbody>${rows.map(({ label, pairCounts }) => html`<tr><th scope="row">${label}</th>${pairCounts.map(renderCell)}</tr>`)}</tbody>
    </table></div>`,
  );
}

/** `tasks` is in completion order. The first number of a label such as `splits 8-15` gives the input order. */
function parseSplitIndex(label: string): number {
  return Number(/\d+/.exec(label)?.[0] ?? 0);
}

/** The interval from the first start of `tasks` to their last end. Their times count from the start of the run. */
export function getTaskSpan(tasks: SavedStage["tasks"]): { start: number; seconds: number } {
  const end = maxOf(tasks, (task) => task.end);
  const start = tasks.reduce((min, task) => Math.min(min, task.start), end);
  return { start, seconds: end - start };
}

/** Has a track for each worker, with a block for each task. It starts with the stage's first task. */
export function renderTimeline({ tasks }: SavedStage): Html | false {
  const { start: stageStart, seconds } = getTaskSpan(tasks);
  if (seconds === 0) return false;
  const tasksByWorker = [...Map.groupBy(tasks, (task) => task.worker)].sort(([a], [b]) => a - b);
  const tracks = tasksByWorker.map(([worker, workerTasks]) => {
    const blocks = workerTasks.map(
      ({ kind, label, start, end }) =>
        html`<i data-kind="${kind}" style="left:${toCssPercent(start - stageStart, seconds)};width:${toCssPercent(end - start, seconds)}" title="${kind} ${label}: ${(end - start).toFixed(3)} s">${(end - start) / seconds > (label.length + 1) / TRACK_WIDTH_CHARACTERS && label}</i>`,
    );
    const busyFraction = sumBy(workerTasks, ({ start, end }) => end - start) / seconds;
    // Rounding errors must not turn 100% into 99%.
    const utilization = formatPercent(+busyFraction.toFixed(6));
    return html`<span>worker ${worker}</span><div class="track">${blocks}</div><span>${utilization} busy</span>`;
  });
  const legend = Array.from(
    Map.groupBy(tasks, (task) => task.kind),
    ([kind, { length }]) => html`<li><i data-kind="${kind}"></i>${pluralize(length, `${kind} task`)}</li>`,
  );
  const ticks = computeTicks(seconds).map(
    (tick) => html`<span style="left:${toCssPercent(tick, seconds)}">${tick} s</span>`,
  );
  return renderSection(
    "Timeline",
    false,
    html`<ul class="legend">${legend}</ul><div class="timeline">${tracks}<span></span><div class="ticks">${ticks}</div></div>`,
  );
}

/** Returns the axis ticks from 0 to `max`. Their step is 1, 2 or 5 times a power of ten. */
function computeTicks(max: number): number[] {
  const power = 10 ** Math.floor(Math.log10(max / MAX_TICK_COUNT));
  const step = power * ([1, 2, 5].find((factor) => max / (factor * power) <= MAX_TICK_COUNT) ?? 10);
  return Array.from({ length: Math.floor(max / step) + 1 }, (_, index) => +(index * step).toPrecision(6));
}

export function toCssPercent(value: number, total: number): string {
  return `${+((100 * value) / (total || 1)).toFixed(2)}%`;
}

function groupAdjacent<Item>(items: readonly Item[], maxGroupCount: number): Item[][] {
  const groupSize = Math.ceil(items.length / maxGroupCount);
  return [...Map.groupBy(items, (_, index) => Math.floor(index / groupSize)).values()];
}
