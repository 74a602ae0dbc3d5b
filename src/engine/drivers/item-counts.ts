import type { ItemCounts } from "../machine/protocol.js";

/** Such as "137 of 200, 3 failed". */
export function describeItems({ done, failed, total }: ItemCounts): string {
  const shown = (count: number): string => count.toLocaleString("en");
  const share = total === undefined ? `${shown(done)} done` : `${shown(done)} of ${shown(total)}`;
  return failed > 0 ? `${share}, ${shown(failed)} failed` : share;
}
