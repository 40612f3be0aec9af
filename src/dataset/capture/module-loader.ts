// The `require` and `import()` of restored functions: Node's own, or in a cluster those of the bundle.
import { createRequire } from "node:module";
import { getNodeResolver } from "../../bundler/module-runtime.ts";
import type { ModuleLoad } from "./function-encoder.ts";

/** For each `ModuleLoad`, by `getLoadKey`, a function that loads its module from a cluster's bundle. */
export type BundledModules = ReadonlyMap<string, () => unknown>;

/** Creates the `require` and the `import()` of the file at a path. */
export interface ModuleLoader {
  createRequire(path: string): (specifier: string) => unknown;
  createImport(path: string): (specifier: string, options?: ImportCallOptions) => Promise<unknown>;
}

/** Node loads a module that is not in `bundledModules`. */
export function createModuleLoader(bundledModules: BundledModules): ModuleLoader {
  const findModule = (kind: ModuleLoad["kind"], path: string, specifier: string) =>
    bundledModules.get(getLoadKey({ kind, path, specifier }));
  return {
    createRequire(path) {
      const nodeRequire = createRequire(path);
      return Object.assign(
        (specifier: string) => (findModule("require", path, specifier) ?? nodeRequire)(specifier),
        nodeRequire,
      );
    },
    createImport: (path) => async (specifier, options) =>
      findModule("dynamicImport", path, specifier)?.() ?? getNodeResolver(path).import(specifier, options),
  };
}

export function getLoadKey({ kind, path, specifier }: Omit<ModuleLoad, "variable">): string {
  return [kind, path, specifier].join("\n");
}
