// For `explain`: which columns the map tasks of an input decode, and whether they run the fused loop.
import type { TableLayout } from "../../formats/format.ts";
import { listFieldPaths } from "../../formats/projection.ts";
import { isStateful, type JobInput, type JobSpec } from "../../plan/job-spec.ts";
import type { FileRange } from "../../plan/split.ts";
import { analyzeInlining } from "../../planner/analysis/inlining.ts";
import { inferReadSchema } from "../../planner/analysis/projection-pushdown.ts";
import { KB } from "../../util/numbers.ts";
import { openInputRange } from "../split-mapper.ts";

const READ_BUFFER_BYTES = 64 * KB;

export interface MapDescription {
  /** In a join, the name of the input. */
  readonly input?: string;
  /** The columns that are decoded, with a nested field as `repo.name`. Absent if the entire record is. */
  readonly columns?: readonly string[];
  /** True if the reader, `map` and `emit` become one generated loop. */
  readonly isFused: boolean;
  /** Why they do not. */
  readonly reason?: string;
}

/** A range of the input to open a reader on, because whether it can be fused may depend on the file. */
export interface ReaderProbe {
  readonly range: FileRange;
  readonly layout?: TableLayout;
  readonly context: Parameters<typeof openInputRange>[2];
}

/** Without a `probe`, the reader is assumed to allow fusion. */
export async function describeMap(job: JobSpec, input: JobInput, probe?: ReaderProbe): Promise<MapDescription> {
  const { requiredColumns } = await inferReadSchema(job, input);
  const hasColumns = (input.format.record?.descriptor.kind ?? "record") === "record" && input.format.withType;
  const reason = (await findMapObstacle(input)) ?? (probe && (await findReaderObstacle(job, input, probe)));
  return {
    ...(input.name && { input: input.name }),
    ...(hasColumns && requiredColumns && { columns: listFieldPaths(requiredColumns).map((path) => path.join(".")) }),
    isFused: reason === undefined,
    ...(reason !== undefined && { reason }),
  };
}

/** The line of `explain` about fusion. */
export function formatFusion({ reason }: Pick<MapDescription, "reason">): string {
  return reason === undefined ? "fused with the reader into one loop" : `not fused, because ${reason}`;
}

async function findMapObstacle({ map, compiled, getJoinKey }: JobInput): Promise<string | undefined> {
  if (compiled) return compiled.fusedOperator ? undefined : "a row can become several pairs";
  if (isStateful(map)) return "map has a setup or a cleanup";
  const { obstacle } = await analyzeInlining(map.each);
  return obstacle && (getJoinKey ? "it is an input of defineJoin" : obstacle);
}

async function findReaderObstacle(job: JobSpec, input: JobInput, probe: ReaderProbe): Promise<string | undefined> {
  const { format } = input;
  const request = {
    ...(await inferReadSchema(job, input)),
    layout: probe.layout,
    buffer: Buffer.alloc(READ_BUFFER_BYTES),
  };
  try {
    const opened = await openInputRange(probe.range, format, probe.context);
    await using _file = { [Symbol.asyncDispose]: () => opened.file.close() };
    if ((await format.openReader({ ...opened, ...request })).getSource?.()) return undefined;
  } catch {
    // A dry run, or the run itself, reports the error with its location.
    return undefined;
  }
  return "the reader of this input has no generated scan";
}
