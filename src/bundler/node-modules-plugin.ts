// The esbuild plugin that makes a bundled file behave as it does under Node. `ModuleRuntime` is its run-time half.
import { readFile } from "node:fs/promises";
import { builtinModules } from "node:module";
import { extname } from "node:path";
import { pathToFileURL } from "node:url";
import type { Loader, OnLoadResult, Plugin, PluginBuild } from "esbuild";
import { compileCommonJs, IMPORT_CALL, IMPORT_NAME, RUNTIME_NAME } from "./module-runtime.ts";

/** The members of this global that are used here. TypeScript declares it only in its DOM library. */
declare const WebAssembly: {
  compile(bytes: Uint8Array): Promise<object>;
  Module: { exports(module: object): { name: string }[] };
};

const toLiteral = JSON.stringify;

const IMPORT_META = "__mapshard_importMeta";

/** esbuild's replacements for a module's references to its own location. Each module that needs `IMPORT_META` declares its own. */
export const LOCATION_DEFINES = {
  "import.meta": IMPORT_META,
  __filename: `${IMPORT_META}.filename`,
  __dirname: `${IMPORT_META}.dirname`,
};

const HOST_MODULE = new RegExp(`^(mapshard|node:.*|${builtinModules.join("|")})$`);
const USES_LOCATION = /\bimport\s*\.\s*meta\b|__filename|__dirname/;
/** An `import()` whose argument is not just one string. */
const COMPUTED_IMPORT = /\bimport\s*\((?!\s*("[^"]*"|'[^']*')\s*[,)])/;
/** It also matches in comments, which only adds modules that are never evaluated. */
const LITERAL_REQUIRE = /\brequire\s*\(\s*(["'`])([^"'`\\\n]+)\1\s*\)/g;

/** Paths that the plugin collects during a build. */
export interface BundledFiles {
  /** CommonJS files, which appear in stack traces under their own paths. */
  readonly commonJsPaths: Set<string>;
  /** Files that stay outside the bundle, and so exist only on this machine. */
  readonly localPaths: Set<string>;
}

export function createNodeModulesPlugin(files: BundledFiles): Plugin {
  return {
    name: "node-modules",
    setup(build) {
      // The script cannot have import statements, so these imports become calls of `loadHostModule`.
      build.onResolve({ filter: HOST_MODULE }, ({ path }) => ({ path, namespace: "host" }));
      build.onLoad({ filter: /./, namespace: "host" }, ({ path }) => ({
        contents: `module.exports = ${RUNTIME_NAME}.loadHostModule(${toLiteral(path)});`,
      }));
      build.onLoad({ filter: /\.[cm]?[jt]sx?$/, namespace: "file" }, async ({ path }) => {
        const source = await readFile(path, "utf8");
        if (!/\.c?js$/.test(path) || !compileCommonJs(source, path)) return loadEsModule(path, source, build);
        files.commonJsPaths.add(path);
        return loadCommonJs(path, source);
      });
      build.onLoad({ filter: /\.(node|wasm)$/, namespace: "file" }, ({ path }) => {
        files.localPaths.add(path);
        return path.endsWith(".wasm") ? loadWebAssembly(path) : loadAddon(path);
      });
    },
  };
}

/** Returns undefined, for esbuild to load the file itself, unless the module depends on its own location. */
async function loadEsModule(path: string, source: string, { esbuild }: PluginBuild): Promise<OnLoadResult | undefined> {
  let contents = source;
  let loader = extname(path).replace(/^\.[cm]?/, "") as Loader;
  let prelude = USES_LOCATION.test(source)
    ? `var ${IMPORT_META} = ${RUNTIME_NAME}.createImportMeta(${toLiteral(path)});`
    : "";
  if (COMPUTED_IMPORT.test(source)) {
    // acorn parses only JavaScript, so TypeScript is compiled first.
    const { outputFiles } = await esbuild.build({
      entryPoints: [path],
      outfile: `${path}.js`,
      write: false,
      target: "node26",
      sourcemap: "inline",
      logLevel: "silent",
    });
    const calls = await findImportCalls(outputFiles[0]!.text, "module");
    contents = redirectImports(
      outputFiles[0]!.text,
      calls.filter((call) => !call.canBeBundled),
    );
    loader = "js";
    prelude += `var ${IMPORT_NAME} = ${RUNTIME_NAME}.createImport(${toLiteral(path)});`;
  }
  // On the first line, so that line numbers do not change.
  return prelude ? { contents: contents.replace(/^(#!.*\n)?/, (shebang) => shebang + prelude), loader } : undefined;
}

/** Returns a stub that holds the file's source as a string, and names its dependencies so that they are bundled. */
async function loadCommonJs(path: string, source: string): Promise<OnLoadResult> {
  const calls = IMPORT_CALL.test(source) ? await findImportCalls(source, "commonjs") : [];
  const required = Array.from(source.matchAll(LITERAL_REQUIRE), (match) => match[2]!).filter(isLoadable);
  const imported = calls.flatMap(({ specifier }) => specifier ?? []);
  const dependencies = `{ required: ${generateLoaderMap("require", required)}, imported: ${generateLoaderMap("await import", imported)} }`;
  const parameters = ["module", toLiteral(path), toLiteral(redirectImports(source, calls)), dependencies];
  return { contents: `module.exports; ${RUNTIME_NAME}.runCommonJs(${parameters.join(", ")});` };
}

/** esbuild rejects these extensions, which Node never loads either. They occur in comments and in browser-only code. */
function isLoadable(specifier: string): boolean {
  return !/\.(s?css|less|html?|md|svg|png|jpe?g|gif|vue|map)$/.test(specifier) || !specifier.startsWith(".");
}

/** Inside `try`, esbuild leaves a dependency that is not installed to fail when it is called, as Node does. */
function generateLoaderMap(call: "require" | "await import", specifiers: readonly string[]): string {
  const loaders = Array.from(new Set(specifiers), (specifier) => {
    const body = `{ try { return ${call}(${toLiteral(specifier)}); } catch (error) { throw error; } }`;
    return `[${toLiteral(specifier)}, ${call === "require" ? "" : "async "}() => ${body}]`;
  });
  return `new Map([${loaders.join(", ")}])`;
}

function loadAddon(path: string): OnLoadResult {
  return { contents: `module.exports = ${RUNTIME_NAME}.requireFile(${toLiteral(path)});` };
}

async function loadWebAssembly(path: string): Promise<OnLoadResult> {
  const names = WebAssembly.Module.exports(await WebAssembly.compile(await readFile(path))).map(({ name }) =>
    toLiteral(name),
  );
  const bindings = names.map((name, index) => `const $${index} = instance[${name}]; export { $${index} as ${name} };`);
  const load = `${RUNTIME_NAME}.createImport(${toLiteral(path)})(${toLiteral(pathToFileURL(path))})`;
  return { contents: `const instance = await ${load}; ${bindings.join(" ")}` };
}

interface ImportCall {
  /** The offset of the keyword. */
  readonly start: number;
  /** The argument, if it is one string. */
  readonly specifier: string | undefined;
  /** True for a literal, and for a pattern such as `./locales/${name}.js`, all of whose matches esbuild bundles. */
  readonly canBeBundled: boolean;
}

async function findImportCalls(code: string, sourceType: "commonjs" | "module"): Promise<ImportCall[]> {
  const { parse } = await import("acorn");
  const calls: ImportCall[] = [];
  const pending: object[] = [parse(code, { ecmaVersion: "latest", sourceType })];
  for (let node = pending.pop(); node; node = pending.pop()) {
    for (const child of Object.values(node)) if (typeof child === "object" && child !== null) pending.push(child);
    if (!("type" in node) || node.type !== "ImportExpression") continue;
    const { start, source } = node as import("acorn").ImportExpression;
    const specifier = source.type === "Literal" ? String(source.value) : undefined;
    const isPattern = /^["`]\.\.?\//.test(code.slice(source.start, source.start + 4));
    calls.push({ start, specifier, canBeBundled: specifier !== undefined || isPattern });
  }
  return calls;
}

function redirectImports(code: string, calls: readonly ImportCall[]): string {
  const starts = new Set(calls.map(({ start }) => start));
  return code.replace(/\bimport\b/g, (keyword, start) => (starts.has(start) ? IMPORT_NAME : keyword));
}
