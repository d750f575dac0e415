// The tables of jobs, of jobs that have ended, and of links.

import {culprits, faults, missingPeers} from "./blame.js";
import {bar, html, note, text} from "./dom.js";
import {bits, clock, count, dash, delay, duration, jobName, number, ratio, size} from "./words.js";

// table shows `most` rows, with the urgent ones among them, or all once its name is in `opened`. A row has a key
// and cells. Each cell carries its heading, which a narrow screen shows above it.
function table({name, headings, rows, most, opened, wordy = []}) {
  const open = opened.has(name), kept = new Set([...rows.filter(r => r.urgent), ...rows.filter(r => !r.urgent)].slice(0, most));
  const cell = (content, i) => content === null ? html("td", {class: "void"})
    : html("td", {"data-heading": headings[i], class: wordy.includes(headings[i]) ? "wordy" : ""}, content);
  return [
    html("table", {class: "list"},
      html("thead", {}, html("tr", {}, headings.map(heading => html("th", {scope: "col"}, heading)))),
      html("tbody", {}, rows.filter(row => open || kept.has(row)).map(row =>
        html("tr", {"data-key": row.key, class: row.chosen ? "chosen" : ""}, headings.map((_, i) => cell(row.cells[i] ?? null, i)))))),
    rows.length > most && html("button", {class: "more", "data-opens": name, "aria-expanded": open}, open ? "Show fewer" : `Show all ${rows.length}`),
  ];
}

const marked = (gravity, words) => html("span", {class: gravity}, words);
const detail = (...words) => html("small", {}, words);

function saving({saving, moved_bytes, ring_bytes}) {
  if (!ring_bytes) return dash;
  const percent = Math.round(100 * saving);
  const words = percent > 0 ? `${percent}% fewer` : percent < 0 ? `${-percent}% more` : "the same";
  return [marked(percent > 0 ? "good" : "", words), detail(`${size(moved_bytes)}, not ${size(ring_bytes)}`)];
}

function firstJob(status) {
  const [, host, port] = /^(.*):(\d+)$/.exec(status.address);
  const address = `${["[::]", "0.0.0.0"].includes(host) ? status.name : host}:${port}`;
  return html("div", {class: "welcome"},
    html("p", {}, "No job is using this switch. To start one, give its ranks this address, and the switch's key if it has one:"),
    html("pre", {}, `BRAID_SWITCH=${address} BRAID_KEY_FILE=braid.key srun -n 8 ./trainer`),
    html("p", {}, "Run ", html("code", {}, "switchd preflight"), " in place of the trainer to see whether those nodes gain by it."));
}

export function jobs(status, chosen, opened) {
  if (status.jobs.length + status.joining.length === 0) return firstJob(status);
  const running = job => {
    const [worst] = faults(status, job), busy = job.worth.bytes_per_second > 0 || job.merge_ratio > 0;
    return {key: job.tag, chosen: job === chosen, urgent: job === chosen || worst, cells: [
      [html("button", {"aria-pressed": job === chosen, "data-chooses": job.tag}, text(jobName(job))), detail(job.tenant && [text(job.tenant), " · "], job.tag)],
      worst ? marked(worst.gravity, worst.kind) : marked(busy ? "good" : "", busy ? "running" : "idle"),
      [job.reachable < job.size ? `${job.reachable} of ${job.size}` : `${job.size}`, detail(`${job.attached} here`)],
      job.worth.ranks ? bits(job.worth.bytes_per_second) : dash, saving(job.worth), ratio(job.merge_ratio),
      [`${job.level}`, detail(text(job.level_reason))],
    ]};
  };
  const joining = job => ({key: `joining ${job.tenant} ${job.job}`, urgent: true, cells: [
    [text(job.job), detail(text(job.tenant))], [marked("slow", "waiting in Join"), detail(`for ${duration(job.waited_ns)}`)],
    [`${job.size}`, job.lacks && detail(`lacks ${job.lacks}`)],
  ]});
  return table({
    name: "jobs", headings: ["Job", "State", "Ranks", "Rate", "Bytes against a ring", "Merge ratio", "Level"], wordy: ["Level"],
    rows: [...status.jobs.map(running), ...status.joining.map(joining)], most: 12, opened,
  });
}

export function ended(status, opened) {
  if (status.ended.length === 0) return note("None since the switch started.");
  const row = job => ({key: `${job.tag} ${job.job} ${job.ran_ns}`, urgent: job.failed, cells: [
    [text(job.job), detail(job.tenant && [text(job.tenant), " · "], count(job.size, "rank"))],
    [marked(job.failed ? "stuck" : "", job.why), job.resumed && detail("the others went on")],
    [`${duration(job.ago_ns)} ago`, detail(clock(job.at))], duration(job.ran_ns), saving(job.worth),
    job.culprit || job.evidence ? [html("b", {}, text(job.culprit)), html("p", {}, text(job.evidence))] : null,
  ]});
  return table({
    name: "ended", headings: ["Job", "Why", "When", "Ran for", "Bytes against a ring", "Culprit and evidence"], wordy: ["Culprit and evidence"],
    rows: status.ended.map(row), most: 8, opened,
  });
}

export function links(status, hops, opened) {
  const most = Math.max(1, ...hops.flatMap(hop => [hop.out, hop.in]));
  const load = bytes => [bits(bytes), bar(bytes / most)];
  const blamed = new Map(status.jobs.map(job => [job, culprits(status, job).ranks]));
  const rank = (job, member) => [text(`rank ${member.rank} (${member.name})`), detail(text(jobName(job)))];
  const rows = [
    ...missingPeers(status).map(peer => ({key: `down ${peer.id}`, urgent: true, cells: [
      text(peer.name ? `switch ${peer.name}` : "a named peer"), marked("stuck", "down"), peer.address,
    ]})),
    ...status.jobs.flatMap(job => job.gone.filter(member => member.why === "silent").map(member => ({
      key: `${job.tag} ${member.rank}`, urgent: true, cells: [rank(job, member), marked("stuck", `silent for ${duration(member.ago_ns)}`)],
    }))),
    ...hops.map(hop => {
      const fault = blamed.get(hop.job)?.get(hop.rank);
      return {key: hop.key, urgent: fault || !hop.job, cells: [
        hop.job ? rank(hop.job, hop) : text(`switch ${hop.name}`), fault ? marked(fault.gravity, fault.kind) : "up", hop.address,
        load(hop.out), load(hop.in), hop.queue_ns ? delay(hop.queue_ns) : "0", delay(hop.base_ns), number(hop.resent),
      ]};
    }),
  ];
  const others = status.counters.resent - hops.reduce((sum, hop) => sum + hop.resent, 0);
  return [
    rows.length === 0 ? note("No ranks or neighbours.") : table({
      name: "links", headings: ["To", "State", "Address", "Sending", "Receiving", "Queue", "Round trip", "Resent"], rows, most: 16, opened,
    }),
    others > 0 && note(`Another ${count(others, "packet")} resent on links that have gone, or are not listed.`),
  ];
}
