// Compiles a logical plan into a DAG of jobs. The caller and every worker run it on the same plan, and get the same jobs.
import { type Code, createVariable, js } from "../../codegen/code.ts";
import type { OutputFormat } from "../../formats/format.ts";
import { needsKeySample } from "../../partitioners/partitioner.ts";
import type { JobSpec } from "../../plan/job-spec.ts";
import { formatFusion, type MapDescription } from "../../tasks/dry-run/map-description.ts";
import { t } from "../../types/t.ts";
import type { Type } from "../../types/type.ts";
import { pluralize } from "../../util/formatting.ts";
import { MB, sumBy } from "../../util/numbers.ts";
import { countConsumers, type LogicalNode, listNodes, type NodeKind, type RowSchema } from "../logical-plan.ts";
import { RULES } from "../operators/rules.ts";
import { getWrittenColumns, planWrite, type WriteLayout } from "../operators/write.ts";
import { CopiedCells } from "./copied-cells.ts";
import { pushFiltersBelowJoins } from "./filter-pushdown.ts";
import { optimizePlan } from "./optimizer.ts";
import {
  appendOperator,
  type ColumnSet,
  createReduceStream,
  hasSideEffects,
  type MapStream,
  type OperatorRule,
  type PlanContext,
  type Requirement,
  type RowOperator,
  type RowStream,
  type Shuffle,
  type StoredCells,
  unionColumns,
} from "./physical-plan.ts";
import { createRowFormat, getRowEncoding } from "./row-encoding.ts";
import { addSemiJoinFilters } from "./semi-join-reduction.ts";
import { estimateSize, type SizeEstimate } from "./size-estimates.ts";
import { buildStage, type StageSink } from "./stage-builder.ts";

/** One partition is reduced on all local cores, so further ones serve clusters, and formats that cannot be concatenated. */
const SOURCE_BYTES_PER_PARTITION = 256 * MB;
const MAX_PARTITION_COUNT = 10_000;

/** What an action runs. Its sources are `scan` nodes. */
export interface Query {
  readonly root: LogicalNode;
  /** Default: the format of `createRowFormat(rowType)`, for the caller to read back. */
  readonly output?: OutputFormat;
  /** How the files of `output` are laid out. */
  readonly layout?: WriteLayout;
}

export interface CompiledQuery {
  /** The final stage. */
  readonly job: JobSpec;
  readonly schema: RowSchema;
  /** The type of the rows in the output, if the query has no `output`. */
  readonly rowType: Type<unknown>;
  /** For `explain`: what each job does, with `describeJob` for the jobs that it reads. `maps` has one entry for each input. */
  describeStage(job: JobSpec, describeJob: (job: JobSpec) => string, maps: readonly MapDescription[]): string[];
  getLineage(job: JobSpec): StageLineage;
}

/** For a checkpoint: the part of the plan that a stage was compiled from. */
export interface StageLineage {
  /** The root of the optimized plan. */
  readonly queryRoot: LogicalNode;
  /** The node whose rows the stage stores, or whose rule created it. Undefined for a stage of the query's output. */
  readonly node: LogicalNode | undefined;
  /** Distinguishes the stages of one `node`. */
  readonly role: string;
  /** All that a rule can learn about a node from the rest of the plan, except for pushed-down filters. */
  getNodeFacts(node: LogicalNode): { readonly storesCells: boolean };
}

export async function compileQuery({ root: unoptimizedRoot, output, layout = {} }: Query): Promise<CompiledQuery> {
  const optimizedRoot = optimizePlan(unoptimizedRoot);
  const firstPlanner = await createPlanner(optimizedRoot);
  const root = addSemiJoinFilters(optimizedRoot, firstPlanner);
  const planner = root === optimizedRoot ? firstPlanner : await createPlanner(root);
  const schema = planner.getSchema(root);
  const copyingOutput = output && (await planner.copiedCells.planOutput(root, output, layout));
  await planner.propagateRequirements(copyingOutput?.columns ?? (output ? getWrittenColumns(output, layout) : "all"));
  await planner.pushDownFilters();
  const { type: rowType } = getRowEncoding(schema, "all");
  const stageOutput = {
    format: createRowFormat(rowType),
    generateValue: ({ row }: { row: Code }) => row,
    writtenType: rowType,
    takesRows: true,
    isVisible: false,
  };
  const job = output
    ? await planWrite(root, copyingOutput?.format ?? output, layout, planner)
    : planner.finishStage(await planner.plan(root), stageOutput);
  return {
    job,
    schema,
    rowType,
    describeStage: (...args) => planner.describeStage(...args),
    getLineage: (stageJob) => planner.getLineage(stageJob),
  };
}

