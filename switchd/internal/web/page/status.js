// The status page: asks the switch, says how fresh its answer is, and keeps what the reader has chosen.

import {byGravity, faults} from "./blame.js";
import {show, takeHeld} from "./dom.js";
import {fabric} from "./fabric.js";
import {matrix} from "./matrix.js";
import {Readings} from "./readings.js";
import {alarms, tiles, troubles} from "./summary.js";
import {ended, jobs, links} from "./tables.js";
import {clock, duration, jobName} from "./words.js";

// In ms: between requests; until an answer is overdue; until its request is given up.
const period = 1000, overdue = 1500, patience = 10000;
const minWidth = 240; // of the drawing, in pixels

const readings = new Readings();
const opened = new Set(); // the tables that show all their rows
let silence = ""; // why the last reading is old, if it is

// The choice is in the address, so it outlives a reload. A job's tag changes when it regroups or is started again.
function chosenJob(status) {
  const asked = new URLSearchParams(location.search);
  const graded = status.jobs.map(job => ({job, gravity: faults(status, job)[0]?.gravity ?? "good"}));
  return status.jobs.find(job => job.tag === asked.get("tag"))
    ?? status.jobs.find(job => job.job && job.job === asked.get("job") && (job.tenant ?? "") === (asked.get("tenant") ?? ""))
    ?? graded.sort(byGravity)[0]?.job;
}

function choose(tag) {
  const {job, tenant} = readings.now.jobs.find(j => j.tag === tag);
  history.replaceState(null, "", `?${new URLSearchParams({job, ...tenant && {tenant}, tag})}`);
}

function stateOf(status, held) {
  if (silence) return ["stuck", `no answer from the switch: ${silence}.${status ? ` This is how it stood at ${clock(status.time)}.` : ""}`];
  if (status.draining) return ["slow", "draining: it is moving its jobs off, and will stop"];
  return held ? ["slow", "live, but selected figures stand still"] : ["good", "live"];
}

function drawSwitch(status) {
  const hops = readings.hops(), job = chosenJob(status);
  document.querySelector("main").hidden = false;
  show("name", status.name);
  show("about", `version ${status.version}, up ${duration(status.uptime_ns)}`);
  show("troubles", troubles(status));
  show("tiles", tiles(readings, hops));
  show("jobs", jobs(status, job, opened));
  show("fabric-of", job && `with the ranks of ${jobName(job)}`);
  show("fabric", fabric(status, hops, job, Math.max(minWidth, document.getElementById("fabric").clientWidth)));
  show("matrix-of", job && `of ${jobName(job)}`);
  show("matrix", matrix(job));
  show("ended", ended(status, opened));
  show("links", links(status, hops, opened));
}

function draw() {
  const status = readings.now;
  if (!status && !silence) return;
  if (status) drawSwitch(status);
  const [gravity, words] = stateOf(status, takeHeld());
  document.body.className = silence ? "stale" : "";
  document.getElementById("state").className = gravity;
  show("state", words);
  const mark = silence ? "no answer" : alarms(status);
  document.title = `${mark ? `(${mark}) ` : ""}${status ? `${status.name} · ` : ""}Braid`;
}

async function poll() {
  const watchdog = setTimeout(() => {
    silence ||= "it is hung, or out of reach";
    draw();
  }, overdue);
  try {
    const response = await fetch("status.json", {signal: AbortSignal.timeout(patience)});
    if (!response.ok) throw new Error(`HTTP status ${response.status}`);
    readings.add(await response.json());
    silence = "";
  } catch (error) {
    if (error.name !== "TimeoutError") silence = error.name === "TypeError" ? "it has stopped, or is out of reach" : error.message;
  }
  clearTimeout(watchdog);
  setTimeout(poll, period);
  draw();
}

document.addEventListener("click", event => {
  const {chooses, opens} = event.target.closest("button")?.dataset ?? {};
  if (chooses) choose(chooses);
  if (opens && !opened.delete(opens)) opened.add(opens);
  if (chooses || opens) draw();
});
addEventListener("resize", draw);
poll();
