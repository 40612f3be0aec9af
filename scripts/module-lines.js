// A Rolldown plugin that writes dist/module-lines.json: for each chunk, the line at which each module starts. A CPU profile
// has only positions in chunks, and src/driver/profile/ attributes time by module.
import { SourceMap } from "node:module";

export const moduleLines = {
  name: "module-lines",
  outputOptions: (options) => ({ ...options, sourcemap: "hidden", sourcemapExcludeSources: true }),
  generateBundle(_, bundle) {
    const modulesByChunk = {};
    for (const { type, fileName, code, map } of Object.values(bundle)) {
      if (fileName.endsWith(".map")) delete bundle[fileName];
      else if (type === "chunk" && map) modulesByChunk[fileName] = listModuleStarts(code, map);
    }
    this.emitFile({ type: "asset", fileName: "module-lines.json", source: JSON.stringify(modulesByChunk) });
  },
};

/** Returns `[line, path]` for each module. Lines count from 0, and paths are relative to src/. */
function listModuleStarts(code, map) {
  const sourceMap = new SourceMap(JSON.parse(map.toString()));
  const starts = [];
  for (const [line, text] of code.split("\n").entries()) {
    const path = sourceMap.findEntry(line, text.length).originalSource?.replace("../src/", "");
    if (path !== undefined && path !== starts.at(-1)?.[1]) starts.push([line, path]);
  }
  return starts;
}
