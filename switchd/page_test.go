//go:build linux && system

package main

import (
	"log/slog"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/internal/testing/browser"
	"github.com/braid-collectives/braid/switchd/internal/web"
	"github.com/braid-collectives/braid/switchd/server"
)

const phoneWidth, phoneHeight = 360, 740

func (d *daemon) browse() *browser.Page {
	p := browser.Open(d.t, "http://"+d.httpAddr())
	p.Await("#state", "^live$")
	return p
}

// awaitRedraw wipes a line of the page, and waits until it is drawn again.
func awaitRedraw(p *browser.Page) {
	browser.Eval[bool](p, `new Promise(done => {
		document.getElementById("about").textContent = "";
		new MutationObserver(() => done(true)).observe(document.getElementById("about"), {childList: true});
	})`)
}

func selection(p *browser.Page) string { return browser.Eval[string](p, "String(getSelection())") }

func selectText(p *browser.Page, selector string) string {
	return browser.Eval[string](p, `getSelection().selectAllChildren(document.querySelector('`+selector+`')), String(getSelection())`)
}

func checkOnAllScreens(p *browser.Page) {
	p.Resize(phoneWidth, phoneHeight)
	p.CheckLegible()
	p.Resize(1024, 768)
	p.CheckLegible()
}

func TestPageFollowsAJobThatHangsAndFails(t *testing.T) {
	t.Parallel()
	leaf := startWatched(t, "leaf0")
	p := leaf.browse()
	p.Await("#about", `^version \S+, up .*\d+ (s|min)$`)
	p.Await("#jobs", "BRAID_SWITCH="+regexp.QuoteMeta(leaf.addr)+" .*switchd preflight")

	// It has more ranks than are drawn, all on one host, and the last is the culprit.
	settings := []string{"BRAID_HUNG_AFTER=1s", "BRAID_DEAD_AFTER=8s"}
	leaf.startRanks("train", 0, 12, 14, settings...)
	culprit := leaf.startRanks("train", 13, 13, 14, settings...)
	p.Await("#jobs tbody tr", `^train \w+ \S+ 14 14 here [\d.]+ [kM]bit/s \d+% fewer [\d.]+ MiB, not [\d.]+ MiB \d+\.\d\d : 1`)
	p.Await(`#links [data-heading="Round trip"]`, `^((–|[\d.]+ [µm]?s)(\n|$)){14}$`)
	p.Await(`#links [data-heading="Round trip"]`, `\d [µm]s`)

	require.NoError(t, culprit.Signal(syscall.SIGUSR1))
	p.Await("#troubles .stuck", `^hung-outside rank 13 \(gpu-17\) in train \S`)
	p.Await("#fabric .blamed text", `^⚠ rank 13\ngpu-17$`)
	p.Await("#links tr:has(.stuck)", `^rank 13 \(gpu-17\) train hung-outside [^\n]*$`)
	p.Await(`#jobs [data-heading="Merge ratio"], .tile:nth-child(3) b`, "^–\n–$")
	checkOnAllScreens(p)
	assert.Zero(t, browser.Eval[int](p, `[...document.querySelectorAll("#links [data-heading=Resent], #links > .note")]
		.reduce((left, e) => left - e.textContent.replace(/\D/g, ""), document.querySelector(".tile:last-child b").textContent.replace(/\D/g, ""))`),
		"the links' resends add up to the switch's")

	require.NoError(t, culprit.Kill())
	p.Await("#jobs", "^No job is using this switch")
	p.Reload()
	p.Await("#ended tbody tr", `^train 14 ranks rank-lost .* ago .*% fewer .* rank 13 \(gpu-17\) \S`)
	p.Await("#troubles", `^Nothing is wrong\. The last failure was .* ago: train, rank-lost, rank 13 \(gpu-17\)\.$`)
	selectText(p, "#ended b")
	awaitRedraw(p)
	assert.Equal(t, "rank 13 (gpu-17)", selection(p))
	checkOnAllScreens(p)
}

func TestPageShowsAJobThatNeverJoins(t *testing.T) {
	t.Parallel()
	leaf := startWatched(t, "leaf0")
	ranks := leaf.startRanks("short-handed", 0, 1, 4)
	p := leaf.browse()
	p.Await("#troubles", `^waiting in Join for ranks 2-3 in short-handed`)
	p.Await("#jobs tbody tr", `^short-handed waiting in Join for .* 4 lacks ranks 2-3$`)
	checkOnAllScreens(p)

	require.NoError(t, ranks.Kill())
	p.Await("#ended tbody tr", `^short-handed 4 ranks never-joined .* ranks 2-3`)
	p.Await("#troubles", `^Nothing is wrong`)
}

