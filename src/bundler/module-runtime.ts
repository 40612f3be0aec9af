import { readFileSync } from "node:fs";
import { createRequire, isBuiltin, registerHooks } from "node:module";
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { compileFunction } from "node:vm";

/** The variable through which a bundled script reaches its `ModuleRuntime`. */
export const RUNTIME_NAME = "__mapshard";

/** Replaces the keyword in `import(…)`. It has the same length, so that columns in stack traces do not change. */
export const IMPORT_NAME = "$load$";

/** Matches `import(…)`, except in JSDoc and line comments. */
export const IMPORT_CALL = /^(?![ \t]*(\* |\/\/|\/\*\* @)).*\bimport\s*\(/m;

/** For each specifier that occurs as a literal in a CommonJS file, a function that loads its target from the bundle. */
interface BundledDependencies {
  readonly required: ReadonlyMap<string, () => unknown>;
  readonly imported: ReadonlyMap<string, () => Promise<unknown>>;
}

const NO_DEPENDENCIES: BundledDependencies = { required: new Map(), imported: new Map() };

type CommonJsFunction = (...parameters: unknown[]) => void;

/** Returns undefined if `source` is not valid CommonJS, which is how Node detects an ES module too. */
export function compileCommonJs(source: string, path: string): CommonJsFunction | undefined {
  const parameters = ["exports", "require", "module", "__filename", "__dirname", IMPORT_NAME];
  try {
    return compileFunction(source, parameters, { filename: path }) as CommonJsFunction;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** By path. An entry depends only on its `source`, so runs can share it. */
const compiledModules = new Map<string, { source: string; evaluate: CommonJsFunction | undefined }>();

/** Memoizes `compileCommonJs`, so that all evaluations on a thread share the optimized code. */
function getCompiledModule(source: string, path: string): CommonJsFunction | undefined {
  if (compiledModules.get(path)?.source !== source)
    compiledModules.set(path, { source, evaluate: compileCommonJs(source, path) });
  return compiledModules.get(path)!.evaluate;
}

/**
 * The services of Node's module system, for one evaluation of a bundle. ES modules are linked into the bundle's own
 * strict scope. Each CommonJS file is compiled separately, so that it keeps its sloppy mode, its file name and its `require`.
 */
export class ModuleRuntime {
  /** The job file's exports, once the script has set them. */
  jobExports: object = {};
  /** Loads what is never bundled: mapshard, or one of Node's own modules. */
  readonly loadHostModule: (specifier: string) => unknown;
  /** `JobScript.data`. */
  readonly data: Uint8Array | undefined;
  private readonly instances = new Map<string, { exports: unknown }>();

  constructor(loadHostModule: (specifier: string) => unknown, data?: Uint8Array) {
    this.loadHostModule = loadHostModule;
    this.data = data;
  }

  /** Loads a file that cannot be bundled, such as a native addon. Node keeps one instance for each thread. */
  requireFile(path: string): unknown {
    return createRequire(path)(path);
  }

  readonly createImportMeta = createImportMeta;

  /** The `import()` of the file at `path`. */
  createImport(path: string, { imported } = NO_DEPENDENCIES) {
    return async (specifier: string, options?: ImportCallOptions) =>
      (imported.get(specifier) ?? (() => getNodeResolver(path).import(specifier, options)))();
  }

  /** The `require` of the file at `path`. */
  createRequire(path: string, { required } = NO_DEPENDENCIES): NodeJS.Require {
    const nodeRequire = createRequire(path);
    const require = (specifier: string) => {
      if (specifier === "mapshard" || isBuiltin(specifier)) return this.loadHostModule(specifier);
      const loadBundled = required.get(specifier);
      return loadBundled ? loadBundled() : this.requireUnbundled(nodeRequire.resolve(specifier));
    };
    return Object.assign(require, nodeRequire);
  }

  /** Evaluates a CommonJS file into `module`, unless a computed `require` has already loaded it. */
  runCommonJs(module: { exports: unknown }, path: string, source: string, dependencies?: BundledDependencies): void {
    const instance = this.instances.get(path);
    if (instance) {
      module.exports = instance.exports;
      return;
    }
    const require = this.createRequire(path, dependencies);
    const directory = dirname(path);
    this.instances.set(path, Object.assign(module, { id: path, filename: path, path: directory, require }));
    const { exports } = module;
    const importModule = this.createImport(path, dependencies);
    getCompiledModule(source, path)!.call(exports, exports, require, module, path, directory, importModule);
  }

  /** A file with a computed name, such as a plugin or a locale, must see the bundle's instance of its package. */
  private requireUnbundled(path: string): unknown {
    if (!this.instances.has(path) && /\.c?js$/.test(path)) {
      const source = readFileSync(path, "utf8");
      // Only the bundler can redirect an `import()`, so Node loads a file that has one.
      if (!IMPORT_CALL.test(source) && getCompiledModule(source, path)) this.runCommonJs({ exports: {} }, path, source);
    }
    return this.instances.has(path) ? this.instances.get(path)!.exports : this.requireFile(path);
  }
}

export function createImportMeta(path: string): ImportMeta {
  const resolve = (specifier: string) => getNodeResolver(path).resolve(specifier);
  return { dirname: dirname(path), filename: path, main: false, resolve, url: pathToFileURL(path).href };
}

interface NodeResolver {
  resolve(specifier: string): string;
  import(specifier: string, options?: ImportCallOptions): Promise<unknown>;
}

/** Node resolves an import only from inside an ES module, so this loads a generated one beside `path`. */
export function getNodeResolver(path: string): NodeResolver {
  const url = pathToFileURL(`${path}.resolver.mjs`).href;
  const source = "export default { resolve: import.meta.resolve, import: (name, options) => import(name, options) };";
  const generated = { url, source, format: "module", shortCircuit: true };
  const hooks = registerHooks({
    resolve: (specifier, context, next) => (specifier === url ? generated : next(specifier, context)),
    load: (target, context, next) => (target === url ? generated : next(target, context)),
  });
  using _deregistration = { [Symbol.dispose]: () => hooks.deregister() };
  return createRequire(path)(url).default;
}
