import type { NodeKind } from "../logical-plan.ts";
import type { OperatorRule } from "../planner/physical-plan.ts";
import { aggregateRule } from "./aggregate.ts";
import { mapAsyncRule, mapBatchesRule } from "./async-operators.ts";
import { distinctRule, mapGroupsRule, topRule } from "./groups.ts";
import { joinRule } from "./join.ts";
import { partitionRule } from "./partition.ts";
import { filterRule, flatMapRule, mapRule, sampleRule, selectRule } from "./row-operators.ts";
import { scanRule, unionRule } from "./scan.ts";
import { limitRule, shuffleRule, sortRule } from "./sort.ts";
import { describeRule, flattenRule } from "./table-commands.ts";
import { validateRule } from "./validate.ts";

/** The rule for each kind of node that can be planned. */
export const RULES: { readonly [Kind in Exclude<NodeKind, "source">]: OperatorRule<Kind> } = {
  scan: scanRule,
  union: unionRule,
  map: mapRule,
  flatMap: flatMapRule,
  filter: filterRule,
  select: selectRule,
  sample: sampleRule,
  validate: validateRule,
  mapAsync: mapAsyncRule,
  mapBatches: mapBatchesRule,
  aggregate: aggregateRule,
  top: topRule,
  mapGroups: mapGroupsRule,
  distinct: distinctRule,
  join: joinRule,
  sort: sortRule,
  limit: limitRule,
  shuffle: shuffleRule,
  partition: partitionRule,
  describe: describeRule,
  flatten: flattenRule,
};
