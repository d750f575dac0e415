package web

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/braid-collectives/braid/switchd/server"
)

// A roll is the names that have series of their own: the first maxJobSeries that it is asked about.
type roll map[[2]string]bool

// admits reports true once for each name that there is room for.
func (r roll) admits(tenant, job string) bool {
	name := [2]string{tenant, job}
	if r[name] || len(r) == maxJobSeries {
		return false
	}
	r[name] = true
	return true
}

func (c collector) collectJoining(all series) {
	all.add("joining_jobs", "Jobs that have waited in Join for a second or more.", float64(len(c.Joining)))
	listed := roll{}
	for _, j := range c.Joining {
		if listed.admits(j.Tenant, j.Job) {
			s := series{all.out, prometheus.Labels{"tenant": j.Tenant, "job_name": j.Job, "lacks": j.Lacks}}
			s.add("job_join_wait_seconds", "How long a job has waited in Join, and for which ranks.", j.Waited.Seconds())
		}
	}
}

// collectEnded gives the latest failure of a job a series. Those with a culprit have the first claim.
func (c collector) collectEnded(all series) {
	for why, n := range c.Counters.Ended {
		series{all.out, prometheus.Labels{"why": why}}.add("ended_jobs_total", "Jobs that have ended, by the way in which they did.", float64(n))
	}
	listed := roll{}
	for _, blamed := range []bool{true, false} {
		for _, j := range c.Ended {
			if j.Failed && blamed == (j.Culprit != "") && listed.admits(j.Tenant, j.Job) {
				collectFailure(all, j)
			}
		}
	}
}

func collectFailure(all series, j server.EndedJob) {
	s := series{all.out, prometheus.Labels{"tenant": j.Tenant, "job_name": j.Job, "why": j.Why, "culprit": j.Culprit}}
	s.add("job_failure_timestamp_seconds", "When a job last failed, why, and who is to blame.", float64(j.At.Unix()))
}