/** Only the schema, which needs no valid physical plan. */
export async function inferSchema(root: LogicalNode): Promise<RowSchema> {
  const planner = new QueryPlanner(root);
  await planner.inferSchemas();
  return planner.getSchema(root);
}

async function createPlanner(root: LogicalNode): Promise<QueryPlanner> {
  const planner = new QueryPlanner(root);
  await planner.inferSchemas();
  await planner.estimateSizes();
  return planner;
}

function getRule(node: LogicalNode): OperatorRule<NodeKind> {
  return RULES[node.kind as keyof typeof RULES] as OperatorRule<NodeKind>;
}

class QueryPlanner implements PlanContext {
  readonly copiedCells: CopiedCells;
  private readonly nodes: readonly LogicalNode[];
  private readonly hasJoin: boolean;
  private readonly consumerCounts: ReadonlyMap<LogicalNode, number>;
  private readonly schemas = new Map<LogicalNode, RowSchema>();
  private readonly sizeEstimates = new Map<LogicalNode, SizeEstimate>();
  private readonly requirements = new Map<LogicalNode, Requirement>();
  /** For each node with several consumers, the stream that reads its stage's output. */
  private readonly sharedStreams = new Map<LogicalNode, MapStream>();
  /** Nodes that get a stage of their own, although they have one consumer. */
  private readonly storedNodes = new Set<LogicalNode>();
  private pushedFilters: ReadonlyMap<LogicalNode, RowOperator> = new Map();
  private readonly finishedStreams = new Map<JobSpec, RowStream>();
  /** The nodes whose rules are being applied, innermost last. */
  private readonly activeNodes: LogicalNode[] = [];
  private readonly stageOrigins = new Map<JobSpec, Pick<StageLineage, "node" | "role">>();

  constructor(root: LogicalNode) {
    this.nodes = listNodes(root);
    this.hasJoin = this.nodes.some(({ kind }) => kind === "join");
    this.consumerCounts = countConsumers(root);
    this.copiedCells = new CopiedCells(this, this.consumerCounts);
  }

  async inferSchemas(): Promise<void> {
    for (const node of this.nodes) this.schemas.set(node, await getRule(node).inferSchema(node, this));
  }

  /** Only a join reads the estimates. */
  async estimateSizes(): Promise<void> {
    if (!this.hasJoin) return;
    for (const node of this.nodes) {
      const inputs = node.inputs.map((input) => this.sizeEstimates.get(input)!);
      this.sizeEstimates.set(node, await estimateSize(node, inputs));
    }
  }

  /** Projection pushdown. Every consumer of a node comes after it in `nodes`. */
  async propagateRequirements(rootColumns: ColumnSet): Promise<void> {
    this.requirements.set(this.nodes.at(-1)!, { columns: rootColumns, needsId: false });
    for (const node of this.nodes.toReversed()) {
      const rule = getRule(node);
      const { columns, needsId } = this.getRequirement(node);
      const inputColumns = await rule.getInputColumns(node, columns, this);
      for (const [index, input] of node.inputs.entries()) {
        const previous = this.requirements.get(input);
        this.requirements.set(input, {
          columns: unionColumns(previous?.columns ?? new Set(), inputColumns[index]!),
          needsId: previous?.needsId || rule.needsInputIds?.(node, needsId, index, this) === true,
        });
      }
    }
  }

  async pushDownFilters(): Promise<void> {
    if (this.hasJoin) this.pushedFilters = await pushFiltersBelowJoins(this.nodes, this.consumerCounts, this);
  }

  getNodeId(node: LogicalNode): number {
    return this.nodes.indexOf(node);
  }

