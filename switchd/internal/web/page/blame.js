// What is wrong with a job, and whose fault that is. A gravity is also the name of a class in the style sheet.

export const gravities = ["stuck", "slow", "advice", "good"];
const stopping = ["unlike-calls", "hung-outside", "hung-in-communication", "drops-large-packets"];
const slowing = ["slow-outside", "slow-in-communication"];
const gravityOf = kind => stopping.includes(kind) ? "stuck" : slowing.includes(kind) ? "slow" : "advice";

export const byGravity = (a, b) => gravities.indexOf(a.gravity) - gravities.indexOf(b.gravity);

// faults lists a job's verdicts, gravest first, after the failure that has broken it if its ranks are still here.
export function faults(status, job) {
  const failure = job.broken && status.ended.find(ended => ended.tag === job.tag && ended.failed);
  return [
    ...failure ? [{...failure, kind: failure.why, gravity: "stuck"}] : [],
    ...(job.verdicts ?? []).map(verdict => ({...verdict, gravity: gravityOf(verdict.kind)})),
  ];
}

// culprits maps a job's ranks, and the names of switches, to the gravest fault of each. A host is never blamed: its
// other ranks may be well. A fault's nodes are switches only if it names no rank.
export function culprits(status, job) {
  const ranks = new Map(), switches = new Map();
  for (const fault of (job ? faults(status, job) : []).filter(f => f.gravity !== "advice").reverse()) {
    if (fault.ranks?.length) fault.ranks.forEach(rank => ranks.set(rank, fault));
    else fault.nodes?.forEach(name => switches.set(name, fault));
  }
  return {ranks, switches};
}

// missingPeers lists the neighbours that are down, and the named peers that have never answered.
export function missingPeers(status) {
  const never = status.unlinked.filter(address => !status.down.some(peer => peer.address === address));
  return [...status.down, ...never.map(address => ({id: address, name: "", address, why: "it has not answered"}))];
}
