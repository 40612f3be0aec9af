// Replaces the sources of a plan by scans of files, so that the rest of an action sees only files.

import type { Path } from "../driver/options.ts";
import { FileSystemRegistry } from "../storage/file-system-registry.ts";
import { createUsageError } from "../util/errors.ts";
import { formatPath } from "../util/formatting.ts";
import { rethrowActionError } from "./action-context.ts";
import type { ActionOptions } from "./action-options.ts";
import { resolveFileSource } from "./file-source.ts";
import {
  createIterableScan,
  IterableReader,
  type IterableSource,
  isCollection,
  measureRows,
} from "./iterable-source.ts";
import { type DatasetSource, type LogicalNode, listNodes, transformPlan } from "./logical-plan.ts";
import type { RowFiles } from "./row-files.ts";
import { addSourceColumns } from "./source-columns.ts";
import { createTemporaryDirectory, type TemporaryDirectory } from "./temporary-files.ts";

/** The sources whose pipe, such as standard input, an action has read. */
const consumedPipeSources = new WeakSet<DatasetSource>();

/** A plan whose files exist until it is disposed of. */
export interface ResolvedPlan extends Disposable {
  readonly root: LogicalNode;
  /** For a dry run, the labels of the iterables whose size is unknown. Their scans have the size 0. */
  readonly unmeasuredLabels: readonly string[];
}

export interface ResolveOptions extends ActionOptions {
  readonly output?: Path;
}

/** Lists the files of each source, and writes each iterable to a file. With `isDryRun`, it consumes and writes nothing. */
export async function resolveSources(
  root: LogicalNode,
  options: ResolveOptions,
  isDryRun = false,
): Promise<ResolvedPlan> {
  try {
    using resources = new DisposableStack();
    const resolver = new SourceResolver(root, options, resources);
    const scans = await resolver.createScans(isDryRun);
    const resolvedRoot = await addSourceColumns(
      transformPlan(root, (node) =>
        node.kind === "source" ? { ...omitSource(node), ...scans.get(node.source)! } : node,
      ),
    );
    const retained = resources.move();
    return {
      root: resolvedRoot,
      unmeasuredLabels: resolver.unmeasuredLabels,
      [Symbol.dispose]: () => retained.dispose(),
    };
  } catch (error) {
    rethrowActionError(error);
  }
}

function omitSource({ source: _source, ...fields }: LogicalNode<"source">): object {
  return fields;
}

class SourceResolver {
  readonly unmeasuredLabels: string[] = [];
  private readonly nodes: readonly LogicalNode[];
  private readonly options: ResolveOptions;
  private readonly resources: DisposableStack;
  private directory: TemporaryDirectory | undefined;

  constructor(root: LogicalNode, options: ResolveOptions, resources: DisposableStack) {
    this.nodes = listNodes(root);
    this.options = options;
    this.resources = resources;
  }

  async createScans(isDryRun: boolean): Promise<Map<DatasetSource, LogicalNode<"scan">>> {
    const { nodes, options, resources } = this;
    const sources = [...new Set(nodes.flatMap((node) => (node.kind === "source" ? node.source : [])))];
    // The plan may have scans already, from an earlier call.
    const scanCount = nodes.filter(({ kind }) => kind === "scan").length;
    const getInputName = (source: DatasetSource) => `source${scanCount + sources.indexOf(source)}`;
    const scans = new Map<DatasetSource, LogicalNode<"scan">>();
    // Caches come first, because the caller may dispose of one during any wait.
    for (const source of sources)
      if (source.kind === "cache")
        scans.set(source, (source.cache as RowFiles).createScan(getInputName(source), resources));

    // Files come before iterables, so that a wrong path consumes none.
    const fileSystems = new FileSystemRegistry();
    for (const source of sources) {
      if (source.kind !== "files") continue;
      const createFilter = async () =>
        (await import("./partition-filters.ts")).createSourceFilter(nodes.at(-1)!, source);
      const scan = await resolveFileSource(source, getInputName(source), fileSystems, options, createFilter);
      if (!isDryRun) consumePipe(source, scan);
      scans.set(source, scan);
    }

    const iterableSources = sources.filter((source) => source.kind === "iterable");
    for (const sharingSources of Map.groupBy(iterableSources, ({ rows }) => rows).values()) {
      const inputName = getInputName(sharingSources[0]!);
      const scan = await (isDryRun
        ? this.measureIterable(sharingSources[0]!, inputName)
        : this.writeIterable(sharingSources, inputName));
      for (const source of sharingSources) scans.set(source, scan);
    }
    return scans;
  }

  /** All of `sources` have the same `rows`. */
  private async writeIterable(sources: readonly IterableSource[], inputName: string): Promise<LogicalNode<"scan">> {
    const source = sources[0]!;
    this.directory ??= this.resources.use(createTemporaryDirectory(this.options));
    const sourceNodes = this.nodes.filter(
      (node) => node.kind === "source" && sources.includes(node.source as IterableSource),
    );
    const maxRowCount = isCollection(source.rows)
      ? Infinity
      : Math.max(...sourceNodes.map((node) => this.getRowLimit(node)));
    using reader = new IterableReader(source);
    const file = await reader.writeRows(`${this.directory.path}/${inputName}`, maxRowCount, this.options.signal);
    return createIterableScan(source, inputName, file);
  }

  private async measureIterable(source: IterableSource, inputName: string): Promise<LogicalNode<"scan">> {
    const size = await measureRows(source);
    const scan = createIterableScan(source, inputName, {
      path: inputName,
      kind: "file",
      size: size ?? 0,
      modificationTime: 0,
    });
    if (size === undefined) this.unmeasuredLabels.push(scan.label);
    return scan;
  }

  /** The number of leading rows of `node` that the result depends on, so that `limit` ends an infinite generator. */
  private getRowLimit(node: LogicalNode): number {
    const [consumer, otherConsumer] = this.nodes.filter(({ inputs }) => inputs.includes(node));
    if (consumer === undefined || otherConsumer) return Infinity;
    if (consumer.kind === "limit") return consumer.count;
    return ["map", "select", "mapAsync"].includes(consumer.kind) ? this.getRowLimit(consumer) : Infinity;
  }
}

function consumePipe(source: DatasetSource, { files }: LogicalNode<"scan">): void {
  const pipe = files.find(({ kind }) => kind === "pipe");
  if (pipe === undefined) return;
  if (consumedPipeSources.has(source))
    throw createUsageError(
      `An earlier action has read ${formatPath(pipe.path)}, so this one would find no rows in it.`,
      "For several actions, keep its rows: using rows = await Dataset.read(…).cache().",
    );
  consumedPipeSources.add(source);
}
