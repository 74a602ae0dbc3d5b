const UNIT_MS = { ms: 1, s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000 } as const;

export const DURATION_FORMS = "500ms, 30s, 5m, 2h, 30d, 7y or a number of seconds";

/** Milliseconds, or undefined when the value is not a duration. */
export function parseDuration(value: unknown): number | undefined {
  if (typeof value === "number") return Number.isFinite(value) && value >= 0 ? value * UNIT_MS.s : undefined;
  const match =
    typeof value === "string" ? /^(\d+(?:\.\d+)?) ?(ms|s|m|h|d|y)?$/.exec(value.trim().toLowerCase()) : null;
  // With their leap days, so that a retention is never shorter than its calendar years.
  if (match?.[2] === "y") return Math.ceil(Number(match[1]) * 365.25) * UNIT_MS.d;
  return match ? Number(match[1]) * UNIT_MS[(match[2] ?? "s") as keyof typeof UNIT_MS] : undefined;
}

/** The largest unit that spells the duration as a whole number. */
export function formatDuration(ms: number): string {
  const [unit, size] = Object.entries(UNIT_MS).findLast(([, size]) => ms >= size && ms % size === 0) ?? ["ms", 1];
  return `${Math.round(ms / size)}${unit}`;
}
