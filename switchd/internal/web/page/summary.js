// The top of the page: what needs attention, and the switch's main figures.

import {byGravity, faults, missingPeers} from "./blame.js";
import {bar, html, note, text} from "./dom.js";
import {bits, count, duration, jobName, number, ratio, size} from "./words.js";

const maxTroubles = 20;

function troublesOf(status) {
  return [
    ...status.jobs.flatMap(job => faults(status, job).map(fault => ({
      ...fault, key: `${job.tag} ${fault.kind} ${fault.culprit}`, where: `in ${jobName(job)}`,
    }))),
    ...status.joining.map(job => ({
      key: `joining ${job.tenant} ${job.job}`, gravity: "slow", kind: "waiting in Join", culprit: job.lacks && `for ${job.lacks}`,
      where: `in ${job.job}, for ${duration(job.waited_ns)}`, evidence: job.evidence,
    })),
    ...missingPeers(status).map(peer => ({
      key: `peer ${peer.id}`, gravity: "stuck", kind: "link down", culprit: `to switch ${peer.name || peer.address}`,
      where: peer.ago_ns ? `for ${duration(peer.ago_ns)}` : "", evidence: peer.why,
    })),
  ].sort(byGravity);
}

// alarms counts the troubles that are more than advice.
export const alarms = status => troublesOf(status).filter(trouble => trouble.gravity !== "advice").length;

export function troubles(status) {
  const all = troublesOf(status), failure = status.ended.find(job => job.failed);
  return [
    all.length === 0 && html("p", {class: "good", "data-key": "well"}, "Nothing is wrong."),
    all.slice(0, maxTroubles).map(t => html("div", {class: `trouble ${t.gravity}`, "data-key": t.key},
      html("p", {}, html("b", {}, t.kind, " ", text(t.culprit)), " ", text(t.where)), html("p", {}, text(t.evidence)))),
    all.length > maxTroubles && note(`${all.length - maxTroubles} more are in switchd doctor.`),
    failure && html("p", {class: "past", "data-key": "past"}, html("a", {href: "#history"}, "The last failure"),
      ` was ${duration(failure.ago_ns)} ago: `, text(failure.job), `, ${failure.why}`, failure.culprit && [", ", text(failure.culprit)], "."),
  ];
}

export function tiles(readings, hops) {
  const {jobs, joining, ranks, counters, slots, merge_ratio} = readings.now;
  const tile = (title, value, ...rest) => html("div", {class: "tile"}, note(title), html("b", {}, value), rest);
  const total = way => hops.length && hops.every(hop => hop[way] == null) ? null : hops.reduce((sum, hop) => sum + hop[way], 0);
  const dropped = Object.values(counters.dropped).reduce((a, b) => a + b, 0);
  const share = readings.rate(s => s.counters.resent) / readings.rate(s => s.counters.sent);
  return [
    tile("Jobs", number(jobs.length), note(`${count(ranks, "rank")} attached here`), joining.length > 0 && note(`${joining.length} more in Join`)),
    tile("Receiving", bits(total("in")), note(`sending ${bits(total("out"))}`)),
    tile("Merge ratio", ratio(merge_ratio), note(`${count(counters.declined, "block")} declined`)),
    tile("Slots", size(slots.bytes), note(`of ${size(slots.limit_bytes)}, peak ${size(slots.peak_bytes)}`), bar(slots.bytes / slots.limit_bytes)),
    tile("Packets resent", number(counters.resent), note(Number.isFinite(share) && `${(100 * share).toFixed(2)}% now; `, `${number(dropped)} dropped`)),
  ];
}
