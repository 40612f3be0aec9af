// Projection pushdown: derives from a job's source which columns its reader must decode, and which text can stay in the
// input buffer as a `TextSlice` because no user code reads it.
import type { ReadSchema } from "../../formats/format.ts";
import { createFieldProjection } from "../../formats/projection.ts";
import type { JobInput, JobSpec } from "../../plan/job-spec.ts";
import { getFieldType, type Type } from "../../types/type.ts";
import { type AccessTarget, analyzeParameter, ENTIRE_VALUE, type ParameterUsage } from "./escape-analysis.ts";
import type { AnalyzedFunction } from "./syntax.ts";

export async function inferReadSchema(
  job: JobSpec,
  { map, format, getJoinKey, compiled }: JobInput,
): Promise<ReadSchema> {
  if (compiled) return compiled.readSchema;
  return getJoinKey ? inferJoinInputSchema(getJoinKey, format.record) : inferMapInputSchema(job, map.each);
}

async function inferMapInputSchema(job: JobSpec, map: AnalyzedFunction): Promise<ReadSchema> {
  const { reads, passThroughs, paths } = await analyzeParameter(map, 0, 1);
  if (reads.has(ENTIRE_VALUE)) return {};
  const { userFunction } = job.partitioner;
  const partitionerUsages = userFunction
    ? [await analyzeParameter(userFunction, 0), await analyzeParameter(userFunction, 1)]
    : [];

  const acceptsSlice = (target: AccessTarget) => {
    const destinations = passThroughs.flatMap(({ target: passed, destination }) => {
      if (passed === target) return [destination];
      return passed === ENTIRE_VALUE ? [[...destination, target as string]] : [];
    });
    // Any property of a string record, such as its length, requires the string.
    const isRead =
      target === ENTIRE_VALUE ? reads.size > 0 || destinations.length < passThroughs.length : reads.has(target);
    return (
      !isRead &&
      destinations.length > 0 &&
      destinations.every((destination) => isText(job, destination) && !isReadBy(partitionerUsages, destination))
    );
  };
  return {
    requiredColumns: createFieldProjection(paths),
    acceptsSlice: (field) => acceptsSlice(field ?? ENTIRE_VALUE),
  };
}

/** A join shuffles every field, but a text field that `getJoinKey` does not read need not become a string. */
async function inferJoinInputSchema(getJoinKey: AnalyzedFunction, recordType?: Type<unknown>): Promise<ReadSchema> {
  const { reads } = await analyzeParameter(getJoinKey, 0);
  if (reads.has(ENTIRE_VALUE)) return {};
  return {
    acceptsSlice: (field) =>
      field !== undefined && !reads.has(field) && getFieldType(recordType, field)?.descriptor.kind === "text",
  };
}

/** Whether the job's types, and those of its output format if it has any, declare text at a `PassThrough.destination`. */
function isText(job: JobSpec, [argumentIndex, ...fields]: readonly string[]): boolean {
  const role = (["key", "value"] as const)[Number(argumentIndex)];
  if (role === undefined) return false;
  const types = [job[role] ?? job.output[role], job.output[role] ?? job[role]];
  return types.every((type) => fields.reduce(getFieldType, type)?.descriptor.kind === "text");
}

/** Whether a function with these `usages` of the key and the value can read a `PassThrough.destination`. */
function isReadBy(usages: readonly ParameterUsage[], [argumentIndex, field]: readonly string[]): boolean {
  const reads = usages[Number(argumentIndex)]?.reads;
  return reads !== undefined && (reads.has(ENTIRE_VALUE) || (field === undefined ? reads.size > 0 : reads.has(field)));
}
