// Hadoop's configuration: the site files, variable expansion, and the umask.

import { existsSync, readFileSync } from "node:fs";
import { homedir, tmpdir, userInfo } from "node:os";
import { delimiter, dirname, join, resolve, sep } from "node:path";
import type { XmlElement } from "@rgrove/parse-xml";
import { createUsageError } from "../../util/errors.ts";
import { formatValue } from "../../util/formatting.ts";
import { normalizePath } from "../paths.ts";

/** Hadoop's configuration, by property name. */
export type HadoopProperties = Readonly<Record<string, string | undefined>>;

/** One `<property>`. Its value is not trimmed, since it may be a separator that is white space. */
export interface PropertyDefinition {
  readonly name: string;
  readonly value: string | undefined;
  readonly isFinal: boolean;
}

export const UMASK_PROPERTY = "fs.permissions.umask-mode";
export const DEPRECATED_UMASK_PROPERTY = "dfs.umaskmode";

/** Hadoop's limit on substitutions in one value, which also terminates a cycle. */
const MAX_EXPANSIONS = 20;

/** The JVM's system properties that a configuration commonly refers to. */
const SYSTEM_PROPERTIES = new Map<string, () => string>([
  ["user.name", () => userInfo().username],
  ["user.home", homedir],
  ["user.dir", () => process.cwd()],
  ["java.io.tmpdir", tmpdir],
  ["file.separator", () => sep],
  ["path.separator", () => delimiter],
  ["line.separator", () => "\n"],
]);

const OCTAL_UMASK = /^\+?0*([0-7]{3})$/;
const SYMBOLIC_CLAUSE = /^([ugoa]*)([+=-])([rwx]*)$/;
const CLASS_BITS: Readonly<Record<string, number>> = { u: 0o700, g: 0o070, o: 0o007, a: 0o777 };
const ACTION_BITS: Readonly<Record<string, number>> = { r: 0o444, w: 0o222, x: 0o111 };

/** Reads the core, HDFS and YARN site files in HADOOP_CONF_DIR, or else in HADOOP_HOME. */
export async function readSiteConfiguration(): Promise<HadoopProperties> {
  const { HADOOP_CONF_DIR, HADOOP_HOME } = process.env;
  if (HADOOP_CONF_DIR && !existsSync(HADOOP_CONF_DIR)) {
    throw createUsageError(`HADOOP_CONF_DIR names ${HADOOP_CONF_DIR}, which does not exist.`);
  }
  const directory = HADOOP_CONF_DIR || (HADOOP_HOME && join(HADOOP_HOME, "etc/hadoop"));
  if (!directory) return {};
  const files = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml"]
    .map((name) => join(directory, name))
    .filter(existsSync);
  const rawValues = Object.fromEntries(mergeDefinitions(await readDefinitions(files)));
  // Callers read only addresses and keywords from these files, so surrounding white space is insignificant.
  const trimmed = Object.entries(rawValues).map(([name, value]) => [name, expandProperty(value, rawValues).trim()]);
  return Object.fromEntries(trimmed.filter(([, value]) => value));
}

/** A later definition overrides an earlier one, unless that is final. One with an empty value is ignored. */
export function mergeDefinitions(definitions: readonly PropertyDefinition[]): Map<string, string> {
  const values = new Map<string, string>();
  const finalNames = new Set<string>();
  for (const { name, value, isFinal } of definitions) {
    if (value !== undefined && !finalNames.has(name)) values.set(name, value);
    if (isFinal) finalNames.add(name);
  }
  return values;
}

