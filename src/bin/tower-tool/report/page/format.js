// Numbers, durations and times as text.

export const count = new Intl.NumberFormat("en").format;

/** @type {(number: number, noun: string) => string} */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {[number, string][]} */
const UNITS = [[1e6, "s"], [1e3, "ms"]];

/** @type {(micros: number) => string} */
export function span(micros) {
  const seconds = Math.round(micros / 1e6);
  /** @type {(number: number) => string} */
  const padded = (number) => String(Math.floor(number) % 60).padStart(2, "0");
  if (seconds >= 3600) return `${Math.floor(seconds / 3600)}h ${padded(seconds / 60)}m`;
  if (seconds >= 60) return `${Math.floor(seconds / 60)}m ${padded(seconds)}s`;
  const [size, unit] = UNITS.find(([size]) => micros >= size) ?? [1, "µs"];
  return `${Number((micros / size).toPrecision(3))} ${unit}`;
}

/** No zone changes its offset within a quarter of an hour, and asking for one is slow. */
const QUARTER_MS = 15 * 60_000;
/** @type {Map<string, {format: Intl.DateTimeFormat, offsets: Map<number, number>}>} */
const zones = new Map();

/** @type {(millis: number, timeZone: string) => number} */
function offsetAt(millis, timeZone) {
  const zone = zones.get(timeZone) ?? { format: new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" }), offsets: new Map() };
  zones.set(timeZone, zone);
  const quarter = Math.floor(millis / QUARTER_MS);
  if (!zone.offsets.has(quarter)) {
    const [, sign, hours, minutes] = /GMT([+-])(\d+):(\d+)/.exec(zone.format.format(millis)) ?? ["", "+", "0", "0"];
    zone.offsets.set(quarter, Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * 60_000);
  }
  return zone.offsets.get(quarter);
}

/** @type {(micros: number, zone: string) => string} As 2026-03-31 14:00:05. */
export function clock(micros, zone) {
  const millis = Math.floor(micros / 1000);
  return new Date(millis + offsetAt(millis, zone)).toISOString().replace("T", " ").slice(0, -5);
}

/** @type {(micros: number, zone: string) => string} */
export const day = (micros, zone) => clock(micros, zone).slice(0, -9);

/** @type {(date: string, zone: string) => {start: number, end: number}} A day may have 23 or 25 hours, and no midnight. */
export function microsOfDay(date, zone) {
  const noon = Date.parse(`${date}T12:00Z`);
  if (!(noon > 0)) return { start: 0, end: 0 };
  // No zone is more than 15 hours from UTC.
  const quarters = Array.from({ length: 2 * 27 * 4 }, (_, at) => (noon + (at - 27 * 4) * QUARTER_MS) * 1000);
  const own = quarters.filter((micros) => micros >= 0 && day(micros, zone) === date);
  return own.length > 0 ? { start: own[0], end: own[own.length - 1] + QUARTER_MS * 1000 } : { start: 0, end: 0 };
}

/** @type {(zone: string) => boolean} */
export function isZone(zone) {
  try {
    return Number.isFinite(offsetAt(0, zone));
  } catch {
    return false;
  }
}
