// Atomic commit on HDFS. Each run has a private, hidden sibling of the output `OUT`, which contains `new/OUT` and,
// during an overwrite, `old/OUT`. Both have the name of `OUT`, because `moveInto` keeps the name. There is no lock that
// could go stale: of two concurrent runs, the one whose rename finds no `OUT` wins.

import { randomUUID } from "node:crypto";
import { join, posix } from "node:path";
import { createJobError, createUsageError } from "../../util/errors.ts";
import { createRemovedError, FileOutputCommitter } from "../file-output-committer.ts";
import type { FileSystem } from "../file-system.ts";
import { localFileSystem } from "../local/local-file-system.ts";
import type { CommitterOptions } from "../output-committer.ts";
import { assertReplaceable, createOutputExistsError, SUCCESS_FILE } from "../output-layout.ts";
import { isHdfsUrl, parseHdfsUrl } from "./address.ts";
import { type HdfsFileStatus, isSameInode, type WebHdfsClient } from "./webhdfs-client.ts";

/** HDFS has no liveness check, so a run directory is stale by age. A live run that loses its own fails to commit. */
const STALE_RUN_MS = 24 * 60 * 60 * 1000;
const STICKY_BIT = 0o1000;
const GROUP_BITS = 0o070;

/** The members of `HdfsFileSystem` that its committer uses. */
interface HdfsAccess extends Pick<FileSystem, "stat" | "list" | "write"> {
  resolveUrl(url: string): Promise<{ hdfs: WebHdfsClient; path: string }>;
  upload(localPath: string, url: string): Promise<void>;
}

/** The paths of one run on the output's cluster, without scheme or authority. */
interface RunPaths {
  readonly output: string;
  readonly parent: string;
  readonly runDirectory: string;
  readonly pending: string;
  readonly backupDirectory: string;
  readonly backup: string;
}

/** Local tasks are staged in the scratch directory and uploaded by `commitJob`. A cluster's tasks write to `new/OUT`. */
export class HdfsOutputCommitter extends FileOutputCommitter {
  remoteStagingDirectory: string | undefined;
  private readonly remote: HdfsAccess;
  private readonly outputUrl: string;
  private readonly options: CommitterOptions;
  /** Set while the run directory may exist. `previous` is the output that `setupJob` found. */
  private run: { hdfs: WebHdfsClient; paths: RunPaths; previous: HdfsFileStatus | undefined } | undefined;

  constructor(remote: HdfsAccess, outputUrl: string, options: CommitterOptions) {
    super(localFileSystem, join(options.scratchDirectory, `output-${randomUUID()}`));
    this.remote = remote;
    this.outputUrl = outputUrl;
    this.options = options;
  }

  override async setupJob(): Promise<void> {
    const { hdfs, path: output } = await this.remote.resolveUrl(this.outputUrl);
    if (output === "/")
      throw createUsageError("The root of HDFS cannot be a job's output.", "Use a directory below it.");
    await super.setupJob();
    await recoverOtherRuns(hdfs, output);
    const previous = await hdfs.getFileStatus(output);
    if (previous) await this.assertOverwritable(hdfs);

    const paths = getRunPaths(output, randomUUID());
    // Two calls, so that the missing parents of `output` do not get the private mode too.
    await hdfs.makeDirectory(paths.parent);
    await hdfs.makeDirectory(paths.backupDirectory, 0o700);
    this.run = { hdfs, paths, previous };
    this.remoteStagingDirectory = hdfs.getUrl(paths.pending);
  }

  protected override async cleanUp(): Promise<void> {
    const { run } = this;
    this.run = undefined;
    if (run) {
      await run.hdfs.moveInto(run.paths.backup, run.paths.parent);
      await run.hdfs.remove(run.paths.runDirectory);
    }
    await super.cleanUp();
  }

  protected override async publish(): Promise<void> {
    const { hdfs, paths, previous } = this.run!;
    await this.remote.upload(this.stagingDirectory, hdfs.getUrl(paths.pending));
    await this.remote.write(hdfs.getUrl(`${paths.pending}/${SUCCESS_FILE}`), new Uint8Array(0));
    // Writing a file recreates its parents, so after a removal `pending` may exist with only some of its files.
    if (!(await hdfs.getFileStatus(paths.backupDirectory))) throw createRemovedError(hdfs.getUrl(paths.runDirectory));

    if (!(await (previous ? this.replaceOutput(previous) : hdfs.moveInto(paths.pending, paths.parent)))) {
      await hdfs.moveInto(paths.backup, paths.parent);
      throw createJobError(
        `Another run wrote ${hdfs.getUrl(paths.output)} while this one was running.`,
        "Its output was not changed.",
      );
    }
    this.run = undefined;
    // The job has succeeded even if these fail. A later run removes a stale run directory.
    await Promise.allSettled([hdfs.remove(paths.runDirectory), this.fileSystem.remove(this.stagingDirectory)]);
  }

