import { basename } from "node:path";
import type { FileStatus, FileSystem } from "../file-system.ts";
import { createBrokenLinkError } from "../local/disk.ts";
import { isHidden } from "../output-layout.ts";
import { enumerateNames, isGlobstar, matchesName, parseGlob, type Segment } from "./pattern.ts";

/** Up to this many names are looked up one by one, which needs no permission to list their directory. */
const MAX_LOOKUPS = 16;

export type GlobFileSystem = Pick<FileSystem, "stat" | "list" | "resolveLinks" | "separator">;

export interface GlobResult {
  /** Files and directories, each once. */
  readonly matches: readonly FileStatus[];
  /** Names that start with `_` or `.`, which a wildcard would otherwise have matched. */
  readonly hiddenPaths: readonly string[];
}

/**
 * Returns the matches of `pattern`. Only directories that could contain a match are listed, and one that cannot be listed is an
 * error.
 */
export async function expandGlob(fileSystem: GlobFileSystem, pattern: string): Promise<GlobResult> {
  const search = new GlobSearch(fileSystem);
  const prefix = await findLiteralPrefix(fileSystem, pattern);
  for (const segments of parseGlob(pattern.slice(prefix.length), fileSystem.separator === "\\")) {
    // The leading names are one lookup, and so a root, a drive or a URL's authority needs no parsing here.
    let root = prefix;
    while (segments.length > 1) {
      const names = enumerateNames(segments[0]!, 1);
      if (names === undefined) break;
      root += `${names[0]}/`;
      segments.shift();
    }
    const directory = await fileSystem.stat(root || ".");
    if (directory) await search.visitRoot(directory, segments);
  }
  return { matches: [...search.matches.values()], hiddenPaths: [...search.hiddenPaths] };
}

/** A directory that exists is not a pattern, so `data [1]/*.csv` does not read `data 1/`. */
async function findLiteralPrefix(fileSystem: GlobFileSystem, pattern: string): Promise<string> {
  const beforeStar = pattern.split("*", 1)[0]!;
  const separators = fileSystem.separator === "\\" ? /[\\/]/g : /\//g;
  let longestPrefix = "";
  for (const { index } of beforeStar.matchAll(separators)) {
    const prefix = pattern.slice(0, index + 1);
    if (!/[?[{\\]/.test(prefix)) continue;
    if ((await fileSystem.stat(prefix))?.kind === "directory") longestPrefix = prefix;
    // Nothing exists below a missing directory, but the start of a UNC path is not one.
    else if (fileSystem.separator !== "\\") break;
  }
  return longestPrefix;
}

class GlobSearch {
  readonly matches = new Map<string, FileStatus>();
  readonly hiddenPaths = new Set<string>();
  private readonly fileSystem: GlobFileSystem;
  private segments: readonly Segment[] = [];
  private matchesOnlyDirectories = false;
  /** The real paths of the directories that `**` is inside, to detect a cycle of links. */
  private readonly ancestors = new Set<string>();

  constructor(fileSystem: GlobFileSystem) {
    this.fileSystem = fileSystem;
  }

  async visitRoot(root: FileStatus, segments: readonly Segment[]): Promise<void> {
    this.matchesOnlyDirectories = segments.at(-1)!.length === 0;
    this.segments = segments.filter((segment) => segment.length > 0);
    await this.visit(root, [0]);
  }

  /** `indexes` are the segments that may match next. There are several only after `**`. */
  private async visit(entry: FileStatus, indexes: readonly number[]): Promise<void> {
    const { segments } = this;
    if (this.isMatch(entry, indexes)) this.matches.set(entry.path, entry);
    if (entry.kind !== "directory") return;
    const active = new Set(indexes.filter((index) => index < segments.length));
    for (const index of active) if (index + 1 < segments.length && isGlobstar(segments[index]!)) active.add(index + 1);
    if (active.size === 0) return;

    const isRecursive = active.values().some((index) => isGlobstar(segments[index]!));
    const realPath = isRecursive ? this.fileSystem.resolveLinks?.(entry.path) : undefined;
    if (realPath === undefined) return this.visitChildren(entry.path, [...active]);
    if (this.ancestors.has(realPath)) return;
    this.ancestors.add(realPath);
    await this.visitChildren(entry.path, [...active]);
    this.ancestors.delete(realPath);
  }

  private async visitChildren(directory: string, indexes: readonly number[]): Promise<void> {
    const { fileSystem, segments } = this;
    const names = indexes.length === 1 ? enumerateNames(segments[indexes[0]!]!, MAX_LOOKUPS) : undefined;
    for (const name of names ?? []) {
      const child = await fileSystem.stat(`${directory}/${name}`);
      if (child) await this.visit(child, [indexes[0]! + 1]);
    }
    if (names) return;

    const isCandidate = (name: string) => indexes.some((index) => matchesName(segments[index]!, name));
    for (const child of await fileSystem.list(directory, isCandidate)) {
      const name = basename(child.path);
      const next = this.advance(indexes, name, isHidden(name));
      // The link's target may be a directory with matches, as on a disk that is not mounted.
      if (child.kind === "broken-link" && next.some((index) => !indexes.includes(index)))
        throw createBrokenLinkError(child.path);
      if (next.length > 0) await this.visit(child, next);
      else if (isHidden(name)) this.recordHidden(child, this.advance(indexes, name, false));
    }
  }

  private advance(indexes: readonly number[], name: string, requiresLiteralStart: boolean): number[] {
    return indexes.flatMap((index) => {
      const segment = this.segments[index]!;
      if (!matchesName(segment, name, requiresLiteralStart)) return [];
      if (!isGlobstar(segment)) return [index + 1];
      return index + 1 === this.segments.length ? [index, index + 1] : [index];
    });
  }

  private isMatch({ kind }: FileStatus, indexes: readonly number[]): boolean {
    return indexes.includes(this.segments.length) && (kind === "directory" || !this.matchesOnlyDirectories);
  }

  private recordHidden(entry: FileStatus, indexes: readonly number[]): void {
    if (entry.kind === "directory" ? indexes.length > 0 : this.isMatch(entry, indexes))
      this.hiddenPaths.add(entry.path);
  }
}
