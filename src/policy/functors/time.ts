const TIMESTAMP =
  /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,]\d+)?(?: ?(?:UTC|GMT)?([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)?/;
const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;

/** Milliseconds since 1970, or NaN. A time with no offset is in UTC. */
function parseTimestamp(text: string): number {
  const [, date = "", time, sign, hours = "0", minutes = "0"] = TIMESTAMP.exec(text) ?? [];
  const local = new Date(`${date}T${time}Z`);
  // Date reads 30 February as a day in March.
  if (!(local.getTime() >= 0) || !local.toISOString().startsWith(date)) return Number.NaN;
  return local.getTime() - (sign === "-" ? -1 : 1) * (Number(hours) * HOUR_MS + Number(minutes) * MINUTE_MS);
}

export function hoursBetween(first: string, second: string): number {
  const distance = Math.abs(parseTimestamp(first) - parseTimestamp(second));
  return Number.isNaN(distance) ? -1 : Math.floor(distance / HOUR_MS);
}
