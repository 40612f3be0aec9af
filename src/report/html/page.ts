import { formatCount, pluralize } from "../../util/formatting.ts";
import { formatSize, maxOf, sumBy } from "../../util/numbers.ts";
import type { SavedJob, SavedStage } from "../saved-job.ts";
import { formatStageName } from "../terminal.ts";
import { renderPartitions, renderShuffleHeatMap, renderTimeline } from "./charts.ts";
import { renderStageGraph } from "./stage-graph.ts";
import { STYLE } from "./style.ts";
import { type Content, type Html, html, renderSection } from "./template.ts";

/** With more stages, only those with findings or notes are expanded. */
const MAX_EXPANDED_STAGES = 3;

/** The signature of a report. A file is overwritten only if it starts with this. */
export const PAGE_START = '<!doctype html>\n<html lang="en" data-generator="mapshard report">\n';

/** The page has no script, and its Content Security Policy blocks all external resources. */
export function renderPage(job: SavedJob): string {
  const isMultiStage = job.stages.length > 0;
  const startTime = job.startedAt.replace("T", " ").replace(/\.\d+Z$/, " UTC");
  const { markup } = html`<meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>${job.job} · mapshard</title>
    <style>${STYLE}</style>
    <main><p class="caption">mapshard report · ${startTime}</p><h1>${job.job}${!isMultiStage && formatStageName(job.name)}</h1>
    <p class="caption">${isMultiStage ? pluralize(job.stages.length + 1, "stage") : describePartitioning(job)}</p>
    ${renderTiles(job)}${renderStageGraph(job)}${isMultiStage ? renderStages(job) : renderStage(job, 0)}</main>`;
  return `${PAGE_START}${markup}\n</html>\n`;
}

/** `job.seconds` and `job.input` are totals for all stages, and `job.files` is the output of the final one. */
function renderTiles(job: SavedJob): Html {
  const { seconds, workers, input, files, partitions } = job;
  const stages = [...job.stages, job];
  const spilledBytes = sumBy(stages, ({ shuffle }) => shuffle.spilledBytes);
  const spilled = spilledBytes > 0 ? `${formatSize(spilledBytes)} spilled` : "none spilled";
  const pairCount = sumBy(partitions, ({ records }) => records);
  const skew = (maxOf(partitions, ({ records }) => records) * partitions.length) / pairCount;
  const renderTile = (name: string, value: string, detail: string) =>
    html`<div><dt>${name}</dt><dd><b>${value}</b>${detail}</dd></div>`;
  return html`<dl class="tiles">${[
    renderTile("Time", `${seconds.toFixed(2)} s`, pluralize(workers, "worker")),
    renderTile("Read", formatSize(input.bytes), pluralize(input.files, "file")),
    stages.some((stage) => stage.partitions.length > 0) &&
      renderTile("Shuffled", formatSize(sumBy(stages, ({ shuffle }) => shuffle.bytes)), spilled),
    renderTile("Written", formatSize(sumBy(files, (file) => file.bytes)), pluralize(files.length, "file")),
    stages.length === 1 &&
      partitions.length > 1 &&
      pairCount > 0 &&
      renderTile("Largest partition", `${formatCount(+skew.toFixed(skew < 10 ? 2 : 0))}×`, "the mean"),
  ]}</dl>`;
}

/** A link from the graph into a collapsed stage expands it. */
function renderStages(job: SavedJob): Content {
  return [...job.stages, job].map((stage, index, { length }) => {
    const isExpanded = length <= MAX_EXPANDED_STAGES || stage.findings.length + stage.notes.length > 0;
    return html`<details class="stage" ${isExpanded && html`open`}>
      <summary><h2>Stage ${index + 1} of ${length}${formatStageName(stage.name)}</h2><span class="caption">${describePartitioning(stage)}</span></summary>
      ${renderStage(stage, index)}
    </details>`;
  });
}

function renderStage(stage: SavedStage, index: number): Html {
  const renderers = [renderFindings, renderPartitions, renderShuffleHeatMap, renderTimeline, renderCounters];
  return html`<div id="stage-${index + 1}">${renderers.map((render) => render(stage))}</div>`;
}

function describePartitioning({ partitions, partitioner }: SavedStage): string {
  const partitionCount = partitions.length > 0 ? pluralize(partitions.length, "partition") : "Map only";
  return partitioner.called ? `${partitionCount}, by ${partitioner.name}` : partitionCount;
}

function renderFindings({ findings, notes }: SavedStage): Html {
  const cards = findings.map(
    ({ severity, title, evidence, remedy }) => html`<article data-severity="${severity}">
      <h3><span>${severity}</span> ${title}</h3><p>${evidence}</p><p class="muted">${remedy}</p>
    </article>`,
  );
  const paragraphs = notes.map((note) => html`<p class="muted">${note}</p>`);
  return renderSection("Findings", findings.length === 0 && "None.", [cards, paragraphs]);
}

function renderCounters({ counters }: SavedStage): Html {
  const rows = Object.entries(counters).map(
    ([name, count]) => html`<div><dt><code>${name}</code></dt><dd>${formatCount(count)}</dd></div>`,
  );
  return renderSection("Counters", false, html`<dl class="counters">${rows}</dl>`);
}