func TestPageShowsADeadPeerAndAHungSwitch(t *testing.T) {
	t.Parallel()
	leaf := startWatched(t, "leaf0")
	p := leaf.browse()
	spine := start(t, "spine0", leaf.key, peers(leaf))
	p.Await("#links tbody tr", "^switch spine0 up ")
	spine.kill()
	p.Await("#links tbody tr", "^switch spine0 down "+regexp.QuoteMeta(spine.addr)+"$")
	p.Await("#troubles .stuck", "^link down to switch spine0")
	p.Await("#fabric .blamed text", "^⚠ spine0\ndown$")
	p.Await("#fabric path.stuck title", "^down$")

	// The page says "hung" only while a request is under way, and not once it has given that up.
	require.NoError(t, leaf.cmd.Process.Signal(syscall.SIGSTOP))
	p.Await("#state.stuck", `^no answer from the switch: it is hung.* how it stood at .*\d\d:\d\d:\d\d`)
	assert.Equal(t, "(no answer) leaf0 · Braid", browser.Eval[string](p, "document.title"))
	checkOnAllScreens(p)
	require.NoError(t, leaf.cmd.Process.Signal(syscall.SIGCONT))
	p.Await("#state.good", "^live$")
	leaf.kill()
	p.Await("#state.stuck", "^no answer from the switch: it has stopped")
}

// A process ends as soon as it has drained, so this switch is in the test's.
func TestPageDoesNotShowDrainingAsHealthy(t *testing.T) {
	t.Parallel()
	log := slog.New(slog.DiscardHandler)
	s, err := server.Listen(server.Config{Listen: "127.0.0.1:0", KeyFile: newKey(t), Logger: log})
	require.NoError(t, err)
	defer func() { require.NoError(t, s.Close()) }()
	site, err := web.Listen("127.0.0.1:0", s.Status, log)
	require.NoError(t, err)
	defer site.Close()
	p := browser.Open(t, "http://"+site.Addr().String())
	colour := func() string {
		return browser.Eval[string](p, `getComputedStyle(document.getElementById("state")).color`)
	}
	p.Await("#state", "^live$")
	healthy := colour()
	require.NoError(t, s.Drain(t.Context()))
	p.Await("#state", "^draining")
	assert.NotEqual(t, healthy, colour())
	p.Await("#fabric g.slow", "draining")
}

func TestPageKeepsWhatItsReaderIsDoing(t *testing.T) {
	t.Parallel()
	leaf := startWatched(t, "leaf0")
	leaf.startRanks("large", 0, 3, 4)
	leaf.startRanks("small", 0, 2, 3)
	p := leaf.browse()
	p.Await("#jobs button", "^large\nsmall$")
	const large, small = "#jobs tr:first-child button", "#jobs tr:last-child button"

	for range 10 {
		if p.Text(":focus-visible") != "small" {
			p.Tab()
		}
	}
	awaitRedraw(p)
	require.Equal(t, "small", p.Text(":focus-visible"), "the keyboard reaches a job, and a redraw leaves it there")
	p.Enter()
	p.Await("#matrix-of", "^of small$")
	require.Equal(t, "small", p.Text(":focus-visible"))

	p.Reload()
	p.Await("#matrix-of", "^of small$")
	p.Await(small+"[aria-pressed=true]", "^small$")

	awaitRedraw(p) // so that nothing moves between aiming and pressing
	p.Click(large, func() { awaitRedraw(p) })
	p.Await(large+"[aria-pressed=true]", "^large$")

	require.Equal(t, "large", selectText(p, large+" bdi"))
	leaf.startRanks("later", 0, 4, 5)
	p.Await("#jobs button", "^later\nlarge\nsmall$")
	assert.Equal(t, "large", selection(p))
	p.Await("#state", "^live$")

	const bytes = `#jobs [data-heading="Bytes against a ring"] small`
	p.Await(bytes, "^.*, not .*\n.*\n.*$")
	figure := selectText(p, bytes)
	p.Await("#state", "^live, but selected figures stand still$")
	assert.Equal(t, figure, selection(p))
	browser.Eval[bool](p, "getSelection().empty(), true")
	p.Await("#state", "^live$")

	p.Await("#matrix", "Slowest")
	checkOnAllScreens(p)
	p.Resize(phoneWidth, phoneHeight)
	heading := browser.Eval[string](p, `getComputedStyle(document.querySelector("#links td:last-child"), "::before").content`)
	assert.Equal(t, `"Resent"`, heading, "with no row of headings, each figure has its own")
}
