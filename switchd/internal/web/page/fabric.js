// The drawing of the switches, and of one job's ranks at this one. It is laid out for the width that it has, so its
// text is never scaled down.

import {culprits, missingPeers} from "./blame.js";
import {note, svg} from "./dom.js";
import {bits, count, delay, natural, short} from "./words.js";

const maxSwitches = 96, maxRanks = 12;
const box = {width: 92, height: 40}, gap = 6, pitch = box.width + gap, tierGap = 64;

// culpritsFirst keeps so many nodes, and drops one that is blamed only for another.
const culpritsFirst = (nodes, most) => [...nodes.filter(node => node.gravity), ...nodes.filter(node => !node.gravity)].slice(0, most);

// rankNodes has the job's ranks that are attached here or were, and its culprits wherever they are.
function rankNodes(job, hops, blamed) {
  const nodes = new Map();
  for (const [rank, fault] of blamed) nodes.set(rank, {name: fault.ranks.length === 1 && fault.nodes?.[0], state: "not here"});
  for (const {rank, name, why} of job?.gone ?? []) nodes.set(rank, {name, state: why, cut: why === "silent"});
  for (const hop of hops.filter(h => job && h.job === job)) nodes.set(hop.rank, {name: hop.name, hop});
  return [...nodes].map(([rank, node]) => ({
    ...node, id: `rank ${rank}`, title: `rank ${rank}`, caption: node.state ?? node.name, round: true, gravity: blamed.get(rank)?.gravity,
  }));
}

function switchNodes(status, blamed) {
  const reached = status.fabric.map(s => ({
    ...s, title: s.name || s.id.slice(0, 8), caption: s.draining ? "draining" : s.ranks ? count(s.ranks, "rank") : "switch",
    gravity: blamed.get(s.name)?.gravity, self: s.id === status.id, state: s.draining && "draining",
  }));
  const lost = missingPeers(status).filter(peer => !status.fabric.some(s => s.id === peer.id)).map(peer => ({
    id: peer.id, name: peer.name, title: peer.name || peer.address, caption: "down", state: "down", gravity: "stuck", edges: [], lost: true,
  }));
  const [self, ...others] = [...reached, ...lost];
  return [self, ...culpritsFirst(others, maxSwitches - 1)];
}

// tiers puts switches with ranks at the bottom, and each other one as far above as it is from them.
function tiers(switches) {
  const rows = [], left = new Set(switches);
  let row = switches.filter(s => s.ranks > 0);
  while (left.size > 0) {
    if (row.length === 0) row = rows.length === 0 ? [switches[0]] : [...left];
    rows.push(row);
    row.forEach(s => left.delete(s));
    const next = new Set(row.flatMap(s => s.edges.map(edge => edge.to))), fromSelf = row.some(s => s.self);
    row = [...left].filter(s => next.has(s.id) || (s.lost && fromSelf));
  }
  return rows;
}

// arrange puts a row in order, but for its culprits. They take the top line, so that their links pass behind no other node.
function arrange(row, lines) {
  const sorted = row.toSorted((a, b) => natural(a.title, b.title));
  if (lines === 1) return sorted;
  const blamed = sorted.filter(node => node.gravity), others = sorted.filter(node => !node.gravity);
  return sorted.map((_, i) => (i % lines === 0 ? blamed.shift() : null) ?? others.shift() ?? blamed.shift());
}

// layOut staggers a row that is too long for the width over several lines.
function layOut(rows, width) {
  const place = new Map();
  let top = gap;
  for (const row of rows.toReversed()) {
    const lines = Math.max(1, Math.ceil(pitch * (row.length - 1) / (width - pitch)));
    const x = i => row.length * pitch <= width ? width * (i + 0.5) / row.length : pitch / 2 + (width - pitch) * i / (row.length - 1);
    arrange(row, lines).forEach((node, i) => place.set(node.id, {node, x: x(i), y: top + box.height / 2 + (i % lines) * (box.height + gap)}));
    top += lines * (box.height + gap) + tierGap;
  }
  return {place, height: top - tierGap};
}

