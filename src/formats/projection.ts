// The fields that a query reads, at any depth. A reader of nested data decodes only those.

/** The field names or indices that lead from a row to a value in it. It is empty for the row itself. */
export type FieldPath = readonly string[];

/** A set of fields. Code that treats it as a plain set, or copies it to one, reads each field entirely. */
export interface Projection extends ReadonlySet<string> {
  /** For each field of which only some members are read: those members. */
  readonly nested?: ReadonlyMap<string, Projection>;
}

/** Creates the smallest projection that has the entire value at each of `paths`. Undefined if one is empty. */
export function createFieldProjection(paths: readonly FieldPath[]): Projection | undefined {
  if (paths.some(({ length }) => length === 0)) return undefined;
  const pathsByField = Map.groupBy(paths, ([field]) => field!);
  const nested = new Map<string, Projection>();
  for (const [field, fieldPaths] of pathsByField) {
    const members = createFieldProjection(fieldPaths.map((path) => path.slice(1)));
    if (members) nested.set(field, members);
  }
  const fields = new Set(pathsByField.keys());
  return nested.size === 0 ? fields : Object.assign(fields, { nested });
}

/** The inverse of `createFieldProjection`. */
export function listFieldPaths(projection: Projection): FieldPath[] {
  return [...projection].flatMap((field) => {
    const members = projection.nested?.get(field);
    return members ? listFieldPaths(members).map((path) => [field, ...path]) : [[field]];
  });
}
