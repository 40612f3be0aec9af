// V8's CPU profile format, which Chrome DevTools opens as a `.cpuprofile` file, and the merging of several threads' profiles.

/** `lineNumber` and `columnNumber` count from 0. A native function has no script, and a `scriptId` of 0. */
export interface CallFrame {
  readonly functionName: string;
  readonly scriptId: number | string;
  readonly url: string;
  readonly lineNumber: number;
  readonly columnNumber: number;
}

export interface ProfileNode {
  readonly id: number;
  readonly callFrame: CallFrame;
  children?: number[];
}

/** Times are in microseconds. */
export interface CpuProfile {
  /** The call tree. The root is first, and a node precedes its children. */
  readonly nodes: ProfileNode[];
  readonly startTime: number;
  endTime: number;
  /** For each sample, the id of the node that was running. */
  readonly samples: number[];
  readonly timeDeltas: number[];
}

export interface ThreadProfile {
  /** The result of `stop` on a handle of `startCpuProfile`. */
  readonly json: string;
  readonly cpuMicroseconds: number;
}

/** The name and URL of each frame in which a thread is blocked: in the event loop, on another thread, or on a process. */
const BLOCKED_FRAMES = /^(\(idle\) |spawn |spawnSync node:.*|waitWhileEqual .*\.chunk\.cjs)$/;
const CALL_FRAME_JSON =
  /"functionName":"(.*?)",("lineNumber":-?\d+,"columnNumber":-?\d+,"scriptId":\d+),"url":"(.*?)"\}/gs;

export function isNativeFrame({ scriptId }: CallFrame): boolean {
  return Number(scriptId) === 0;
}

/**
 * Returns one call tree, and the threads' samples one after another. V8 samples by wall time, so this drops the samples of
 * a blocked thread, and divides each thread's CPU time among the others. `mapFrame` may move a frame to its source file.
 */
export function mergeProfiles(
  threads: readonly ThreadProfile[],
  mapFrame: (frame: CallFrame) => CallFrame,
): CpuProfile {
  const rootFrame = { functionName: "(root)", scriptId: "0", url: "", lineNumber: -1, columnNumber: -1 };
  const root: ProfileNode = { id: 1, callFrame: rootFrame };
  const merged: CpuProfile = { nodes: [root], startTime: 0, endTime: 0, samples: [], timeDeltas: [] };
  const nodesByKey = new Map<string, ProfileNode>();
  /** Each thread numbers the scripts differently. */
  const scriptIds = new Map<string, number>();
  const getChild = (parent: ProfileNode, frame: CallFrame) => {
    const { functionName, url, lineNumber, columnNumber } = frame;
    const scriptId = isNativeFrame(frame) ? 0 : scriptIds.getOrInsert(url, scriptIds.size + 1);
    const callFrame = { functionName, scriptId: String(scriptId), url, lineNumber, columnNumber };
    return nodesByKey.getOrInsertComputed(`${parent.id} ${Object.values(callFrame)}`, () => {
      const child = { id: merged.nodes.length + 1, callFrame };
      merged.nodes.push(child);
      parent.children ??= [];
      parent.children.push(child.id);
      return child;
    });
  };

  for (const { json, cpuMicroseconds } of threads) {
    const profile = parseProfile(json);
    const frames = new Map(profile.nodes.map(({ id, callFrame }) => [id, callFrame]));
    const mergedNodes = new Map([[profile.nodes[0]!.id, root]]);
    for (const { id, children = [] } of profile.nodes)
      for (const childId of children)
        mergedNodes.set(childId, getChild(mergedNodes.get(id)!, mapFrame(frames.get(childId)!)));
    const samples = profile.samples.filter((id) => !isBlockedFrame(frames.get(id)!));
    const timeDelta = Math.round(cpuMicroseconds / samples.length);
    for (const id of samples) {
      merged.samples.push(mergedNodes.get(id)!.id);
      merged.timeDeltas.push(timeDelta);
      merged.endTime += timeDelta;
    }
  }
  return merged;
}

function isBlockedFrame({ functionName, url }: CallFrame): boolean {
  return BLOCKED_FRAMES.test(`${functionName} ${url}`);
}

/** V8 14.6 does not escape names and URLs, so one regular expression with a backslash makes its JSON invalid. */
function parseProfile(json: string): CpuProfile {
  const escapeFrame = (_frame: string, name: string, position: string, url: string) =>
    `"functionName":${JSON.stringify(name)},${position},"url":${JSON.stringify(url)}}`;
  return JSON.parse(json.replace(CALL_FRAME_JSON, escapeFrame));
}
