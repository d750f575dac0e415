package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/switchd/server"
)

// maxEndedRows is how many failures, and how many other ends, are in the table of the status.
const maxEndedRows = 10

func describeJoining(t table, jobs []server.JoiningJob) {
	if len(jobs) == 0 {
		return
	}
	t.row()
	t.row("JOINING", "TENANT", "RANKS", "WAITED", "LACKS")
	for _, j := range jobs {
		t.row(j.Job, cmp.Or(j.Tenant, "-"), j.Size, seconds(j.Waited), cmp.Or(j.Lacks, "-"))
	}
}

func describeEnded(t table, jobs []server.EndedJob) {
	if len(jobs) == 0 {
		return
	}
	t.row()
	t.row("ENDED", "TENANT", "RANKS", "AGO", "RAN", "SAVING", "WHY", "CULPRIT")
	rows, hidden := map[bool]int{}, 0
	for _, j := range jobs {
		rows[notable(j)]++
		if rows[notable(j)] > maxEndedRows {
			hidden++
			continue
		}
		t.row(j.Job, cmp.Or(j.Tenant, "-"), j.Size, seconds(j.Ago), seconds(j.Ran), saving(j.Worth), j.Why, cmp.Or(j.Culprit, "-"))
	}
	if hidden > 0 {
		t.row(fmt.Sprintf("%d more are in --json, and switchd doctor has every failure", hidden))
	}
}

// notable reports whether a job has failed, other than by exiting without Close.
func notable(j server.EndedJob) bool { return j.Failed && (j.Why != "vanished" || j.Culprit != "") }

// tellJoining and tellEnded are the doctor's.
func tellJoining(t table, jobs []server.JoiningJob) {
	for _, j := range jobs {
		t.row(fmt.Sprintf("job %s, %d ranks: in Join for %v", jobName(j.Tenant, j.Job), j.Size, seconds(j.Waited)))
		if j.Lacks != "" {
			t.row("  lacks: " + j.Lacks)
		}
		t.row("    " + j.Evidence)
	}
}

func tellEnded(t table, jobs []server.EndedJob, all bool) {
	told := slices.DeleteFunc(slices.Clone(jobs), func(j server.EndedJob) bool { return !all && !notable(j) })
	for _, j := range told {
		resumed := ""
		if j.Resumed {
			resumed = ", and ranks went on in a new group"
		}
		t.row(fmt.Sprintf("job %s, %d ranks: ended %v ago, at %s%s", jobName(j.Tenant, j.Job), j.Size, seconds(j.Ago), j.At.Local().Format(time.DateTime), resumed))
		if j.Culprit == "" {
			t.row("  " + j.Why)
		} else {
			t.row("  " + j.Why + ": " + j.Culprit)
		}
		if j.Evidence != "" {
			t.row("    " + j.Evidence)
		}
	}
	if rest := len(jobs) - len(told); rest > 0 {
		t.row(fmt.Sprintf("ended with nobody to blame: %d, which switchd status lists", rest))
	}
}

func jobName(tenant, job string) string {
	if tenant != "" {
		tenant += "/"
	}
	return tenant + cmp.Or(job, "(in transit)")
}

func seconds(d time.Duration) time.Duration { return d.Round(time.Second) }

func saving(w server.Worth) string {
	if w.Ring == 0 {
		return "-"
	}
	return fmt.Sprintf("%.0f%%", 100*w.Saving)
}
