import { describeMachine, findResult, formatNumber, REFERENCE_ENGINE } from "./results.js";

/** The engines whose best time is the target. */
const PEER_ENGINES = ["duckdb", "polars", "pool"];

const formatRatio = (ratio) => `${formatNumber(ratio)}×`;
const computeGeometricMean = (numbers) => Math.exp(numbers.reduce((sum, n) => sum + Math.log(n), 0) / numbers.length);

/** Renders `results` as Markdown tables, padded to align in a terminal. */
export function renderTables(results) {
  const { machine, engines, runs, scale, seed, date } = results;
  const rows = buildRows(results.workloads);
  const groups = groupRowsByVariant(rows);
  const formatUsage = ({ peakBytes, cpuSeconds, seconds }) =>
    `${Math.round(peakBytes / 2 ** 20)} MiB, ${Math.round((100 * cpuSeconds) / seconds / machine.cores)}%`;
  return [
    `Wall seconds, best of ${runs}.${rows.some((row) => row.reference) ? ` In parentheses, as a multiple of ${REFERENCE_ENGINE}'s.` : ""}`,
    renderMarkdownTable([
      ["workload", ...rows.map((row) => row.label), ...groups.map((group) => group.label)],
      ...engines.map((engine) => buildTimeColumn(rows, engine)),
      [
        "fastest peer",
        ...rows.map((row) => formatPeerRatio([row])),
        ...groups.map(({ members }) => formatPeerRatio(members)),
      ],
      ["ratio to baseline", ...rows.map((row) => row.baselineRatio)],
    ]),
    "Peak memory, and CPU utilization of all cores.",
    renderMarkdownTable([
      ["workload", ...rows.map((row) => row.label)],
      ...engines.map(({ name, title }) => [
        title,
        ...rows.map((row) => row.getResult(name) && formatUsage(row.getResult(name))),
      ]),
    ]),
    `${describeMachine(machine)}, ${Math.round(machine.memoryBytes / 2 ** 30)} GiB, Node ${machine.node}; ` +
      `scale ${scale}, seed ${seed}; ${date.slice(0, 10)}.\n` +
      `${engines.map(({ title, version }) => `${title} ${version}`).join(", ")}.`,
  ].join("\n\n");
}

/** Builds a row for each mapshard variant of each workload. Other engines' results repeat in each of those rows. */
function buildRows(workloads) {
  return workloads.flatMap((result) => {
    const variants = result.implementations.filter(({ engine }) => engine === REFERENCE_ENGINE);
    const base = workloads.find(({ name }) => name === result.baseline) ?? result;
    const baseline = findResult(base, REFERENCE_ENGINE);
    return (variants.length > 0 ? variants : [undefined]).map((reference) => ({
      label: reference?.variant ? `${result.name}, ${reference.variant}` : result.name,
      reference,
      baselineRatio: baseline === reference ? undefined : formatRatio(reference.seconds / baseline.seconds),
      isInMean: !result.startup,
      getResult: (engine) => findResult(result, engine, reference?.variant),
    }));
  });
}

/** Groups rows by variant for the geometric means. Groups of one row are omitted. */
function groupRowsByVariant(rows) {
  const includedRows = rows.filter((row) => row.isInMean);
  return [...new Set(includedRows.map((row) => row.reference?.variant))]
    .map((variant) => ({ variant, members: includedRows.filter((row) => row.reference?.variant === variant) }))
    .filter(({ members }) => members.length > 1)
    .map(({ variant, members }) => ({ label: `**geometric mean${variant ? `, ${variant}` : ""}**`, members }));
}

/** The geometric mean of the fastest peer's time over mapshard's. Undefined unless each row has several peers. */
function formatPeerRatio(rows) {
  const ratios = rows.map(({ reference, getResult }) => {
    const peerSeconds = PEER_ENGINES.flatMap((engine) => getResult(engine)?.seconds ?? []);
    return reference && peerSeconds.length > 1 ? Math.min(...peerSeconds) / reference.seconds : undefined;
  });
  return ratios.includes(undefined) ? undefined : formatRatio(computeGeometricMean(ratios));
}

function buildTimeColumn(rows, { name, title }) {
  // Formats the geometric mean of `members`. The cell is empty if the engine lacks a result for any of them.
  const formatCell = (members) => {
    if (!members.every((row) => row.getResult(name))) return undefined;
    const seconds = computeGeometricMean(members.map((row) => row.getResult(name).seconds));
    if (name === REFERENCE_ENGINE || !members.every((row) => row.reference)) return formatNumber(seconds);
    return `${formatNumber(seconds)} (${formatRatio(seconds / computeGeometricMean(members.map((row) => row.reference.seconds)))})`;
  };
  return [
    title,
    ...rows.map((row) => formatCell([row])),
    ...groupRowsByVariant(rows).map(({ members }) => formatCell(members)),
  ];
}

/** The first cell of each column is its heading. Empty columns are omitted, and all but the first are right-aligned. */
function renderMarkdownTable(columns) {
  const nonEmptyColumns = columns.filter((column) => column.slice(1).some(Boolean));
  const widths = nonEmptyColumns.map((column) => Math.max(...column.map((cell) => cell?.length ?? 0)));
  const formatLine = (cells) => `| ${cells.join(" | ")} |`;
  const padCell = (cell, i) => (i === 0 ? cell.padEnd(widths[i]) : cell.padStart(widths[i]));
  const [heading, ...body] = nonEmptyColumns[0].map((_, row) =>
    formatLine(nonEmptyColumns.map((column, i) => padCell(column[row] ?? "", i))),
  );
  const separator = formatLine(widths.map((width, i) => "-".repeat(width - 1) + (i === 0 ? "-" : ":")));
  return [heading, separator, ...body].join("\n");
}
