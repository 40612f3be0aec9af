import { describeMachine, findResult, REFERENCE_ENGINE } from "./results.js";

// These colors are legible on light and dark backgrounds: an embedded SVG cannot detect the page's theme.
const TEXT_COLOR = "#727c88";
const ACCENT_COLOR = "#2f7de1";

const NAMES_WIDTH = 96;
const PANEL_WIDTH = 156;
const MAX_BAR_WIDTH = 112;
const ROW_HEIGHT = 24;
const FIRST_ROW_Y = 68;

const escapeXml = (content) => String(content).replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const renderText = (x, y, content, style = "") =>
  `<text x="${x}" y="${y}"${style && ` ${style}`}>${escapeXml(content)}</text>`;
const getEmphasisStyle = (engine) => (engine === REFERENCE_ENGINE ? `fill="${ACCENT_COLOR}" font-weight="600"` : "");
const getRowY = (row) => FIRST_ROW_Y + row * ROW_HEIGHT;

/** Renders throughput as an SVG with a panel per workload and a bar per engine. All bars share one scale from zero. */
export function renderChart({ workloads: results, engines, machine }) {
  const workloads = results.filter((result) => !result.startup);
  const getThroughput = (result, engine) => result.inputBytes / 1e6 / findResult(result, engine).seconds;
  const maxThroughput = Math.max(
    ...workloads.flatMap((w) => w.implementations.map(({ engine }) => getThroughput(w, engine))),
  );

  const renderBar = (result, engine, x, y) => {
    const length = Math.max(1, Math.round((MAX_BAR_WIDTH * getThroughput(result, engine)) / maxThroughput));
    const fillStyle = engine === REFERENCE_ENGINE ? `fill="${ACCENT_COLOR}"` : 'opacity="0.55"';
    return [
      `<rect x="${x}" y="${y - 12}" width="${length}" height="15" rx="2" ${fillStyle}/>`,
      renderText(x + length + 5, y, getThroughput(result, engine).toFixed(0), getEmphasisStyle(engine)),
    ];
  };
  const renderPanel = (result, column) => {
    const x = NAMES_WIDTH + column * PANEL_WIDTH;
    return [
      renderText(x, getRowY(-1), result.name, 'font-weight="600"'),
      ...engines.flatMap(({ name }, row) => (findResult(result, name) ? renderBar(result, name, x, getRowY(row)) : [])),
    ];
  };

  const title = `Megabytes of input per second, on ${describeMachine(machine)}. Longer is faster.`;
  const width = NAMES_WIDTH + Math.max(workloads.length, 4) * PANEL_WIDTH;
  const height = getRowY(engines.length) - 12;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" ` +
      `role="img" font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="${TEXT_COLOR}">`,
    `<title>${escapeXml(title)}</title>`,
    renderText(0, 14, title),
    ...engines.map(({ name, title }, row) => renderText(0, getRowY(row), title, getEmphasisStyle(name))),
    ...workloads.flatMap(renderPanel),
    "</svg>\n",
  ].join("\n");
}
