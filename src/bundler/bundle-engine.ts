import { dirname } from "node:path";
import { ENGINE_PATH } from "./job-script.ts";

/** Bundles the running copy of mapshard and its dependencies into one script, for a cluster's nodes. */
export async function bundleEngine(): Promise<string> {
  const { build } = await import("esbuild");
  const { outputFiles } = await build({
    // esbuild wraps a required file unchanged. In an entry point it would turn the `const`s that V8 folds into `var`s.
    stdin: { contents: 'module.exports = require("./engine.chunk.cjs");', resolveDir: dirname(ENGINE_PATH) },
    write: false,
    bundle: true,
    platform: "node",
    target: "node26",
    external: ["esbuild"],
    logLevel: "silent",
    // A container loads the script through a symbolic link in its working directory, which also has the worker's script.
    define: { __dirname: "engineDirectory" },
    banner: { js: '"use strict"; const engineDirectory = process.cwd();' },
  });
  return outputFiles[0]!.text;
}
