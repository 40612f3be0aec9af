import { describe, expect, test } from "vitest";
import { HdfsFileSystem } from "../../src/storage/hdfs/hdfs-file-system.ts";
import {
  callNameNode,
  createHdfsDirectory,
  createLocalDirectory,
  getModes,
  SERVERS,
  writeFiles,
} from "./support/cluster.js";

const PREVIOUS_OUTPUT = { "out/part-r-00000": "old", "out/_rejects/part-m-00000": "old" };

const setMode = (url, mode) => callNameNode("PUT", url, `op=SETPERMISSION&permission=${mode}`);
const addAcl = (url, entries) => callNameNode("PUT", url, `op=MODIFYACLENTRIES&aclspec=${entries}`);
const getAcl = async (url) => (await callNameNode("GET", url, "op=GETACLSTATUS")).AclStatus;

describe.each(SERVERS)("through %s", (_, webhdfs) => {
  async function claimOutput(output, { umask = "022", user } = {}) {
    const storage = new HdfsFileSystem({ webhdfs, user, properties: { "fs.permissions.umask-mode": umask } });
    const destination = await storage.claim(output, {
      overwrite: true,
      protectedPaths: [],
      scratchDirectory: createLocalDirectory(),
    });
    writeFiles(destination.stagingDirectory, { "part-r-00000": "new", "_rejects/part-m-00000": "new" });
    return destination;
  }

  async function writeOutput(output, options) {
    const destination = await claimOutput(output, options);
    await destination.commit().finally(destination.release);
  }

  test.each([
    ["077", "700", "600"],
    ["002", "775", "664"],
  ])("umask %s applies to the output and to its new parents", async (umask, directoryMode, fileMode) => {
    const parent = `${await createHdfsDirectory()}/parent`;
    await writeOutput(`${parent}/out`, { umask });
    expect(await getModes(parent)).toEqual({
      ".": directoryMode,
      out: directoryMode,
      "out/_SUCCESS": fileMode,
      "out/_rejects": directoryMode,
      "out/_rejects/part-m-00000": fileMode,
      "out/part-r-00000": fileMode,
    });
  });

  test.each([
    ["out", "700", "022", "700"],
    ["out", "1770", "002", "1770"],
    ["out", "777", "077", "700"],
    ["out/_rejects", "700", "022", "700"],
    ["out/part-r-00000", "600", "022", "600"],
  ])("overwriting %s of mode %s under umask %s gives %s", async (name, previousMode, umask, expected) => {
    const directory = await createHdfsDirectory(PREVIOUS_OUTPUT);
    await setMode(`${directory}/${name}`, previousMode);
    await writeOutput(`${directory}/out`, { umask });
    expect((await getModes(directory))[name]).toBe(expected);
  });

  test("an overwrite keeps the group and the ACL", async () => {
    const output = `${await createHdfsDirectory(PREVIOUS_OUTPUT)}/out`;
    await callNameNode("PUT", output, "op=SETOWNER&group=finance");
    await setMode(output, "700");
    await addAcl(output, "user:ann:r-x,default:user:ann:r-x");
    const previous = await getAcl(output);
    await writeOutput(output);
    expect(await getAcl(output)).toEqual(previous);
  });

  test("group access is dropped if the user may not set the previous group", async () => {
    const directory = await createHdfsDirectory();
    await setMode(directory, "777");
    await writeOutput(`${directory}/out`, { user: "guest", umask: "027" });
    await callNameNode("PUT", `${directory}/out`, "op=SETOWNER&group=finance");
    await writeOutput(`${directory}/out`, { user: "guest", umask: "027" });
    expect((await getModes(directory)).out).toBe("700");
  });

  test("a default ACL applies to a new output, but not to one from which it was removed", async () => {
    const directory = await createHdfsDirectory();
    const output = `${directory}/out`;
    await addAcl(directory, "default:user:ann:r-x,default:other::---");
    await writeOutput(output, { umask: "077" });
    expect(await getAcl(`${output}/part-r-00000`)).toMatchObject({
      permission: "640",
      entries: ["user:ann:r-x", "group::r-x"],
    });
    await callNameNode("PUT", output, "op=REMOVEACL");
    await writeOutput(output, { umask: "077" });
    expect((await getAcl(output)).entries).toEqual([]);
  });

  test("another user's run is private, and does not block this one", async () => {
    const directory = await createHdfsDirectory();
    await setMode(directory, "777");
    const other = await claimOutput(`${directory}/out`, { user: "ann" });
    await expect(new HdfsFileSystem({ webhdfs, user: "guest" }).stat(other.remoteStagingDirectory)).rejects.toThrow(
      "Permission denied",
    );
    await writeOutput(`${directory}/out`, { user: "guest" });
    await other.release();
    expect((await getAcl(`${directory}/out`)).owner).toBe("guest");
  });
});
