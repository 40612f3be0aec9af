// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is Hadoop's syntax for references
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { getNameNodeUrls, parseHdfsUrl } from "../../src/storage/hdfs/address.ts";
import { getUmask, readSiteConfiguration } from "../../src/storage/hdfs/configuration.ts";

const SINGLE_NAMENODE = { "fs.defaultFS": "hdfs://nn:8020/" };
const HA_NAMENODES = {
  "dfs.ha.namenodes.prod": "a, b",
  "dfs.namenode.rpc-address.prod.a": "one:8020",
  "dfs.namenode.rpc-address.prod.b": "two:8020",
  "dfs.namenode.http-address.prod.a": "one-web:50070",
};

test.each([
  ["nn:8020", {}, ["http://nn:9870"]],
  ["nn", { ...SINGLE_NAMENODE, "dfs.namenode.http-address": "web:1" }, ["http://web:1"]],
  ["nn:8020", { ...SINGLE_NAMENODE, "dfs.namenode.http-address": "0.0.0.0:1" }, ["http://nn:1"]],
  ["other:8020", { ...SINGLE_NAMENODE, "dfs.namenode.http-address": "web:1" }, ["http://other:1"]],
  ["other", { ...SINGLE_NAMENODE, "dfs.namenode.rpc-address": "nn:8020" }, ["http://other:9870"]],
  ["nn", { "dfs.http.policy": "HTTPS_ONLY" }, ["https://nn:9871"]],
  ["prod", HA_NAMENODES, ["http://one-web:50070", "http://two:9870"]],
  ["nn:8888", { ...SINGLE_NAMENODE, "dfs.namenode.http-address": "nn:9870" }, ["http://nn:50071"]],
  [
    "router:1",
    { "dfs.federation.router.rpc-address": "0.0.0.0:1", "dfs.federation.router.http-address": "0.0.0.0:2" },
    ["http://router:2"],
  ],
  [
    "prod",
    { ...HA_NAMENODES, "dfs.namenode.rpc-address.prod.b": "two:8888" },
    ["http://one-web:50070", "http://two:50071"],
  ],
  ["nn:8888", { "fs.defaultFS": "hdfs://nn:8888", "dfs.namenode.http-address": "nn:9870" }, ["http://nn:9870"]],
  ["one:8020", HA_NAMENODES, ["http://one-web:50070"]],
])("hdfs://%s with %j", (authority, site, expected) => {
  expect(getNameNodeUrls(authority, site)).toEqual(expected);
});

test("hdfs:/// is the default cluster, if there is one", () => {
  expect(parseHdfsUrl("hdfs:///a/../b%20c/", SINGLE_NAMENODE)).toEqual({ authority: "nn:8020", path: "/b%20c" });
  expect(() => getNameNodeUrls(parseHdfsUrl("hdfs:///a", {}).authority, {})).toThrow("HADOOP_CONF_DIR");
});

function writeSiteFiles(files) {
  const directory = mkdtempSync(join(tmpdir(), "mapshard-site-"));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(directory, name), text);
  vi.stubEnv("HADOOP_CONF_DIR", directory);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(directory, { recursive: true });
  });
}

test("site files may have a BOM, comments, includes, CDATA and references", async () => {
  writeSiteFiles({
    "core-site.xml": `\uFEFF<?xml version="1.0"?>\r\n<?xml-stylesheet type="text/xsl" href="configuration.xsl"?>
      <configuration xmlns:xi="http://www.w3.org/2001/XInclude">
        <property><name> fs.defaultFS </name><value>\r\n hdfs://\${host}:\${env.UNSET_PORT:-8020} </value></property>
        <!-- <property><name>fs.defaultFS</name><value>hdfs://retired</value></property> -->
        <property><name>later</name><value>loses</value></property>
        <xi:include href="hosts.xml"/>
      </configuration>`,
    "hosts.xml": '<configuration><property name="host" value="nn"/></configuration>',
    "hdfs-site.xml": `<configuration>
        <property><name>later</name><value><![CDATA[<wins>]]> &amp; stays</value></property>
        <property><name>loop</name><value>\${loop}</value></property>
      </configuration>`,
  });
  expect(await readSiteConfiguration()).toEqual({
    "fs.defaultFS": "hdfs://nn:8020",
    host: "nn",
    later: "<wins> & stays",
    loop: "${loop}",
  });
});

test("a final property is not overridden, and an include needs its file or a fallback", async () => {
  const include = (content) =>
    `<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" href="absent.xml">${content}</xi:include>`;
  writeSiteFiles({
    "core-site.xml": `<configuration><property><name>a</name><value>first</value><final>true</final></property>
      ${include('<xi:fallback><property name="b" value="${file.separator}${constructor}"/></xi:fallback>')}</configuration>`,
    "hdfs-site.xml": '<configuration><property name="a" value="second"/></configuration>',
  });
  expect(await readSiteConfiguration()).toEqual({ a: "first", b: "/${constructor}" });
  writeSiteFiles({ "core-site.xml": `<configuration>${include("")}</configuration>` });
  await expect(readSiteConfiguration()).rejects.toThrow(/Cannot read .*absent\.xml/);
});

test.each([
  [{}, 0o022],
  [{ "fs.permissions.umask-mode": "0077" }, 0o077],
  [{ "dfs.umaskmode": "027" }, 0o027],
  [{ "fs.permissions.umask-mode": "u=rwx,g=rx,o=" }, 0o027],
  [{ "fs.permissions.umask-mode": "a+rwx, o-w" }, 0o007],
])("the umask of %j", (site, expected) => {
  expect(getUmask(site)).toBe(expected);
});

test("an invalid umask is an error", () => {
  expect(() => getUmask({ "fs.permissions.umask-mode": "77" })).toThrow('fs.permissions.umask-mode is "77"');
});

test("a malformed site file is named but not quoted", async () => {
  writeSiteFiles({ "core-site.xml": "<configuration><value>hunter2</configuration>" });
  const { message } = await readSiteConfiguration().catch((error) => error);
  expect(message).toMatch(/core-site\.xml.*line 1/);
  expect(message).not.toContain("hunter2");
});
