import { execFile } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import type { DirectoryEntry } from "../../storage/file-system.ts";
import type { FileSystemRegistry } from "../../storage/file-system-registry.ts";
import { copyTree } from "../../storage/file-utils.ts";
import { createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import type { CacheEntries } from "./command-line.ts";

/**
 * Localizes `files` and `archives`, each `PATH` or `PATH#NAME`, in a new directory. Files are copied and not linked, so
 * that they can be made executable and so that a script finds the others in its own directory.
 */
export async function localizeCacheEntries(
  { files, archives }: CacheEntries,
  fileSystems: FileSystemRegistry,
  scratchDirectory: string,
): Promise<string | undefined> {
  if (files.length + archives.length === 0) return undefined;
  const directory = join(scratchDirectory, "shipped");
  mkdirSync(directory);
  for (const entry of new Set(files)) await copyEntry(fileSystems, ...resolveCacheEntry(entry, directory));
  for (const [index, entry] of [...new Set(archives)].entries()) {
    const [path, target] = resolveCacheEntry(entry, directory);
    const archive = join(scratchDirectory, `archive-${index}`);
    await copyEntry(fileSystems, path, archive);
    await extractArchive(path, archive, target);
  }
  return directory;
}

/** Lists the files that `localizeCacheEntries` reads, including the contents of directories. */
export async function listCacheFiles(
  { files, archives }: CacheEntries,
  fileSystems: FileSystemRegistry,
): Promise<string[]> {
  const paths: string[] = [];
  for (const entry of [...files, ...archives]) {
    const source = entry.split("#", 1)[0]!;
    const fileSystem = await fileSystems.get(source);
    const visit = async ({ path, kind }: DirectoryEntry): Promise<void> => {
      if (kind !== "directory") paths.push(path);
      else for (const child of await fileSystem.list(path)) await visit(child);
    };
    const root = await fileSystem.stat(source);
    if (root) await visit(root);
  }
  return paths;
}

function resolveCacheEntry(entry: string, directory: string): [path: string, target: string] {
  const [path = "", name = basename(path)] = entry.split("#");
  if (/^\.{0,2}$|\//.test(name))
    throw createUsageError(`Cannot ship ${entry}: ${formatValue(name)} is not a valid file name.`);
  if (existsSync(join(directory, name)))
    throw createUsageError(`Two shipped files have the name ${formatValue(name)}.`, "Rename one with PATH#NAME.");
  return [path, join(directory, name)];
}

async function copyEntry(fileSystems: FileSystemRegistry, path: string, target: string): Promise<void> {
  const fileSystem = await fileSystems.get(path);
  if ((await fileSystem.stat(path)) === undefined) throw createUsageError(`The file to ship, ${path}, does not exist.`);
  await copyTree(fileSystems, path, target, { mode: 0o755 });
}

async function extractArchive(path: string, archive: string, target: string): Promise<void> {
  const isZip = /\.(zip|jar)$/i.test(path);
  if (!isZip && !/\.(tar|tar\.gz|tgz)$/i.test(path))
    throw createUsageError(`Cannot extract ${path}.`, "Supported extensions: .zip, .jar, .tar, .tar.gz, .tgz.");
  mkdirSync(target);
  const [tool, ...args] = isZip ? ["unzip", "-qo", archive, "-d", target] : ["tar", "-xf", archive, "-C", target];
  await promisify(execFile)(tool!, args).catch(({ stderr, message }) => {
    throw createUsageError(`Cannot extract ${path} with ${tool}: ${String(stderr || message).trim()}`);
  });
}
