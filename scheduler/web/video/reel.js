// The rows of one video around the frame that is shown, and the counts up to it.

import { get } from "../core/api.js";

export const TRAIL_SECONDS = 2;
const ROWS = 250;

export function reel(context, source, signal) {
  const ask = (from) => get(context.path("clip"), { source, limit: ROWS, ...from }, signal);
  let clip = null; // As the service gives it, with the rows that have been added or dropped since.
  let extending = null;

  function extend() {
    const held = clip;
    extending ??= ask({ frame: held.rows.at(-1).frame + 1 })
      .then(({ rows, more, end }) => {
        held.rows.push(...rows);
        Object.assign(held, { more: more && rows.length > 0, end });
      })
      .finally(() => (extending = null));
    return extending;
  }

  /** Have the rows from a trail's length before a time to the first one after it. */
  async function cover(time) {
    const from = time - TRAIL_SECONDS;
    const isNear =
      clip?.rows[0]?.time <= Math.max(from, clip?.start) && from <= clip.rows.at(-1).time;
    if (!isNear) clip = await ask({ time: from });
    while (clip.more && clip.rows.at(-1).time <= time) await extend();
    const old = clip.rows.findLastIndex((row) => row.time < from - TRAIL_SECONDS);
    if (old > ROWS) clip.before = counted(clip.before, clip.rows.splice(0, old));
    // Ahead of need, so that playing does not stall. If it fails, the need will tell.
    if (clip.more && clip.rows.at(-1).time < time + 3) extend().catch(() => {});
  }

  const upTo = (row) => clip.rows.filter(({ frame }) => frame <= row.frame);

  return {
    span: () => clip,
    /** The row that shows at a time. */
    async at(time) {
      await cover(time);
      return clip.rows.findLast((row) => row.time <= time) ?? clip.rows[0];
    },
    /** The row before or after one, if there is any. */
    async beside(row, by) {
      await cover(row.time);
      if (by < 0) return clip.rows.findLast(({ frame }) => frame < row.frame);
      return clip.rows.find(({ frame }) => frame > row.frame);
    },
    recent: (row) => upTo(row).filter(({ time }) => time >= row.time - TRAIL_SECONDS),
    counts: (row) => counted(clip.before, upTo(row)),
  };
}

function counted(before, rows) {
  const counts = before.map((each) => ({ ...each }));
  for (const { name, kind } of rows.flatMap((row) => row.events ?? [])) {
    const known = counts.find((each) => each.name === name && each.kind === kind);
    if (known) known.count += 1;
    else counts.push({ name, kind, count: 1 });
  }
  return counts;
}