  getSchema(node: LogicalNode): RowSchema {
    return this.schemas.get(node)!;
  }

  getRequirement(node: LogicalNode): Requirement {
    return this.requirements.get(node)!;
  }

  getSourceBytes(node: LogicalNode): number {
    return sumBy(listNodes(node), (each) => (each.kind === "scan" ? sumBy(each.files, ({ size }) => size) : 0));
  }

  getEstimate(node: LogicalNode): SizeEstimate {
    return this.sizeEstimates.get(node)!;
  }

  getStoredCells(node: LogicalNode): readonly StoredCells[] {
    return this.copiedCells.storedCellsByJoin.get(node) ?? [];
  }

  getPartitionCount(node: LogicalNode): number {
    return Math.min(Math.ceil(this.getSourceBytes(node) / SOURCE_BYTES_PER_PARTITION) || 1, MAX_PARTITION_COUNT);
  }

  /** A node with several consumers runs once. A scan runs no user code, so each consumer reads its files again. */
  async plan(node: LogicalNode): Promise<RowStream> {
    const isStored = (this.consumerCounts.get(node) ?? 1) > 1 || this.storedNodes.has(node);
    if (node.kind === "scan" || !isStored) return this.applyRule(node);
    if (!this.sharedStreams.has(node))
      this.sharedStreams.set(node, this.breakPipeline(await this.applyRule(node), node));
    return this.sharedStreams.get(node)!;
  }

  async planMapStream(node: LogicalNode): Promise<MapStream> {
    const stream = await this.plan(node);
    return stream.kind === "map" ? stream : this.breakPipeline(stream, node);
  }

  async materialize(node: LogicalNode): Promise<{ job: JobSpec; type: Type<unknown> }> {
    const stream = await this.plan(node);
    const { type, output } = this.createIntermediateOutput(node, false);
    const isStored = stream === this.sharedStreams.get(node) && !this.getRequirement(node).needsId;
    if (isStored) return { job: (stream as MapStream).branches[0]!.upstream!, type };
    const job = this.finishStage(stream, output);
    this.stageOrigins.set(job, { node, role: "rows" });
    return { job, type };
  }

  breakPipeline(stream: RowStream, node: LogicalNode): MapStream {
    const { needsId } = this.getRequirement(node);
    const { type, output } = this.createIntermediateOutput(node, needsId);
    const upstream = this.finishStage(stream, output);
    this.stageOrigins.set(upstream, { node, role: needsId ? "rows with ids" : "rows" });
    const operators = [createUnwrapOperator(needsId)];
    return {
      kind: "map",
      branches: [{ description: "", format: createRowFormat(type, needsId), upstream, operators }],
    };
  }

  finishShuffle(shuffle: Shuffle): JobSpec {
    const output: StageSink = {
      format: createRowFormat(shuffle.job.value),
      generateValue: ({ row }) => row,
      writtenType: shuffle.job.value,
      takesRows: true,
      isVisible: false,
    };
    return this.finishStage(createReduceStream(shuffle), output);
  }

  finishStream(stream: RowStream, name: string, format: OutputFormat, sourceType: Type<unknown>): JobSpec {
    const output: StageSink = {
      format,
      generateValue: ({ row }) => row,
      writtenType: sourceType,
      takesRows: false,
      isVisible: false,
    };
    return this.finishStage(stream, output, stream.kind === "map" ? name : undefined);
  }

  finishStage(stream: RowStream, output: StageSink, name?: string): JobSpec {
    const job = { ...buildStage(stream, output), ...(name !== undefined && { name }) };
    this.finishedStreams.set(job, stream);
    const node = this.activeNodes.at(-1);
    const siblings = this.stageOrigins.values().filter((origin) => origin.node === node);
    this.stageOrigins.set(job, { node, role: `${job.name} ${siblings.toArray().length}` });
    return job;
  }

