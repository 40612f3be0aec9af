// Compiles `Code`. This is the only place where mapshard evaluates generated source.
//
// V8 keeps one feedback vector of object shapes and call targets for each function. A shared loop over a record's fields
// is therefore megamorphic, while straight-line code for one job's fields is inlined.
import type { Code, CodeSymbol } from "./code.ts";
import { inspectGeneratedCode } from "./debug.ts";
import { memoizeByOwner } from "./specialization.ts";

/** Takes the bound values, and returns the value of the compiled expression. */
type Factory = (...boundValues: unknown[]) => unknown;

const MAX_CACHED_FACTORIES = 2000;
const factoryCache = new Map<string, Factory>();

/**
 * Evaluates `expression`, typically a function or an object of functions.
 *
 * Code with the same `label` and text shares its type feedback, and so stays optimized from task to task. `label` must
 * therefore distinguish code whose bindings differ in type. With an `owner`, the same code and bound values return the
 * same object for as long as `owner` lives, so V8 can specialize on those values.
 */
export function compileCode<Result>(label: string, expression: Code, owner?: object): Result {
  const linker = new Linker();
  const source = linker.linkFactory(expression);
  const script = `"use strict";\n${JSON.stringify(label)};\nreturn ${source};`;
  if (factoryCache.size >= MAX_CACHED_FACTORIES) factoryCache.clear();
  const factory = factoryCache.getOrInsertComputed(script, () => {
    inspectGeneratedCode(label, source, linker.bindings);
    return new Function(script)() as Factory;
  });
  const values = [...linker.bindings.values()];
  if (owner === undefined) return factory(...values) as Result;
  const cached = memoizeByOwner(owner, factory, () => ({ values, result: factory(...values) }));
  const hasSameValues = values.every((value, index) => value === cached.values[index]);
  return (hasSameValues ? cached.result : factory(...values)) as Result;
}

/** Allocates an identifier for each symbol, in order of first use, so that equal fragments give equal source. */
class Linker {
  /** Bound values by identifier. */
  readonly bindings = new Map<string, unknown>();
  private definitions = "";
  private readonly identifiers = new Map<CodeSymbol, string>();
  /** The bindings and definitions that have an identifier, by bound value or initializer text. */
  private readonly symbolsByContent = new Map<unknown, CodeSymbol[]>();
  /** The number of identifiers with each prefix. */
  private readonly prefixCounts = new Map<string, number>();

  linkFactory(expression: Code): string {
    const result = this.render(expression);
    return `(${[...this.bindings.keys()].join(", ")}) => {\n${this.definitions}return (${result});\n}`;
  }

  private render({ parts }: Code): string {
    let source = "";
    for (const part of parts)
      source += typeof part === "string" ? part : (this.identifiers.get(part) ?? this.resolveSymbol(part));
    return source;
  }

  private resolveSymbol(symbol: CodeSymbol): string {
    if (symbol.kind === "variable") return this.allocateIdentifier(symbol);
    const content = symbol.kind === "binding" ? symbol.value : this.render(symbol.initializer);
    const candidates = this.symbolsByContent.getOrInsert(content, []);
    const equal = candidates.find(({ kind, hint }) => kind === symbol.kind && hint === symbol.hint);
    if (equal) return this.identifiers.get(equal)!;
    candidates.push(symbol);
    const identifier = this.allocateIdentifier(symbol);
    if (symbol.kind === "binding") this.bindings.set(identifier, content);
    else this.definitions += `const ${identifier} = ${content};\n`;
    return identifier;
  }

  /** Returns `$name`, then `$name$2`, `$name$3`. A prefix has no `$`, so a suffix cannot collide with a hint. */
  private allocateIdentifier(symbol: CodeSymbol): string {
    const prefix = symbol.hint.replace(/\W+/g, "_") || "anonymous";
    const count = (this.prefixCounts.get(prefix) ?? 0) + 1;
    this.prefixCounts.set(prefix, count);
    const identifier = count === 1 ? `$${prefix}` : `$${prefix}$${count}`;
    this.identifiers.set(symbol, identifier);
    return identifier;
  }
}