  /** Returns false if the output is no longer the inode `expected`, because another run has committed. */
  private async replaceOutput(expected: HdfsFileStatus): Promise<boolean> {
    const { hdfs, paths } = this.run!;
    // These two steps can also fail because another run moves the output meanwhile.
    const failure = await this.assertOverwritable(hdfs)
      .then(() => inheritRestrictions(hdfs, paths.pending, paths.output))
      .catch((error: Error) => error);
    if (!isSameInode(await hdfs.getFileStatus(paths.output), expected)) return false;
    if (failure) throw failure;
    if (!(await hdfs.moveInto(paths.output, paths.backupDirectory))) return false;
    // If another run has committed since the check above, the backup is that run's output.
    if (!isSameInode(await hdfs.getFileStatus(paths.backup), expected)) return false;
    return hdfs.moveInto(paths.pending, paths.parent);
  }

  private async assertOverwritable(hdfs: WebHdfsClient): Promise<void> {
    const { outputUrl, options } = this;
    if (!options.overwrite) throw createOutputExistsError(outputUrl);
    // One cluster can have several authorities, so an input with the same path under any authority is protected.
    const inputs = options.protectedPaths.filter(isHdfsUrl).map((url) => hdfs.getUrl(parseHdfsUrl(url, {}).path));
    await assertReplaceable(this.remote, outputUrl, inputs);
  }
}

function getRunPrefix(output: string): string {
  return `.${posix.basename(output)}.mapshard-`;
}

function getRunPaths(output: string, runId: string): RunPaths {
  const { dir: parent, base: name } = posix.parse(output);
  const runDirectory = posix.join(parent, getRunPrefix(output) + runId);
  const backupDirectory = `${runDirectory}/old`;
  const [pending, backup] = [`${runDirectory}/new/${name}`, `${backupDirectory}/${name}`];
  return { output, parent, runDirectory, pending, backupDirectory, backup };
}

/** Restores `output` if an overwrite of it was interrupted, and removes stale run directories. */
async function recoverOtherRuns(hdfs: WebHdfsClient, output: string): Promise<void> {
  const [parent, prefix] = [posix.dirname(output), getRunPrefix(output)];
  if ((await hdfs.getFileStatus(parent))?.type !== "DIRECTORY") return;
  for await (const { pathSuffix, modificationTime } of hdfs.listEntries(parent, prefix)) {
    const runId = pathSuffix.slice(prefix.length);
    if (!/^[0-9a-f-]{36}$/.test(runId)) continue;
    const { runDirectory, pending, backup } = getRunPaths(output, runId);
    if (await hdfs.isAccessible(pending)) await hdfs.moveInto(backup, parent);
    // Removal fails for another user's directory, which does not block this run.
    if (Date.now() - modificationTime > STALE_RUN_MS) await hdfs.remove(runDirectory).catch(() => {});
  }
}

/**
 * Restricts the tree at `path` so that no entry grants more than the entry of the same name under `previousPath`, which
 * it is about to replace. Modes only lose bits, so the umask still holds.
 */
async function inheritRestrictions(hdfs: WebHdfsClient, path: string, previousPath: string): Promise<void> {
  const getMode = ({ permission }: HdfsFileStatus) => Number.parseInt(permission, 8);

  async function visit(suffix: string, current?: HdfsFileStatus, previous?: HdfsFileStatus): Promise<void> {
    if (!current || !previous || current.type !== previous.type) return;
    const [target, source] = [path + suffix, previousPath + suffix];

    let mode = (getMode(current) & getMode(previous)) | (getMode(previous) & STICKY_BIT);
    // The same group bits would apply to other users if the group, or the ACL, were different.
    if (current.group !== previous.group && !(await hdfs.setGroup(target, previous.group))) mode &= ~GROUP_BITS;
    const hasAcl = previous.aclBit || current.aclBit;
    if (hasAcl) await hdfs.setAcl(target, previous.aclBit ? await hdfs.getAcl(source) : []);
    if (hasAcl || mode !== getMode(current)) await hdfs.setMode(target, mode);
    if (current.type !== "DIRECTORY") return;

    const previousEntries = new Map<string, HdfsFileStatus>();
    for await (const entry of hdfs.listEntries(source)) previousEntries.set(entry.pathSuffix, entry);
    for await (const entry of hdfs.listEntries(target))
      await visit(`${suffix}/${entry.pathSuffix}`, entry, previousEntries.get(entry.pathSuffix));
  }

  await visit("", await hdfs.getFileStatus(path), await hdfs.getFileStatus(previousPath));
}