  getLineage(job: JobSpec): StageLineage {
    const getNodeFacts = (node: LogicalNode) => ({
      id: this.getNodeId(node),
      requirement: this.getRequirement(node),
      isStored: this.sharedStreams.has(node),
      inputBytes: node.kind === "join" && node.inputs.map((input) => this.getEstimate(input).bytes),
      storesCells: this.copiedCells.storedCellsByJoin.has(node),
    });
    return { ...this.stageOrigins.get(job)!, queryRoot: this.nodes.at(-1)!, getNodeFacts };
  }

  describeStage(job: JobSpec, describeJob: (job: JobSpec) => string, maps: readonly MapDescription[]): string[] {
    const remainingMaps = maps.values();
    const stream = this.finishedStreams.get(job)!;
    const describeOperators = (operators: readonly RowOperator[]) =>
      operators.flatMap(({ description }) => (description ? `  ${description}` : []));
    const describeMap = ({ branches, broadcasts = [] }: MapStream) => [
      ...broadcasts.map((broadcast) => `broadcast ${describeJob(broadcast.job)}`),
      ...branches.flatMap(({ description, upstream, operators }) => [
        `read ${upstream ? describeJob(upstream) : description}`,
        ...describeOperators(operators),
        `  ${describeFusion(operators, remainingMaps.next().value!)}`,
      ]),
    ];
    if (stream.kind === "map") return describeMap(stream);
    return [
      ...stream.shuffle.inputs.flatMap((input) => describeMap(input.stream)),
      `shuffle into ${pluralize(job.reducers, "partition")}`,
      ...stream.shuffle.notes.map((note) => `  ${note}`),
      ...describeOperators(stream.operators),
    ];
  }

  private async applyRule(node: LogicalNode): Promise<RowStream> {
    this.activeNodes.push(node);
    let stream = await getRule(node).plan(node, this);
    if (samplesSideEffects(stream)) {
      for (const input of node.inputs) this.storedNodes.add(input);
      stream = await getRule(node).plan(node, this);
    }
    this.activeNodes.pop();
    const pushedFilter = this.pushedFilters.get(node);
    if (pushedFilter) stream = appendOperator(stream, pushedFilter);
    if (node.kind === "scan") return this.copiedCells.addScanRanges(node, stream as MapStream);
    if (stream.kind === "map" || stream.needsId !== undefined) return stream;
    return { ...stream, needsId: this.getRequirement(node).needsId };
  }

  private createIntermediateOutput(node: LogicalNode, storesId: boolean): { type: Type<unknown>; output: StageSink } {
    const encoding = getRowEncoding(this.getSchema(node), this.getRequirement(node).columns);
    const type = storesId ? t.tuple(encoding.type, t.int) : encoding.type;
    const output: StageSink = {
      format: createRowFormat(type),
      generateValue: ({ row, id }) =>
        storesId ? js`[${encoding.generateValue(row)}, ${id}]` : encoding.generateValue(row),
      writtenType: encoding.type,
      takesRows: !storesId,
      isVisible: false,
    };
    return { type, output };
  }
}

function describeFusion(operators: readonly RowOperator[], map: MapDescription): string {
  const operator = operators.find(({ isFusable }) => !isFusable);
  if (map.isFused || operator === undefined) return formatFusion(map);
  const name = operator.description.split(" ")[0] || "an internal operator";
  const property = operator.isAsync ? "is asynchronous" : "has side effects, or can produce several rows from one";
  return formatFusion({ reason: `${name} ${property}` });
}

/** True if the shuffle's partitioner samples its keys by running a `mapAsync` or a `mapBatches`. */
function samplesSideEffects(stream: RowStream): boolean {
  if (stream.kind === "map") return false;
  const { inputs, job } = stream.shuffle;
  const isSampled = job.partitioner !== undefined && needsKeySample(job.partitioner, job.reducers);
  return isSampled && inputs.some((input) => hasSideEffects(input.stream));
}

/** Takes the row, and perhaps its id, from a record of an earlier stage. */
function createUnwrapOperator(hasId: boolean): RowOperator {
  return {
    description: "",
    isFusable: true,
    generateCode(input, consume) {
      const [row, id] = [createVariable("row"), hasId ? createVariable("id") : undefined];
      return js`const ${id ? js`{ 0: ${row}, 1: ${id} }` : row} = ${input.row}.value;
        ${consume({ row, id })}`;
    },
  };
}
