//go:build system

package web

import (
	"fmt"
	"net/http/httptest"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/internal/testing/browser"
	"github.com/braid-collectives/braid/switchd/server"
)

// These tests give the page what real jobs cannot be made to show in seconds. Those in switchd run real ones.

// browse shows the example, a second older at each request and as edit leaves it.
func browse(t *testing.T, edit func(*server.Status)) *browser.Page {
	var seconds atomic.Int32
	site := httptest.NewServer(handler(&sampler{patience: time.Minute, take: func() server.Status {
		status := example(int(seconds.Add(1)))
		status.Down = []server.DownLink{{ID: "c", Name: markup, Address: "192.0.2.3:7400", Why: markup}}
		status.Joining = []server.JoiningJob{{Job: markup, Tenant: markup, Lacks: markup, Evidence: markup}}
		status.Ended = []server.EndedJob{{Job: markup, Failed: true, Why: "rank-lost", Ago: time.Hour, Culprit: markup, Evidence: markup}}
		status.Jobs[0].Gone = []server.GoneMember{{Rank: 0, Name: markup, Why: "silent"}}
		edit(&status)
		return status
	}}))
	t.Cleanup(site.Close)
	return browser.Open(t, site.URL)
}

func TestThePageKeepsNamesAsTextAndItsCountsAgree(t *testing.T) {
	t.Parallel()
	p := browse(t, func(s *server.Status) {
		s.Counters.Resent = 1012
		s.Links[0].Resent = 5
		s.Links[0].Base = 0
		s.Jobs[0].Members[0].Resent = 7
		s.Jobs[0].Worth = server.Worth{Ranks: 1, Moved: 3 << 40, Ring: 2 << 40, Saving: -0.5}
	})
	for _, id := range []string{"#name", "#troubles", "#jobs", "#fabric title", "#matrix", "#ended", "#links"} {
		p.Await(id, regexp.QuoteMeta(markup))
	}
	assert.Zero(t, browser.Eval[int](p, "document.images.length"))
	p.Await("#tiles", "sending 16 Mbit/s .* 2 MiB .* Packets resent 1,012 ")
	p.Await("#links [data-heading=Resent], #links > .note", "^5\n7\nAnother 1,000 packets resent")
	p.Await(`#links [data-heading="Round trip"]`, "^–\n1 ms$")
	p.Await("#links", "a named peer down 192.0.2.9:7400")
	p.Await("#jobs", "50% more 3 TiB, not 2 TiB")
	p.Resize(320, 600)
	p.CheckLegible()
}

func TestThePageFindsTheFaultInALargeFabric(t *testing.T) {
	t.Parallel()
	p := browse(t, func(s *server.Status) {
		job := &s.Jobs[0]
		job.Verdicts = []faulttol.Verdict{
			{Kind: faulttol.HungOutside, Ranks: []int{700}, Nodes: []string{"s5"}}, // at another leaf, on a host with a switch's name
			{Kind: faulttol.SlowInside, Nodes: []string{"s199"}},
		}
		for i := range 200 {
			name := fmt.Sprint("s", i)
			s.Fabric = append(s.Fabric, server.SwitchStatus{ID: name, Name: name, Edges: []server.Edge{{To: "a"}}})
			s.Fabric[0].Edges = append(s.Fabric[0].Edges, server.Edge{To: name})
			s.Ended = append([]server.EndedJob{{Job: name, Why: "finished"}}, s.Ended...)
			job.Matrix = append(job.Matrix, faulttol.Cell{From: fmt.Sprint("rank ", i/10), To: fmt.Sprint("switch ", i%10), Delay: time.Duration(i*i*i) * 20})
		}
	})
	p.Await("#fabric .blamed text:not(.small)", `^⚠ <img src=…\n⚠ 192.0.2.9…\n⚠ s199\n⚠ rank 700$`)
	p.Await("#fabric .note", "Not drawn: 108 more")
	p.Await("#ended tr:has(.stuck)", "rank-lost 1 h 0 min ago .*"+regexp.QuoteMeta(markup))
	p.CheckLegible()
	p.Click("#ended .more", func() {})
	p.Await("#ended .more", "^Show fewer$")
	assert.Equal(t, 201, browser.Eval[int](p, `document.querySelectorAll("#ended tbody tr").length`))
}
