// The functions of the `functions` suite, for every engine that runs JavaScript. polars/functions.py has them in Python.
import { hash } from "node:crypto";
import woothee from "woothee";

const CART_TIMEOUT = 500_000;

export function getClient(agent: string): string {
  const { name, os } = woothee.parse(agent);
  return `${name} on ${os}`;
}

/** Equal for texts that differ only in letter case, punctuation and spacing. */
export function getFingerprint(text: string): string {
  return hash("sha1", text.toLowerCase().replace(/[^a-z0-9]+/g, ""));
}

/** Counts the purchases that follow a view and then a cart action within `CART_TIMEOUT`. `clicks` is in time order. */
export function countConversions(clicks: Iterable<{ time: number; action: string }>): number {
  let state = "idle";
  let cartTime = 0;
  let conversionCount = 0;
  for (const { time, action } of clicks) {
    if (state === "cart" && time - cartTime > CART_TIMEOUT) state = "idle";
    if (state === "idle" && action === "view") state = "viewed";
    else if (state === "viewed" && action === "cart") {
      state = "cart";
      cartTime = time;
    } else if (state === "cart" && action === "remove") state = "viewed";
    else if (state === "cart" && action === "purchase") {
      state = "idle";
      conversionCount++;
    }
  }
  return conversionCount;
}
