package web

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/version"
	"github.com/braid-collectives/braid/switchd/server"
)

// maxJobSeries is how many jobs have series of their own. No label has an epoch or a verdict's evidence.
const maxJobSeries = 64

// verdictKinds are the values of the label kind. Verdicts come from ranks, so any other counts as the last.
var verdictKinds = []faulttol.Kind{
	faulttol.UnlikeCalls, faulttol.HungOutside, faulttol.HungInside, faulttol.DropsLarge, faulttol.SlowOutside,
	faulttol.SlowInside, faulttol.FallenBack, faulttol.OutOfSlots, faulttol.NarrowPath, faulttol.SmallBuffers, "other",
}

type metrics struct{ process *prometheus.Registry }

func newMetrics() metrics {
	process := prometheus.NewRegistry()
	process.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return metrics{process}
}

func (m metrics) serve(w http.ResponseWriter, r *http.Request, status *server.Status) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{status})
	promhttp.HandlerFor(prometheus.Gatherers{registry, m.process}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// A collector turns one status into metrics.
type collector struct{ *server.Status }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	all := series{out: out}
	c.collectSwitch(all)
	for _, l := range c.Links {
		s := series{out, prometheus.Labels{"peer": l.Name, "address": l.Address}}
		s.add("link_sent_bytes_total", "Bytes of data packets sent to a neighbouring switch.", float64(l.Sent))
		s.add("link_received_bytes_total", "Bytes of data packets received from a neighbouring switch.", float64(l.Received))
		s.add("link_resent_packets_total", "Data packets sent to a neighbouring switch again.", float64(l.Resent))
		s.add("link_waiting_packets", "Data packets queued for a neighbouring switch.", float64(l.Waiting))
		s.add("link_queue_seconds", "Queueing delay on a link, with a penalty for loss.", l.Queue.Seconds())
		s.add("link_round_trip_seconds", "The shortest recent round trip of a link.", l.Base.Seconds())
	}
	c.collectJobs(all)
	c.collectVerdicts(all)
	c.collectJoining(all)
	c.collectEnded(all)
}

func (c collector) collectSwitch(s series) {
	n := c.Counters
	series{s.out, prometheus.Labels{"name": c.Name, "version": version.String()}}.add("switch_info", "The switch's name and version.", 1)
	s.add("draining", "1 while the switch moves its jobs off.", count(c.Draining))
	s.add("jobs", "Jobs in the fabric.", float64(len(c.Jobs)))
	s.add("ranks", "Ranks attached to this switch.", float64(c.Ranks))
	s.add("fabric_switches", "Switches within reach, this one included.", float64(len(c.Fabric)))
	s.add("links", "Links to other switches that are up.", float64(len(c.Links)))
	s.add("unlinked_peers", "Peers that were named, and to which there is no link.", float64(len(c.Unlinked)))
	s.add("down_links", "Neighbours whose link has failed and not come back.", float64(len(c.Down)))
	s.add("link_failures_total", "Links that went down.", float64(n.LinkFailures))
	s.add("received_blocks_total", "Blocks taken in on their way to a leader.", float64(n.Partials))
	s.add("received_block_bytes_total", "Bytes of the values in the blocks that were taken in.", float64(n.PartialBytes))
	s.add("forwarded_blocks_total", "Blocks sent on to a leader.", float64(n.Forwarded))
	s.add("merged_blocks_total", "Blocks added to others.", float64(n.Merged))
	s.add("declined_blocks_total", "Blocks passed on for want of a slot, or because they overlapped it.", float64(n.Declined))
	s.add("expired_slots_total", "Sums sent on by the timer.", float64(n.Expired))
	s.add("evicted_slots_total", "Sums sent on early, because their job was over its share.", float64(n.Evicted))
	s.add("results_total", "Result datagrams taken in from a leader or made here, and split.", float64(n.Results))
	s.add("sent_packets_total", "Data packets sent for the first time.", float64(n.Sent))
	s.add("resent_packets_total", "Data packets sent again.", float64(n.Resent))
	s.add("shared_packets_total", "Data packets whose bytes went to several ranks.", float64(n.Shared))
	s.add("cloned_batches_total", "Batches of results that the kernel copied.", float64(n.Cloned))
	s.add("handed_packets_total", "Datagrams that came to the wrong shard, and were handed over.", float64(n.Handed))
	s.add("diverted_packets_total", "Packets sent off their default path, for its load.", float64(n.Diverted))
	s.add("detoured_packets_total", "Diverted packets that took a longer path.", float64(n.Detoured))
	s.add("refused_requests_total", "Requests of jobs beyond their tenant's limits, or beyond --memory.", float64(n.Refused))
	s.add("slot_blocks", "Blocks being merged.", float64(c.Slots.Blocks))
	s.add("slot_bytes", "Memory taken for slots.", float64(c.Slots.Bytes))
	s.add("slot_peak_bytes", "The most memory that slots have taken.", float64(c.Slots.Peak))
	s.add("slot_limit_bytes", "The most memory that slots may take.", float64(c.Slots.Limit))
	for i, shard := range c.Shards {
		series{s.out, prometheus.Labels{"shard": strconv.Itoa(i)}}.add("shard_received_blocks_total", "Blocks taken in by one shard.", float64(shard.Partials))
	}
	for cause, dropped := range n.Dropped {
		series{s.out, prometheus.Labels{"cause": cause}}.add("dropped_packets_total", "Datagrams dropped, by cause.", float64(dropped))
	}
}

