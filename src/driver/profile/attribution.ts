// Divides the samples of a CPU profile among categories. A frame belongs to the category of its module or, if that has none,
// of its caller. So a built-in function counts for the user's function that called it, but `emit` counts as shuffle.
import { fileURLToPath } from "node:url";
import { PROFILE_FRAME_PREFIX } from "../../codegen/profile-frames.ts";
import type { ProfileCategory, ProfiledFunction, ProfileSummary } from "../job-result.ts";
import type { CallFrame, CpuProfile } from "./cpu-profile.ts";
import { ENGINE_URL_PREFIX, GENERATED_CODE_URL } from "./source-frames.ts";

/** A category of the engine, or one function of the user's code. */
type Owner = Exclude<ProfileCategory, "userCode"> | Omit<ProfiledFunction, "seconds">;

/** The first pattern that matches a module's path applies. */
const MODULE_CATEGORIES: readonly [RegExp, Owner][] = [
  [/write(r\.ts|\/|-)|committer|^executor\/(compression-queue|shared-file)|^dataset\/operators\/write/, "writing"],
  [
    /^(aggregate|partitioners)\/|^tasks\/(map-output|hash-aggregat|group-reader|reduce-task|shuffle-key|key-)/,
    "shuffle",
  ],
  [/^(dataset\/(describe|operators)|frontends|tasks\/join)\//, "operators"],
  [/^(formats|io)\/|^tasks\/(map-compiler|split-mapper)/, "reading"],
  // An empty path is the loading of a chunk.
  [/^((bundler|codegen|planner)\/|$)/, "other"],
];

/** By function name. Other generated code, such as a parser or a codec, works for its caller. */
const GENERATED_CODE_OWNERS = new Map<string, Owner>([
  [`${PROFILE_FRAME_PREFIX}map`, { name: "map, inlined in the fused loop" }],
  [`${PROFILE_FRAME_PREFIX}operators`, "operators"],
  [`${PROFILE_FRAME_PREFIX}shuffle`, "shuffle"],
  [`${PROFILE_FRAME_PREFIX}writing`, "writing"],
  ["each", "operators"],
  ["emit", "shuffle"],
]);

/** `profile` is the result of `mergeProfiles`. `processSeconds` also counts the threads that have no profile. */
export function attributeCpuTime(profile: CpuProfile, processSeconds: number): Omit<ProfileSummary, "path"> {
  const { nodes, samples, timeDeltas } = profile;
  const owners = new Map<number, Owner>([[nodes[0]!.id, "other"]]);
  for (const { id, children = [] } of nodes)
    for (const childId of children) owners.set(childId, findOwner(nodes[childId - 1]!.callFrame, owners.get(id)!));
  const selfSeconds = new Float64Array(nodes.length + 1);
  for (const [index, id] of samples.entries()) selfSeconds[id]! += timeDeltas[index]! / 1e6;

  const sampledSeconds = profile.endTime / 1e6;
  const backgroundThreads = Math.max(processSeconds - sampledSeconds, 0);
  const seconds = { reading: 0, userCode: 0, operators: 0, shuffle: 0, writing: 0, garbageCollection: 0, other: 0 };
  const functions = new Map<string, Omit<ProfiledFunction, "seconds"> & { seconds: number }>();
  for (const [id, owner] of owners) {
    const time = selfSeconds[id]!;
    seconds[typeof owner === "string" ? (owner as keyof typeof seconds) : "userCode"] += time;
    if (typeof owner !== "string" && time > 0)
      functions.getOrInsert(JSON.stringify(owner), { ...owner, seconds: 0 }).seconds += time;
  }
  return {
    seconds: { ...seconds, backgroundThreads },
    functions: [...functions.values()].sort((a, b) => b.seconds - a.seconds),
  };
}

function findOwner({ functionName, url, lineNumber, columnNumber }: CallFrame, caller: Owner): Owner {
  if (url === GENERATED_CODE_URL)
    // Without a caller, it is the continuation of an asynchronous operator.
    return GENERATED_CODE_OWNERS.get(functionName) ?? (caller === "other" ? "operators" : caller);
  if (url.startsWith(ENGINE_URL_PREFIX)) return findModuleOwner(url.slice(ENGINE_URL_PREFIX.length), caller);
  if (!url.startsWith("file:")) return functionName === "(garbage collector)" ? "garbageCollection" : caller;
  // The engine uses packages too.
  if (url.includes("/node_modules/") && typeof caller === "string" && caller !== "operators") return caller;
  return {
    name: functionName || "(anonymous)",
    file: fileURLToPath(url),
    line: lineNumber + 1,
    column: columnNumber + 1,
  };
}

function findModuleOwner(path: string, caller: Owner): Owner {
  if (path.startsWith("shuffle/")) return "shuffle";
  if (path === "util/gc.ts") return "garbageCollection";
  const owner = MODULE_CATEGORIES.find(([pattern]) => pattern.test(path))?.[1] ?? caller;
  // A format and a compression codec each have one module for both directions.
  return owner === "reading" && (caller === "writing" || caller === "shuffle") ? caller : owner;
}
