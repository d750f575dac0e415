// The delay matrix of a job: a row for each sender and a column for each receiver.

import {html, note, text} from "./dom.js";
import {delay, natural} from "./words.js";

const maxAxis = 64, maxLabelled = 16;

// heat runs from pale at 50 µs to dark at 100 ms, so that a colour means the same on every switch and day.
function heat(ns) {
  const stops = [[255, 247, 200], [254, 204, 92], [245, 125, 50], [205, 35, 45], [105, 0, 50]];
  const at = Math.min(0.999, Math.max(0, Math.log(ns / 5e4) / Math.log(2000))) * (stops.length - 1), i = Math.floor(at);
  const colour = stops[i].map((c, k) => Math.round(c + (stops[i + 1][k] - c) * (at - i)));
  const [r, g, b] = colour.map(c => ((c / 255 + 0.055) / 1.055) ** 2.4);
  const dark = 0.2126 * r + 0.7152 * g + 0.0722 * b < 0.179; // where black and white have the same contrast
  return `background: rgb(${colour}); color: ${dark ? "#fff" : "#000"}`;
}

const worst = cell => Math.max(cell.delay_ns, cell.stuck_ns);
const milliseconds = ns => ns < 5e4 ? "<0.1" : (ns / 1e6).toFixed(ns < 9.95e6 ? 1 : 0);

// matrix shows, of a large job, the rows and columns of the worst cells.
export function matrix(job) {
  const cells = [...job?.matrix ?? []].sort((a, b) => worst(b) - worst(a));
  if (cells.length === 0) return note("No data has been reported lately.");
  const ends = end => [...new Set(cells.map(cell => cell[end]))];
  const rows = ends("from").slice(0, maxAxis).sort(natural), columns = ends("to").slice(0, maxAxis).sort(natural);
  const at = new Map(cells.toReversed().map(cell => [`${cell.from}\n${cell.to}`, cell])), dense = columns.length > maxLabelled;
  const square = cell => !cell ? html("td", {}) : html("td", {
    style: heat(worst(cell)), class: cell.resent > cell.packets / 100 ? "lossy" : "",
    title: `${cell.from} → ${cell.to}: ${delay(cell.delay_ns)}, ${cell.packets} packets, ${cell.resent} resent, oldest ${delay(cell.stuck_ns)}`,
  }, !dense && milliseconds(worst(cell)));
  const hidden = Math.max(ends("from").length, ends("to").length) > maxAxis;
  return [
    html("div", {class: "scrolls", tabindex: 0, role: "region", "aria-label": "Delay between hops"},
      html("table", {class: dense ? "heat dense" : "heat"},
        html("thead", {}, html("tr", {}, html("th", {}), columns.map(to => html("th", {scope: "col"}, text(to))))),
        html("tbody", {}, rows.map(from =>
          html("tr", {"data-key": from}, html("th", {scope: "row"}, text(from)), columns.map(to => square(at.get(`${from}\n${to}`)))))))),
    html("p", {class: "worst"}, "Slowest: ", text(cells[0].from), " to ", text(cells[0].to), `, ${delay(worst(cells[0]))}.`),
    note("Round trip in ms, or the age of the oldest unacknowledged packet. Rows send, columns receive. Dotted: over 1% resent.",
      hidden && ` Only the worst ${maxAxis} rows and columns are shown.`),
  ];
}
