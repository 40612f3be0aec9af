// Natural order compares runs of digits by value. It is implemented by encoding text as a key that sorts by its bytes.

/** Captures the prefix, the release numbers, a pre-release tag, and any other suffix. */
const VERSION =
  /^([vV]?)(\d+(?:\.\d+)*)(?:(?:[-~](?=[a-zA-Z])|\.?(?=(?:a|b|rc)\d|alpha|beta|dev|pre))([\w.+-]+)|([-+_][\w.+~-]+|\.?[a-zA-Z][\w.]*))?$/;
const IPV4 = /^(?:(?:25[0-5]|2[0-4]\d|[01]?\d?\d)(?:\.(?!$|[:/])|(?=$|[:/]))){4}(?:[:/]\d{1,5})?$/;
const IPV6 = /^\[?([\da-f.]*:[\da-f.]*:[\da-f:.]*)(\](?::\d+)?|[/%]\w+)?$/i;
/** Bounds the running time of the regular expressions. */
const MAX_LENGTH = 128;

// Terminators that sort a pre-release before its release, and both before a version with more components.
const PRE_RELEASE = "\x02";
const RELEASE = "\x03";

/** A run of digits becomes a 0, the length of its length, its length, and its digits without leading zeros. */
function encodeDigitRuns(text: string): string {
  return text.replace(/0*(\d+)/g, (_, digits: string) => `0${String(digits.length).length}${digits.length}${digits}`);
}

/** Approximates the original text, for display. */
export function decodeNaturalKey(key: string): string {
  let text = "";
  for (let index = 0; index < key.length;) {
    if (key[index] === "0") {
      const start = index + 2 + Number(key[index + 1]);
      const end = start + Number(key.slice(index + 2, start));
      text += key.slice(start, end);
      index = end;
    } else text += key[index++];
  }
  return text.replace(PRE_RELEASE, "-").replace(RELEASE, "");
}

export function isVersion(text: string): boolean {
  return text.length <= MAX_LENGTH && VERSION.test(text);
}

export function isIpAddress(text: string): boolean {
  return IPV4.test(text) || expandIpv6(text) !== undefined;
}

/** Returns the eight groups in decimal, after a prefix that sorts above any IPv4 address. Undefined for other text. */
function expandIpv6(text: string): string | undefined {
  const [, address, suffix = ""] = (text.length <= MAX_LENGTH && IPV6.exec(text)) || [];
  const hostname = address && URL.parse(`ip://[${address}]`)?.hostname;
  if (!hostname) return undefined;
  const [head = [], tail = []] = hostname.split("::").map((groups): string[] => groups.match(/\w+/g) ?? []);
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill("0"), ...tail];
  return `IPv6 ${groups.map((group) => Number.parseInt(group, 16)).join(".")}${suffix.replace("]", "")}`;
}

/** The predominant kind of value in a column that is sorted in natural order. */
export type NaturalKind = "natural" | "version" | "ip";

export function encodeNaturalKey(text: string, kind: NaturalKind): string {
  if (kind === "ip") return encodeDigitRuns(expandIpv6(text.trim()) ?? text.trim());
  const version = text.length <= MAX_LENGTH ? VERSION.exec(kind === "version" ? text.trim() : text) : null;
  // Outside a column of versions, 12-a is an identifier and not a pre-release.
  if (version === null || (kind === "natural" && !version[2]!.includes("."))) return encodeDigitRuns(text);
  const [, prefix, numbers = "", preRelease, suffix = ""] = version;
  const release = kind === "version" ? numbers.replace(/(?:\.0+)+$/, "") : prefix + numbers;
  return encodeDigitRuns(
    release + (preRelease === undefined ? RELEASE + suffix : PRE_RELEASE + preRelease.toLowerCase()),
  );
}
