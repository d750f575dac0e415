// Figures and names as people write them. A figure that is not known is a dash.

export const dash = "–";

function scaled(value, step, units) {
  let i = 0;
  for (; value >= 999.5 && i < units.length - 1; i++) value /= step;
  return `${+(i > 0 && value < 1 ? value.toFixed(2) : value.toPrecision(3))}\u00a0${units[i]}`;
}

export const bits = bytes => bytes == null ? dash : scaled(8 * bytes, 1000, ["bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"]);
export const size = bytes => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
export const delay = ns => !ns ? dash : ns < 1000 ? "< 1 µs" : scaled(ns / 1000, 1000, ["µs", "ms", "s"]);
export const ratio = value => value ? `${value.toFixed(2)} : 1` : dash;
export const number = n => n.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export function duration(ns) {
  const s = Math.floor(ns / 1e9), min = Math.floor(s / 60), h = Math.floor(min / 60);
  if (s < 1) return "< 1 s";
  if (min < 1) return `${s} s`;
  if (h < 1) return `${min} min`;
  return h < 48 ? `${h} h ${min % 60} min` : `${Math.floor(h / 24)} days`;
}

export const clock = time => new Date(time).toLocaleString("en-GB", {day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", second: "2-digit"});
export const short = (name, most) => [...name].length > most ? [...name].slice(0, most - 1).join("") + "…" : name;
export const natural = new Intl.Collator("en", {numeric: true}).compare;
export const jobName = job => job.job || `in transit (${job.tag})`;
