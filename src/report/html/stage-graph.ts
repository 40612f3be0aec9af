// The stage graph: a table with a row for each stage, in the order of execution. Its edges run beside the rows, as in
// `git log --graph`, so the page grows by one row for each stage, whatever the shape of the graph.
import { formatCount } from "../../util/formatting.ts";
import { formatSize, maxOf } from "../../util/numbers.ts";
import type { SavedJob, SavedStage } from "../saved-job.ts";
import { listStageOverviews, type StageOverview } from "../stage-overview.ts";
import { getTaskSpan, toCssPercent } from "./charts.ts";
import { type Html, html, renderSection } from "./template.ts";

/** In CSS pixels. */
const ROW_HEIGHT = 32;
const LANE_WIDTH = 18;
const NODE_RADIUS = 5;

/** `source` and `target` are indexes of stages. */
interface Edge {
  readonly source: number;
  readonly target: number;
  readonly isBroadcast: boolean;
}

export function renderStageGraph(job: SavedJob): Html {
  const overviews = listStageOverviews<SavedStage>(job);
  const edges = overviews.flatMap(({ stage }, target) => listEdges(stage, target));
  const graphCell = html`<td class="graph" rowspan="${overviews.length}">${renderEdges(edges, overviews.length)}</td>`;
  const rows = overviews.map((overview, index) => {
    const { stage, seconds, inputRowCount, outputRowCount, hasShuffle } = overview;
    const shuffleCells = [stage.shuffle.bytes, stage.shuffle.spilledBytes].map(
      (bytes) => html`<td>${hasShuffle ? formatSize(bytes) : "–"}</td>`,
    );
    return html`<tr style="height:${ROW_HEIGHT}px">${index === 0 && graphCell}
      <th scope="row"><a href="#stage-${index + 1}" title="${stage.name}"><b>${index + 1}</b> ${stage.name}</a></th>
      <td>${seconds.toFixed(2)} s</td><td class="wide">${renderDuration(overview, job.seconds)}</td>
      <td>${formatCount(inputRowCount)}</td><td>${formatCount(outputRowCount)}</td>${shuffleCells}
    </tr>`;
  });
  const legend = html`<ul class="legend"><li><i data-kind="map"></i>map phase</li><li><i data-kind="reduce"></i>reduce phase</li>${
    edges.some(({ isBroadcast }) => isBroadcast) && html`<li>A dashed edge is a broadcast.</li>`
  }</ul>`;
  return renderSection(
    "Stages",
    false,
    html`${legend}<div class="scroll"><table class="stages">
      <thead><tr><th></th><th>Stage</th><th>Duration</th><th class="wide"></th><th>Rows in</th><th>Rows out</th><th>Shuffled</th><th>Spilled</th></tr></thead>
      <tbody>${rows}</tbody>
    </table></div>`,
  );
}

/** A bar on the time axis of the run, divided where the last map task ends. */
function renderDuration({ stage, startSeconds, seconds }: StageOverview<SavedStage>, runSeconds: number): Html {
  const span = getTaskSpan(stage.tasks);
  const mapEnd = maxOf(stage.tasks, ({ kind, end }) => (kind === "map" ? end : span.start));
  const mapWidth = span.seconds > 0 ? toCssPercent(mapEnd - span.start, span.seconds) : "100%";
  return html`<div class="duration"><div style="left:${toCssPercent(startSeconds, runSeconds)};width:${toCssPercent(seconds, runSeconds)}"><i data-kind="map" style="width:${mapWidth}"></i></div></div>`;
}

function listEdges({ inputStages, broadcastStages }: SavedStage, target: number): Edge[] {
  const createEdges = (stageNumbers: readonly number[], isBroadcast: boolean) =>
    [...new Set(stageNumbers)].map((stageNumber) => ({ source: stageNumber - 1, target, isBroadcast }));
  return [...createEdges(inputStages, false), ...createEdges(broadcastStages, true)].filter(
    ({ source }) => source < target,
  );
}

/** Returns the lane of each stage. A stage occupies it down to its last reader, which may then take it over. */
function assignLanes(edges: readonly Edge[], stageCount: number): number[] {
  const lastReaders = new Map(edges.map(({ source, target }) => [source, target]));
  /** For each lane, the stage at which it becomes free. */
  const laneEnds: number[] = [];
  return Array.from({ length: stageCount }, (_, index) => {
    const freeLane = laneEnds.findIndex((end) => end <= index);
    const lane = freeLane < 0 ? laneEnds.length : freeLane;
    laneEnds[lane] = lastReaders.get(index) ?? index;
    return lane;
  });
}

function renderEdges(edges: readonly Edge[], stageCount: number): Html {
  const lanes = assignLanes(edges, stageCount);
  const nodes = lanes.map((lane, index) => ({ x: (lane + 0.5) * LANE_WIDTH, y: (index + 0.5) * ROW_HEIGHT }));
  const paths = edges.map(({ source, target, isBroadcast }) => {
    const [from, to] = [nodes[source]!, nodes[target]!];
    const bendY = to.y - ROW_HEIGHT / 2;
    // Chromium omits a path that is only a degenerate curve.
    const end =
      from.x === to.x ? `V${to.y}` : `V${to.y - ROW_HEIGHT}C${from.x} ${bendY} ${to.x} ${bendY} ${to.x} ${to.y}`;
    return html`<path data-edge="${source + 1}-${target + 1}" ${isBroadcast && html`class="broadcast"`} d="M${from.x} ${from.y}${end}"/>`;
  });
  const circles = nodes.map(({ x, y }) => html`<circle cx="${x}" cy="${y}" r="${NODE_RADIUS}"/>`);
  const description = edges.map(({ source, target }) => `Stage ${target + 1} reads stage ${source + 1}.`).join(" ");
  return html`<svg role="img" aria-label="${description}" width="${(maxOf(lanes, Number) + 1) * LANE_WIDTH}" height="${stageCount * ROW_HEIGHT}">${paths}${circles}</svg>`;
}
