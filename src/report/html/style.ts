import { html } from "./template.ts";

export const STYLE = html`
  :root {
    color-scheme: light dark;
    --background: #fff; --card: #f5f6f8; --border: #e1e4ea; --text: #191d24; --muted: #5a6372;
    --rank0: #1d4ed8; --rank1: #4f83ee; --rank2: #8db1f6; --rest: #cbd8ee;
    --map: #2563eb; --reduce: #0b7d70; --merge: #8347d9; --warning: #a84d06; --on-colour: #fff;
  }
  @media (prefers-color-scheme: dark) {
    :root {
      --background: #101318; --card: #1a1e26; --border: #2a303b; --text: #e8ebf0; --muted: #9aa4b4;
      --rank0: #9cc0ff; --rank1: #5b8ff0; --rank2: #3c66b8; --rest: #33425e;
      --map: #76a5fa; --reduce: #45c4b0; --merge: #b794f6; --warning: #f2ab4e; --on-colour: #101318;
    }
  }
  * { box-sizing: border-box; margin: 0; padding: 0; print-color-adjust: exact; }
  body { background: var(--background); color: var(--text); font: 14px/1.5 Inter, system-ui, sans-serif; }
  main { max-width: 1040px; margin: auto; padding: 32px 24px 48px; overflow-wrap: anywhere; }
  code { font: 0.92em ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; }
  h1 { font-size: 28px; line-height: 1.3; letter-spacing: -0.02em; }
  h2 { font-size: 17px; letter-spacing: -0.01em; }
  section { margin-top: 32px; }
  .stage { border-top: 1px solid var(--border); }
  section + .stage { margin-top: 32px; }
  .stage > summary { padding: 10px 0; cursor: pointer; }
  .stage > summary h2 { display: inline; margin: 0 12px 0 4px; }
  .stage > div { padding: 0 0 32px 18px; scroll-margin-top: 56px; }
  .stage section:first-child { margin-top: 4px; }
  .stage section h2 { font-size: 15px; }
  td, dd, .legend { font-variant-numeric: tabular-nums; }
  .caption, .muted, .legend, .axis, .timeline, dt, thead { color: var(--muted); }
  .legend, .axis, .timeline, thead { font-size: 12px; }
  .scroll { overflow-x: auto; margin-top: 8px; }

  .tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(140px, 1fr)); gap: 10px; margin-top: 18px; }
  .tiles div, article { background: var(--card); border-radius: 8px; padding: 12px 16px; }
  .tiles dt, .tiles dd { color: var(--muted); font-size: 12px; }
  .tiles b { display: block; color: var(--text); font-size: 22px; font-weight: 600; }

  article { --accent: var(--map); margin: 10px 0; box-shadow: inset 3px 0 var(--accent); }
  article[data-severity="warning"] { --accent: var(--warning); }
  article p { margin-top: 2px; }
  h3 { font-size: 14px; }
  h3 span { color: var(--accent); font-size: 11px; letter-spacing: 0.06em; margin-right: 6px; text-transform: uppercase; }

  table { width: 100%; min-width: 640px; border-collapse: collapse; }
  th, td { font-weight: 400; text-align: right; white-space: nowrap; }
  th:first-child, .wide { text-align: left; }
  .stages :is(th, td) { padding: 0 0 0 20px; }
  .stages th:nth-child(2):not([scope]), .stages th[scope] { padding-left: 6px; text-align: left; }
  .stages a { display: block; width: max-content; max-width: 26ch; overflow: hidden; color: inherit; text-decoration: none; text-overflow: ellipsis; }
  .stages a:hover { text-decoration: underline; }
  .stages b { display: inline-block; min-width: 2.4ch; font-weight: 600; }
  .stages .graph { padding: 0; vertical-align: top; }
  .graph svg { display: block; }
  .graph path { fill: none; stroke: var(--muted); stroke-width: 1.5; }
  .graph .broadcast { stroke-dasharray: 3 3; }
  .graph circle { fill: var(--text); }
  .duration { position: relative; height: 14px; min-width: 120px; overflow: hidden; border-radius: 3px; background: var(--card); }
  .duration div { position: absolute; display: flex; height: 100%; min-width: 2px; background: var(--reduce); }
  .partitions tr { border-bottom: 1px solid var(--border); }
  .partitions :is(th, td) { padding: 8px 0 8px 22px; vertical-align: top; }
  .partitions th:first-child { padding-left: 0; }
  .partitions tbody th code { display: block; width: max-content; max-width: 32ch; padding-top: 2px; white-space: normal; }
  .wide { width: 100%; }
  .bar { display: flex; height: 14px; min-width: 2px; margin: 4px 0 5px; border-radius: 3px; overflow: hidden; }
  .bar, .legend i, .columns i { background: var(--rest); }
  .legend { display: flex; flex-wrap: wrap; gap: 0 14px; list-style: none; white-space: normal; }
  .legend i { display: inline-block; width: 8px; height: 8px; margin-right: 5px; border-radius: 2px; }
  .legend code { color: var(--text); white-space: pre-wrap; }
  i.rank0 { background: var(--rank0); }
  i.rank1 { background: var(--rank1); }
  i.rank2 { background: var(--rank2); }

  .axis { display: flex; justify-content: space-between; gap: 16px; margin: 4px 0; }
  .caption + .axis { margin-top: 12px; }
  .columns { display: flex; height: 160px; border-top: 1px dashed var(--border); border-bottom: 1px solid var(--muted); }
  .columns div { position: relative; flex: 1; }
  .columns div:hover { background: var(--card); }
  .columns i { position: absolute; bottom: 0; width: max(1px, 100% - 1px); min-height: 1px; }
  .columns i:first-child, .axis .legend i:not(.rank1) { background: var(--rank2); }

  .heat-map { table-layout: fixed; }
  .heat-map th:first-child { width: 150px; color: var(--muted); font-size: 12px; overflow: hidden; }
  .heat-map:not(.dense) :is(td, th + th) { padding: 5px 6px; border: 2px solid var(--background); font-size: 12px; text-align: center; }
  .heat-map td { --max-opacity: 0.5; background: color-mix(in srgb, var(--rank1) calc(8% + var(--heat) * var(--max-opacity)), var(--background)); }
  .heat-map.dense td { --max-opacity: 0.92; height: 22px; border-bottom: 1px solid var(--background); }
  .heat-map td.empty { background: none; color: var(--muted); }

  .timeline { display: grid; grid-template-columns: auto 1fr auto; gap: 4px 14px; align-items: center; margin-top: 10px; }
  .track, .ticks { position: relative; height: 24px; }
  .track { background: var(--card); border-radius: 3px; }
  .track i {
    position: absolute; height: 100%; min-width: 1px; overflow: hidden; border-radius: 3px;
    color: var(--on-colour); font-style: normal; line-height: 24px; text-overflow: ellipsis; text-indent: 6px; white-space: nowrap;
    box-shadow: inset -0.5px 0 var(--background);
  }
  i[data-kind] { background: var(--muted); }
  i[data-kind="map"] { background: var(--map); }
  i[data-kind="reduce"] { background: var(--reduce); }
  i[data-kind="merge"], i[data-kind="compress"] { background: var(--merge); }
  .ticks span { position: absolute; transform: translateX(-50%); white-space: nowrap; }

  .counters { columns: 300px; column-gap: 40px; margin-top: 6px; }
  .counters div { display: flex; justify-content: space-between; gap: 16px; padding: 5px 0; border-bottom: 1px solid var(--border); break-inside: avoid; }
  .counters dd { white-space: nowrap; }
  @media (max-width: 600px) { .ticks span:nth-child(even) { display: none; } }
`;
