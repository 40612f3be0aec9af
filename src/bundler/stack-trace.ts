import { readFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { escapeControlCharacters, formatPath } from "../util/formatting.ts";
import type { JobBundle } from "./bundle-job.ts";
import { SCRIPT_NAME } from "./job-script.ts";

/** It precedes the path of a function that a `Dataset` has restored. A coverage tool would mistake the path alone for the file. */
export const CAPTURED_SCRIPT_PREFIX = "captured:";

const FRAME = /^ {4}at (?:async )?(?:(.*?) \((.*):(\d+):(\d+)\)|(.*):(\d+):(\d+))$/gm;

/** A position in a source file. `line` and `column` count from 1. */
export interface SourcePosition {
  readonly path: string;
  readonly line: number;
  readonly column: number;
}

/** Returns the frames of `trace` that are in the user's code, source-mapped to their original files and lines. */
export function mapUserStackTrace(trace: string | undefined, bundle: JobBundle): string | undefined {
  if (bundle.isSnapshot) return trace;
  if (!trace || bundle.sourceMap === undefined) return undefined;
  const bundleMap = new SourceMap(JSON.parse(bundle.sourceMap));
  return formatStackTrace(trace, (position) => {
    const { path } = position;
    const original =
      path === SCRIPT_NAME
        ? mapPosition({ ...position, path: bundle.path }, bundleMap)
        : bundle.commonJsPaths?.has(path) && (mapPosition(position, loadSourceMap(path)) ?? position);
    return original && !isGenerated(original.path, path, bundle) ? original : undefined;
  });
}

/** Formats the frames of `trace` for which `findOriginal` returns a position. */
export function formatStackTrace(
  trace: string,
  findOriginal: (position: SourcePosition) => SourcePosition | undefined,
): string | undefined {
  const frames = parseStackTrace(trace).map(({ name, position }) => {
    const original = findOriginal(position);
    if (!original) return [];
    const location = `${formatPath(original.path)}:${original.line}:${original.column}`;
    const caller = name.replace(/^Object\.(<anonymous>)?| \[as \w+\]$/g, "");
    return escapeControlCharacters(`    at ${caller ? `${caller} (${location})` : location}`);
  });
  return frames.flat().join("\n") || undefined;
}

export function parseStackTrace(trace: string): { name: string; position: SourcePosition }[] {
  return Array.from(trace.matchAll(FRAME), ([, name = "", ...groups]) => {
    const [path, line, column] = groups.filter((group) => group !== undefined) as [string, string, string];
    return { name, position: { path, line: Number(line), column: Number(column) } };
  });
}

/** The bundle's entry, and the stubs of CommonJS files, are not the user's code. */
function isGenerated(originalPath: string, scriptName: string, { commonJsPaths }: JobBundle): boolean {
  return scriptName === SCRIPT_NAME && (originalPath.endsWith("<stdin>") || commonJsPaths!.has(originalPath));
}

export function mapPosition(
  { path, line, column }: SourcePosition,
  map: SourceMap | undefined,
): SourcePosition | undefined {
  const entry = map?.findEntry(line - 1, column - 1) ?? {};
  if (!("originalSource" in entry)) return undefined;
  const { originalSource, originalLine, originalColumn } = entry as import("node:module").SourceMapping;
  const source = originalSource.startsWith("file:")
    ? fileURLToPath(originalSource)
    : decodeURIComponent(originalSource.replace(/%(?![\da-f]{2})/gi, "%25"));
  return { path: resolve(dirname(path), source), line: originalLine + 1, column: originalColumn + 1 };
}

/**
 * Reads the inline or external source map of the file at `path`. An unreadable one must not hide the job's error.
 * @param url Default: the one in the file's `sourceMappingURL` comment.
 */
export function loadSourceMap(path: string, url?: string): SourceMap | undefined {
  try {
    const location = url ?? readFileSync(path, "utf8").match(/^\/\/# sourceMappingURL=(.+)$/m)![1]!;
    const [, base64] = location.split(";base64,");
    const json = base64 ? Buffer.from(base64, "base64") : readFileSync(resolve(dirname(path), location));
    return new SourceMap(JSON.parse(json.toString()));
  } catch {
    return undefined;
  }
}
