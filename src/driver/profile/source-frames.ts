// Moves the frames of a CPU profile from bundles and restored closures to their source files.
import { existsSync, readFileSync } from "node:fs";
import { findSourceMap, SourceMap } from "node:module";
import { dirname, isAbsolute, join, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { JobBundle } from "../../bundler/bundle-job.ts";
import { ENGINE_PATH, SCRIPT_NAME } from "../../bundler/job-script.ts";
import { CAPTURED_SCRIPT_PREFIX, loadSourceMap, mapPosition } from "../../bundler/stack-trace.ts";
import { type CallFrame, isNativeFrame } from "./cpu-profile.ts";

/** Starts the URL of each of mapshard's own frames. The path of a module under src/ follows it, or `generated`. */
export const ENGINE_URL_PREFIX = "mapshard:";
export const GENERATED_CODE_URL = `${ENGINE_URL_PREFIX}generated`;

/** For each chunk of the build, its modules in order. scripts/module-lines.js writes it. */
type ModuleLines = Record<string, [firstLine: number, path: string][]>;

/** Returns a function that gives each frame of the user's code a `file:` URL. */
export function createFrameMapper(bundle: JobBundle): (frame: CallFrame) => CallFrame {
  const engineDirectory = dirname(ENGINE_PATH);
  const moduleLines: ModuleLines = JSON.parse(readFileSync(join(engineDirectory, "module-lines.json"), "utf8"));
  const bundleMap = bundle.sourceMap === undefined ? undefined : new SourceMap(JSON.parse(bundle.sourceMap));
  const sourceMaps = new Map<string, SourceMap | undefined>();

  return (frame) => {
    if (frame.url === "") return isNativeFrame(frame) ? frame : { ...frame, url: GENERATED_CODE_URL };
    const isBundled = frame.url === SCRIPT_NAME;
    const path = isBundled ? bundleMap && bundle.path : toScriptPath(frame.url);
    if (path === undefined) return frame;
    if (dirname(path) === engineDirectory) {
      const module = moduleLines[relative(engineDirectory, path)]?.findLast(([line]) => line <= frame.lineNumber);
      return { ...frame, url: ENGINE_URL_PREFIX + (module?.[1] ?? ""), lineNumber: -1, columnNumber: -1 };
    }
    const sourceMap = isBundled
      ? bundleMap
      : sourceMaps.getOrInsertComputed(path, () => findSourceMap(path) ?? loadSourceMap(path));
    const position = { path, line: frame.lineNumber + 1, column: frame.columnNumber + 1 };
    const original = mapPosition(position, sourceMap);
    // The bundler's helpers and stubs have no file.
    if (isBundled && !(original && existsSync(original.path))) return frame;
    const { path: sourcePath, line, column } = original ?? position;
    return { ...frame, url: pathToFileURL(sourcePath).href, lineNumber: line - 1, columnNumber: column - 1 };
  };
}

/** Returns undefined for a script without a file, such as one of Node's own. */
function toScriptPath(url: string): string | undefined {
  const location = url.startsWith(CAPTURED_SCRIPT_PREFIX) ? url.slice(CAPTURED_SCRIPT_PREFIX.length) : url;
  if (location.startsWith("file:")) return fileURLToPath(location);
  return isAbsolute(location) ? location : undefined;
}
