// A CPU profile knows only functions, so it would attribute all parts of a fused loop to one. In a profiled run each part
// is therefore a function of its own. V8 inlines it again, and its profiler restores the inlined frame.
import { type Code, embedSource, js } from "./code.ts";

export const PROFILE_FRAME_PREFIX = "profile_";

/** `map` is the source of a job's own `map`. */
export type ProfileFrame = "map" | "operators" | "shuffle" | "writing";

/** An expression that runs `statements` in a function, and has the value that they return. They must not jump out of it. */
export function generateProfileFrame(frame: ProfileFrame, statements: Code): Code {
  return js`(function ${embedSource(PROFILE_FRAME_PREFIX + frame)}() { ${statements} })()`;
}
