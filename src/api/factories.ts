// mapshard's factories of formats and partitioners, wrapped to record each call. Their results hold closures of the
// engine, so a `Dataset` sends a worker the call instead, which repeats it.
import { csv as createCsv } from "../formats/csv/csv.ts";
import type { InputFormat } from "../formats/format.ts";
import { createIntermediateFormat as createIntermediate } from "../formats/intermediate.ts";
import { jsonl as createJsonl, createLosslessJsonFormat as createLosslessJson } from "../formats/jsonl/jsonl.ts";
import { lines as createLines } from "../formats/lines.ts";
import { parquet as createParquet } from "../formats/parquet/parquet.ts";
import { sequenceFile as createSequenceFile } from "../formats/sequence-file/sequence-file.ts";
import { text as createText } from "../formats/text.ts";
import { words as createWords } from "../formats/words.ts";
import { balanced as createBalanced } from "../partitioners/balanced.ts";
import { byColumn as createByColumn } from "../partitioners/by-column.ts";
import { byHash as createByHash } from "../partitioners/by-hash.ts";
import { byList as createByList } from "../partitioners/by-list.ts";
import { byRange as createByRange } from "../partitioners/by-range.ts";

/** The call that created a value. */
export interface Recipe {
  readonly factoryName: string;
  readonly args: readonly unknown[];
}

type Factory = (...args: never[]) => object;

const factories = new Map<string, Factory>();
const recipes = new WeakMap<object, Recipe>();

export const csv: typeof createCsv = recordCalls("csv", supportLayouts(createCsv));
export const jsonl: typeof createJsonl = recordCalls("jsonl", supportLayouts(createJsonl));
export const lines: typeof createLines = recordCalls("lines", createLines);
export const parquet: typeof createParquet = recordCalls("parquet", supportLayouts(createParquet));
export const sequenceFile: typeof createSequenceFile = recordCalls("sequenceFile", createSequenceFile);
export const text: typeof createText = recordCalls("text", createText);
export const words: typeof createWords = recordCalls("words", createWords);
export const createIntermediateFormat = recordCalls("createIntermediateFormat", createIntermediate);
export const createLosslessJsonFormat = recordCalls("createLosslessJsonFormat", createLosslessJson);
export const balanced: typeof createBalanced = recordCalls("balanced", createBalanced);
export const byColumn: typeof createByColumn = recordCalls("byColumn", createByColumn);
export const byHash: typeof createByHash = recordCalls("byHash", createByHash);
export const byList: typeof createByList = recordCalls("byList", createByList);
export const byRange: typeof createByRange = recordCalls("byRange", createByRange);

export function getRecipe(value: object): Recipe | undefined {
  return recipes.get(value);
}

export function callFactory({ factoryName, args }: Recipe): object {
  return factories.get(factoryName)!(...(args as never[]));
}

/** Returns `factory`, wrapped so that `getRecipe` finds the call behind each of its results. */
export function recordCalls<Each extends Factory>(factoryName: string, factory: Each): Each {
  const callAndRecord = (...args: never[]) => {
    const result = factory(...args);
    recipes.set(result, { factoryName, args: args.map(copyArgument) });
    return result;
  };
  factories.set(factoryName, callAndRecord);
  return Object.defineProperty(callAndRecord, "name", { value: factoryName }) as Each;
}

/** Returns `factory`, wrapped so that its formats apply `ReadRequest.layout`. */
function supportLayouts<Each extends (...args: never[]) => InputFormat<unknown>>(factory: Each): Each {
  return ((...args): InputFormat<unknown> => {
    const format = factory(...args);
    return {
      ...format,
      openReader: async (request) =>
        request.layout
          ? (await import("../formats/table-layout.ts")).openTableReader(format, request, request.layout)
          : format.openReader(request),
    };
  }) as Each;
}

/** The caller may modify an options object after the call, to pass it to another. */
function copyArgument(argument: unknown): unknown {
  if (Array.isArray(argument)) return [...argument];
  return argument && Object.getPrototypeOf(argument) === Object.prototype ? { ...argument } : argument;
}