// collectJobs takes the largest jobs that have ranks here. Of two epochs with one name, it takes the first.
func (c collector) collectJobs(all series) {
	listed, unlisted := map[[2]string]bool{}, 0
	for _, j := range c.Jobs {
		key := [2]string{j.Tenant, j.Job}
		if j.Attached == 0 || listed[key] {
			continue
		}
		if len(listed) == maxJobSeries {
			unlisted++
			continue
		}
		listed[key] = true
		s := series{all.out, prometheus.Labels{"tenant": j.Tenant, "job_name": j.Job}} // Prometheus keeps "job" for itself
		s.add("job_ranks", "Ranks in a job.", float64(j.Size))
		s.add("job_attached_ranks", "Ranks of a job that are attached to this switch.", float64(j.Attached))
		s.add("job_service_level", "The service level of a job.", float64(j.Level))
		s.add("job_received_blocks_total", "Blocks of a job taken in.", float64(j.Partials))
		s.add("job_forwarded_blocks_total", "Blocks of a job sent on.", float64(j.Forwarded))
		s.add("job_tensor_bytes_per_second", "The rate at which a job has lately completed tensors.", j.Worth.Rate)
		s.add("job_moved_bytes_total", "Bytes that a job's ranks here have sent and received on their links.", float64(j.Worth.Moved))
		s.add("job_ring_bytes_total", "Bytes that a job's ranks here would have sent and received in a ring.", float64(j.Worth.Ring))
		s.add("job_stuck", "1 while a verdict says that a job makes no progress.", count(hasVerdict(j, faulttol.Kind.Stops)))
		s.add("job_slow", "1 while a verdict says that a job runs at a culprit's pace.", count(hasVerdict(j, faulttol.Kind.Slows)))
	}
	all.add("unlisted_jobs", "Jobs with ranks here that have no series of their own.", float64(unlisted))
}

func (c collector) collectVerdicts(all series) {
	counts := map[faulttol.Kind]float64{}
	for _, j := range c.Jobs {
		for _, v := range j.Verdicts {
			if !slices.Contains(verdictKinds, v.Kind) {
				v.Kind = verdictKinds[len(verdictKinds)-1]
			}
			counts[v.Kind]++
		}
	}
	for _, kind := range verdictKinds {
		series{all.out, prometheus.Labels{"kind": string(kind)}}.add("verdicts", "Verdicts that stand, in all jobs.", counts[kind])
	}
}

func hasVerdict(j server.JobStatus, is func(faulttol.Kind) bool) bool {
	return slices.ContainsFunc(j.Verdicts, func(v faulttol.Verdict) bool { return is(v.Kind) })
}

func count(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// series emits metrics that have the same labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

// add emits a counter if the name ends as counters' names do, and otherwise a gauge.
func (s series) add(name, help string, value float64) {
	kind, desc := prometheus.GaugeValue, prometheus.NewDesc("braid_"+name, help, nil, s.labels)
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	metric, err := prometheus.NewConstMetric(desc, kind, value)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}