// A link of this switch is measured here. Any other is known from its ends' reports, in packets.
function linesOf(status, hops, switches, ranks) {
  const datagram = Math.max(0, ...status.jobs.map(job => job.datagram)), lines = new Map();
  const name = id => switches.find(s => s.id === id)?.title ?? id;
  const connect = (from, to, load, words) => {
    const key = [from, to].sort().join(), line = lines.get(key) ?? {key, from, to, load: null, words: []};
    lines.set(key, load == null ? line : {...line, load: Math.max(line.load, load), words: [...line.words, words]});
    return lines.get(key);
  };
  for (const s of switches) {
    for (const edge of s.edges) {
      connect(s.id, edge.to, edge.reported ? edge.packets_per_second * datagram : null,
        `${s.title} → ${name(edge.to)}: ${Math.round(edge.packets_per_second)} packets/s, ${delay(edge.delay_ns)}`);
    }
  }
  for (const hop of [...hops.filter(h => !h.job), ...ranks.filter(r => r.hop).map(r => ({...r.hop, id: r.id}))]) {
    connect(status.id, hop.id, Math.max(hop.out, hop.in), `${hop.name}: sending ${bits(hop.out)}, receiving ${bits(hop.in)}`);
  }
  for (const {id} of [...missingPeers(status), ...ranks.filter(r => r.cut)]) connect(status.id, id, 0, "down").cut = true;
  return [...lines.values()];
}

const classes = (...names) => names.filter(Boolean).join(" ");

function drawLine({key, load, words, cut}, a, b, most) {
  const bend = a.y === b.y ? 60 : 0, gravity = (b.node.round || a.node.gravity) && b.node.gravity;
  return svg("path", {
    "data-key": key, d: `M${a.x} ${a.y}Q${(a.x + b.x) / 2} ${(a.y + b.y) / 2 + bend} ${b.x} ${b.y}`,
    class: classes(cut ? "stuck" : gravity || (load > 0 && "busy"), (cut || load == null) && "dashed"),
    "stroke-width": (1.5 + 5 * load / most).toFixed(1),
  }, svg("title", {}, words.join("\n") || "no report"));
}

function drawNode({node, x, y}) {
  return svg("g", {
    "data-key": node.id, transform: `translate(${x} ${y})`,
    class: classes(node.gravity || (node.draining && "slow") || (node.self && "busy"), node.gravity && "blamed", node.state && "dashed"),
  }, svg("title", {}, classes(node.title, node.round && node.name, node.state)),
  svg("rect", {x: -box.width / 2, y: -box.height / 2, ...box, rx: node.round ? box.height / 2 : 4}),
  svg("text", {y: -3}, node.gravity && "⚠ ", short(node.title, node.gravity ? 10 : 12)), svg("text", {y: 12, class: "small"}, short(node.caption, 11)));
}

export function fabric(status, hops, job, width) {
  const blamed = culprits(status, job), allRanks = rankNodes(job, hops, blamed.ranks);
  const inTwoLines = Math.floor(2 * width / pitch) - 1;
  const ranks = culpritsFirst(allRanks, Math.min(maxRanks, Math.max(inTwoLines, blamed.ranks.size))), switches = switchNodes(status, blamed.switches);
  const {place, height} = layOut([ranks, ...tiers(switches)].filter(row => row.length > 0), width);
  const lines = linesOf(status, hops, switches, ranks).filter(line => place.has(line.to));
  const most = Math.max(1, ...lines.map(line => line.load));
  const hidden = allRanks.length - ranks.length + status.fabric.length - switches.filter(s => !s.lost).length;
  return [
    svg("svg", {width, height, role: "img", "aria-label": "The switches and their links, which the table of links lists too"},
      lines.map(line => drawLine(line, place.get(line.from), place.get(line.to), most)), [...place.values()].map(drawNode)),
    note("A link's width is its traffic. A dashed one is down if red, and otherwise has not reported here.", hidden > 0 && ` Not drawn: ${hidden} more.`),
  ];
}
