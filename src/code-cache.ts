// Loads the engine's chunks from V8 bytecode that the build saved. Compiling them would take a third of a small job, in
// each process and thread. Bytecode is valid for one V8 version and set of flags; with any other, the source is compiled.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire, Module } from "node:module";
import { dirname, join } from "node:path";
import { cachedDataVersionTag } from "node:v8";
import { runInThisContext, Script } from "node:vm";

const nodeRequire = createRequire(import.meta.filename);
/** A test runner may load mapshard in a `vm` context, with its own built-in classes. A `Script` would run outside it. */
const isSandboxed = runInThisContext("Object") !== Object;
const chunks = new Map<string, { exports: object }>();

const getChunkPath = (name: string) => join(import.meta.dirname, name);
const getCachePath = (name: string) => join(import.meta.dirname, "bytecode", String(cachedDataVersionTag()), name);

export function compileChunk(name: string, cachedData?: Buffer): Script {
  const filename = getChunkPath(name);
  return new Script(Module.wrap(readFileSync(filename, "latin1")), { filename, cachedData });
}

/** The `require` of every chunk. `specifier` is a package, or a chunk as `./NAME`. */
export function requireChunk(specifier: string): unknown {
  if (isSandboxed || !specifier.startsWith("./")) return nodeRequire(specifier);
  if (!chunks.has(specifier)) {
    const cachePath = getCachePath(specifier);
    const script = compileChunk(specifier, existsSync(cachePath) ? readFileSync(cachePath) : undefined);
    const { exports } = chunks.getOrInsert(specifier, { exports: {} });
    script.runInThisContext()(
      exports,
      requireChunk,
      chunks.get(specifier),
      getChunkPath(specifier),
      import.meta.dirname,
    );
  }
  return chunks.get(specifier)!.exports;
}

/** Saves the bytecode of `script` for the current flags. */
export function saveBytecode(name: string, script: Script): void {
  mkdirSync(dirname(getCachePath(name)), { recursive: true });
  writeFileSync(getCachePath(name), script.createCachedData());
}