/** Returns the property definitions of `files` in order, including those of the files that they include. */
export async function readDefinitions(files: readonly string[]): Promise<PropertyDefinition[]> {
  if (files.length === 0) return [];
  const xml = await import("@rgrove/parse-xml");
  const getChildren = (parent: XmlElement) => parent.children.filter((node) => node instanceof xml.XmlElement);
  const getLocalName = ({ name }: XmlElement) => name.slice(name.indexOf(":") + 1);

  function readFile(file: string, includingFiles: readonly string[]): PropertyDefinition[] {
    if (includingFiles.includes(file)) throw createUsageError(`Cannot read ${file}: it includes itself.`);
    let root: XmlElement;
    try {
      root = xml.parseXml(readFileSync(file, "utf8")).root!;
    } catch (error) {
      // After its first line, the parser's message quotes the file, which may contain passwords.
      throw createUsageError(`Cannot read ${file}: ${(error as Error).message.split("\n")[0]}`);
    }

    function visit(element: XmlElement): PropertyDefinition[] {
      const findChild = (tag: string) => getChildren(element).find((child) => getLocalName(child) === tag);
      if (getLocalName(element) === "include") {
        const included = resolve(dirname(file), normalizePath(element.attributes.href ?? ""));
        const fallback = findChild("fallback");
        return fallback && !existsSync(included) ? visit(fallback) : readFile(included, [...includingFiles, file]);
      }
      if (getLocalName(element) !== "property") return getChildren(element).flatMap(visit);
      const getField = (tag: string) => findChild(tag)?.text || element.attributes[tag];
      const name = getField("name")?.trim();
      return name ? [{ name, value: getField("value"), isFinal: getField("final") === "true" }] : [];
    }
    return visit(root);
  }

  return files.flatMap((file) => readFile(resolve(file), []));
}

/** Substitutes references to `properties`, to system properties, and to `env.NAME` or `env.NAME:-fallback`. */
export function expandProperty(value: string, properties: HadoopProperties): string {
  for (let round = 0; round < MAX_EXPANSIONS && value.includes("${"); round++) {
    value = value.replace(
      /\$\{([^${}]+)\}/,
      (reference, name: string) => resolveReference(name, properties) ?? reference,
    );
  }
  return value;
}

function resolveReference(name: string, properties: HadoopProperties): string | undefined {
  const [, variable, operator, fallback] = /^env\.(\w+)(?:(:?-)(.*))?$/.exec(name) ?? [];
  // As in the shell, `:-` also replaces an empty value.
  if (variable) return operator === ":-" ? process.env[variable] || fallback : (process.env[variable] ?? fallback);
  return SYSTEM_PROPERTIES.get(name)?.() ?? (Object.hasOwn(properties, name) ? properties[name] : undefined);
}

/** In Hadoop the client applies the umask. WebHDFS, HttpFS and the Router apply none. */
export function getUmask(site: HadoopProperties): number {
  const { MAPSHARD_HDFS_UMASK } = process.env;
  if (MAPSHARD_HDFS_UMASK) return parseUmask(MAPSHARD_HDFS_UMASK, "MAPSHARD_HDFS_UMASK");
  return parseUmask(site[UMASK_PROPERTY] ?? site[DEPRECATED_UMASK_PROPERTY] ?? "022", UMASK_PROPERTY);
}

/** Parses the bits to clear, as in `027`, or the bits to allow, as in `u=rwx,g=rx,o=`. */
export function parseUmask(text: string, settingName: string): number {
  const octal = OCTAL_UMASK.exec(text.trim());
  if (octal) return Number.parseInt(octal[1]!, 8);

  const combineBits = (letters: string, bits: typeof CLASS_BITS) =>
    [...letters].reduce((mask, letter) => mask | bits[letter]!, 0);
  let allowed = 0;
  for (const clause of text.trim().split(/\s*,\s*/)) {
    const [, classes, operator, actions] = SYMBOLIC_CLAUSE.exec(clause) ?? [];
    if (operator === undefined)
      throw createUsageError(
        `${settingName} is ${formatValue(text)}, which is not a umask.`,
        "Write it as 027 or u=rwx,g=rx,o=.",
      );
    // As in Hadoop, a clause replaces any earlier one for the same class, and `-` allows nothing.
    const classMask = combineBits(classes || "a", CLASS_BITS);
    allowed = (allowed & ~classMask) | (operator === "-" ? 0 : classMask & combineBits(actions!, ACTION_BITS));
  }
  return ~allowed & 0o777;
}
