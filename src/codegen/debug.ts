// The debug switch. `MAPSHARD_DEBUG_CODEGEN=1` prints each piece of generated code to stderr, once for each thread, and
// checks that every variable in it is declared. `MAPSHARD_DEBUG_CODEGEN=check`, which the tests set, only checks.
//
// The check matters because the fused map loop catches every error: a ReferenceError would only make it slow.
import { writeSync } from "node:fs";
import { createRequire } from "node:module";
import type { AnyNode } from "acorn";
import { findFreeVariables, listChildNodes } from "./scope-analysis.ts";

type Acorn = typeof import("acorn");

/** A longer object literal is printed with one property on each line. */
const MAX_INLINE_OBJECT_LENGTH = 80;

/** `source` is a function expression whose parameters are the keys of `bindings`. */
export function inspectGeneratedCode(label: string, source: string, bindings: ReadonlyMap<string, unknown>): void {
  const mode = process.env.MAPSHARD_DEBUG_CODEGEN;
  if (!mode || mode === "0") return;
  const title = JSON.stringify(label);
  const parsed = parseSource(source, title);
  if (mode !== "check") {
    const legend = Array.from(bindings, ([name, value]) => `//   ${name}: ${describeValue(value)}\n`).join("");
    writeFully(`// Generated code: ${title}\n${legend}${formatSource(parsed)}\n\n`);
  }
  const undeclared = [...findFreeVariables(parsed.root)].filter((name) => !Object.hasOwn(globalThis, name));
  if (undeclared.length === 0) return;
  throw new ReferenceError(
    `Generated code ${title} uses undeclared variables: ${undeclared.join(", ")}.\n${formatSource(parsed)}`,
  );
}

interface ParsedSource {
  readonly source: string;
  readonly root: AnyNode;
  /** The ranges of tokens and comments, in source order. */
  readonly tokens: readonly { readonly start: number; readonly end: number }[];
}

function parseSource(source: string, title: string): ParsedSource {
  const { parse }: Acorn = createRequire(import.meta.filename)("acorn");
  const tokens: { start: number; end: number }[] = [];
  try {
    const root = parse(source, {
      ecmaVersion: "latest",
      sourceType: "module",
      onToken: (token) => void tokens.push(token),
      onComment: (_isBlock, _text, start, end) => void tokens.push({ start, end }),
    });
    return { source, root, tokens: tokens.sort((a, b) => a.start - b.start) };
  } catch (cause) {
    throw new SyntaxError(`Generated code ${title} does not parse: ${(cause as Error).message}\n${source}`, { cause });
  }
}

/** Puts each statement on its own line, indented by its depth. Other white space becomes one space. */
function formatSource({ source, root, tokens }: ParsedSource): string {
  const depthByOffset = new Map<number, number>();
  const addLineBreaks = (node: AnyNode, depth: number) => {
    const isLongObject = node.type === "ObjectExpression" && node.end - node.start > MAX_INLINE_OBJECT_LENGTH;
    const children = listChildNodes(node);
    const isMultiline = (node.type === "BlockStatement" || isLongObject) && children.length > 0;
    for (const child of children) {
      if (isMultiline) depthByOffset.set(child.start, depth + 1);
      addLineBreaks(child, isMultiline ? depth + 1 : depth);
    }
    if (isMultiline) depthByOffset.set(node.end - 1, depth);
  };
  addLineBreaks(root, 0);

  let formatted = "";
  let previous = { start: 0, end: 0 };
  for (const token of tokens) {
    const followsLineComment = source.startsWith("//", previous.start) && token.start > previous.end;
    const depth = depthByOffset.get(token.start) ?? (followsLineComment ? 0 : undefined);
    if (depth !== undefined) formatted += `\n${"  ".repeat(depth)}`;
    else if (token.start > previous.end) formatted += " ";
    formatted += source.slice(token.start, token.end);
    previous = token;
  }
  return formatted;
}

function describeValue(value: unknown): string {
  if (typeof value === "function") return `function ${value.name}`.trimEnd();
  if (typeof value === "object" && value !== null) return Object.getPrototypeOf(value)?.constructor.name || "Object";
  return typeof value === "string" ? JSON.stringify(value) : String(value);
}

/** A worker's `process.stderr` is asynchronous, and loses its output when the worker is terminated. */
function writeFully(text: string): void {
  for (let remaining = Buffer.from(text); remaining.length > 0;) {
    try {
      remaining = remaining.subarray(writeSync(2, remaining));
    } catch (error) {
      // A full non-blocking pipe.
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
    }
  }
}
