// Turns a switch's counters into rates, over its last few answers.

const span = 4;

export class Readings {
  #all = [];

  // add drops the readings of a switch that has been restarted.
  add(status) {
    this.#all = [...this.#all.filter(r => r.id === status.id && r.uptime_ns < status.uptime_ns), status].slice(-span);
  }

  get now() { return this.#all.at(-1); }

  // rate is the rise in a second of what read finds in a status, or null until two readings have it.
  rate(read) {
    const before = this.#all.find(status => read(status) != null), rise = read(this.now) - read(before);
    return before === this.now || rise < 0 ? null : rise / ((this.now.uptime_ns - before.uptime_ns) / 1e9);
  }

  // hops lists the switch's links and attached ranks, each with its bytes a second `out` and `in`.
  hops() {
    const index = new Map(this.#all.map(status => [status, hopsOf(status)]));
    return [...index.get(this.now)].map(([key, hop]) => ({
      ...hop, key,
      out: this.rate(status => index.get(status).get(key)?.sent_bytes),
      in: this.rate(status => index.get(status).get(key)?.received_bytes),
    }));
  }
}

const hopsOf = status => new Map([
  ...status.links.map(link => [`${link.id} ${link.address}`, link]),
  ...status.jobs.flatMap(job => job.members.map(member => [`${job.tag} ${member.rank}`, {...member, job}])),
]);
