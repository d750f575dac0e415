package join

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	firstAsk   = 10 * time.Millisecond // the pause between requests doubles from here
	askEvery   = 200 * time.Millisecond
	renewEvery = lease / 3
	// An owner that a directory still names after stuckAfter is alive. If it has not answered by then, even over
	// TCP, it is out of reach.
	stuckAfter = lease + renewEvery
)

// Config describes one process of a job.
type Config struct {
	Job         string
	Rank        wire.Rank
	Size        int
	Replacement bool // it waits to be admitted to a running job; Rank and Size are 0 and 1
	Card        wire.Card
	Directories []netip.AddrPort
	Places      [][]netip.AddrPort        // sets of Directories that are the addresses of one name
	Names       map[netip.AddrPort]string // the job's name at each directory where it is not Job
	Key         wire.Key
	Encrypt     bool
	Vouched     bool // Found is told only of owners that have shown this key and wire version
	Random      *rand.Rand
	Silent      SilentFunc // may be nil
}

// Agent is one process's side of the handshake: it finds the owner and fetches the table, or is the owner.
type Agent struct {
	Config
	// Client is shared with whatever else in the process makes requests.
	Client *Client
	Drops  *packet.Drops
	// Whole reports whether the job is running and all of its members seem to be staying.
	Whole func() bool

	table    *Table
	err      error
	resigned bool
	askAt    packet.Time
	pause    time.Duration

	sources []source // one for each directory, and a last one for what Found is told
	fetched Table
	waiting *wire.Waiting // the owner's latest word
	awaited []wire.Rank   // whom it was waiting for, even after it has gone
	clues   clues

	// The owner's side, in owner.go:
	owner     bool
	gate      *Gate
	gathering *gathering
	outsiders outsiders
	refusal   string
	failAt    packet.Time
	waited    Silence // since its first Expire
	sought    bool    // a directory has said that some process cannot reach it
}

// NewAgent returns an Agent that starts asking at its first Expire.
func NewAgent(cfg Config, out *packet.Outbox, drops *packet.Drops, whole func() bool) *Agent {
	a := &Agent{
		Config: cfg, Client: NewClient(cfg.Key, cfg.Card.Nonce, out, drops), Drops: drops, Whole: whole,
		gate: NewGate(cfg.Key, cfg.Random, out, drops), sources: make([]source, len(cfg.Directories)+1),
		owner: cfg.Rank == 0 && !cfg.Replacement, pause: firstAsk, failAt: packet.Never,
	}
	a.Client.invitable = cfg.Replacement
	a.Client.Encrypts = cfg.Encrypt
	if cfg.Card.Mailbox {
		a.Client.silent = cfg.Silent
	}
	for i, d := range cfg.Directories {
		a.sources[i].directory = d
	}
	if a.owner {
		a.gathering = newGathering(&a.Card, cfg.Size)
	}
	return a
}

// Result returns the table, or why there will be none. Both are nil while the Agent is waiting.
func (a *Agent) Result() (*Table, error) { return a.table, a.err }

// Role is what a process has to do with the meeting point.
type Role struct {
	Owner   bool // it is the one that others should find
	Seeking bool // it has no table yet, and still wants one
}

// Role returns this process's role.
func (a *Agent) Role() Role { return Role{a.owner, a.seeking()} }

// Heard reports whether a directory has answered at any of the addresses.
func (a *Agent) Heard(addrs []netip.AddrPort) bool {
	return slices.ContainsFunc(a.sources, func(s source) bool { return s.answered && slices.Contains(addrs, s.directory) })
}

func (a *Agent) seeking() bool { return a.table == nil && a.err == nil && !a.resigned }

// Deadline is when Expire is next wanted.
func (a *Agent) Deadline() packet.Time {
	if a.seeking() || a.owner && len(a.Directories) > 0 {
		return min(a.askAt, a.failAt)
	}
	return packet.Never
}

// Expire repeats the requests.
func (a *Agent) Expire(now packet.Time) {
	a.Client.now = now
	if now >= a.failAt {
		a.fail(a.refusal)
	}
	if a.seeking() && a.refusal == "" && shutOut(now, a.sources, a.Places) {
		a.fail(strings.Join(refusals(a.sources), "; "))
	}
	if now < a.askAt || !a.seeking() && !a.owner {
		return
	}
	if a.gathering != nil && a.refusal == "" {
		a.makeTable(now)
	}
	a.askAt = now + a.pause
	a.pause = min(2*a.pause, askEvery)
	if !a.seeking() {
		a.askAt = now + renewEvery
	}
	a.awaitMail(now)
	for i := range a.sources {
		s := &a.sources[i]
		a.noteSilence(now, s)
		if s.directory.IsValid() {
			a.lookUp(now, s)
		}
		a.apply(i)
	}
}

func (a *Agent) nameAt(s *source) string { return cmp.Or(a.Names[s.directory], a.Job) }

func (a *Agent) lookUp(now packet.Time, s *source) {
	lookup := &wire.Lookup{Job: a.nameAt(s)}
	switch {
	case a.owner:
		lookup.Claim = &a.Card
	case s.owner != nil && (!a.Replacement || a.Card.Mailbox) && s.joins.Lasted(now, stuckAfter):
		lookup.Stuck = &a.Rank
		a.clues.unreached = s.owner
	}
	a.Client.Ask(s.directory, lookup)
}

func (a *Agent) fail(reason string) {
	a.err, a.failAt = errors.New(reason), packet.Never
	a.Resign()
}

// apply asks the owner that a source names for a place. A rank 0 that finds its name taken applies too,
// so that the owner can refuse it and tell the others.
func (a *Agent) apply(i int) {
	s := &a.sources[i]
	same := func(t source) bool { return t.owner != nil && t.owner.Nonce == s.owner.Nonce }
	if a.seeksOwnerOf(s) && !slices.ContainsFunc(a.sources[:i], same) {
		for _, rail := range s.ownerRails(&a.Card) {
			a.ask(rail.Addr, s.owner.Nonce)
		}
	}
}

func (a *Agent) seeksOwnerOf(s *source) bool {
	return a.seeking() && s.owner != nil && s.owner.Nonce != a.Card.Nonce
}

func (a *Agent) ask(to netip.AddrPort, owner wire.Nonce) {
	a.Client.Ask(to, &wire.Join{
		Owner: owner, Replacement: a.Replacement, Size: a.Size, Rank: a.Rank, First: wire.Rank(len(a.fetched.Cards)), Card: a.Card,
	})
}

// Found tells the Agent of an owner that was found without a directory.
func (a *Agent) Found(owner *wire.Card) { a.found(len(a.sources)-1, owner) }

func (a *Agent) found(i int, owner *wire.Card) {
	s := &a.sources[i]
	known := s.owner != nil && owner != nil && s.owner.Nonce == owner.Nonce
	if !known && s.owner != nil {
		a.waiting = nil // it was the word of an owner that has gone
	}
	s.answered, s.owner = true, owner
	if !known {
		s.reached, s.joins, s.unanswered = netip.AddrPort{}, Silence{}, false
		a.apply(i)
	}
}

// Answered handles what Client.Open returned.
func (a *Agent) Answered(from netip.AddrPort, m wire.Message) {
	if a.Vouched && fromStranger(m) { // the owner has gone, and another process has its port
		return
	}
	directory := slices.Index(a.Directories, from)
	if directory >= 0 {
		a.sources[directory].lookups = Silence{}
		if found, ok := m.(*wire.Found); ok && found.Seen != nil && len(found.Seen.Stuck) > 0 {
			a.sought = true
		}
	}
	if !a.seeking() {
		return
	}
	owner := slices.IndexFunc(a.sources, func(s source) bool {
		return s.owner != nil && (from == Mailbox(s.owner.Home()) || slices.ContainsFunc(s.owner.Rails, func(r wire.Rail) bool { return r.Addr == from }))
	})
	if owner >= 0 {
		for i := range a.sources { // several may name one owner, who is then asked only once
			a.sources[i].joins, a.sources[i].unanswered = Silence{}, false
		}
		a.clues.unreached = nil
	}
	switch m := m.(type) {
	case *wire.Refusal:
		if directory >= 0 {
			a.sources[directory].refusal = m.Reason
		} else if a.refusal == "" {
			a.fail(m.Reason)
		}
	case *wire.Found:
		if directory >= 0 {
			a.sources[directory].refusal = ""
			a.clues.found(&a.Card, m)
			a.found(directory, m.Owner)
		}
	case *wire.Waiting:
		if owner >= 0 {
			a.sources[owner].reached = from
			a.waiting, a.awaited = m, m.Missing
		}
	case *wire.Page:
		news := a.gathering == nil && a.addPage(m)
		switch {
		case news && owner >= 0:
			a.sources[owner].reached = from
			a.apply(owner)
		case (news || m.First == 0) && owner < 0 && a.Replacement && a.seeking(): // it was invited
			a.ask(from, 0)
		}
	}
}

// addPage reports whether the page was news.
func (a *Agent) addPage(p *wire.Page) bool {
	if p.Epoch != a.fetched.Epoch {
		a.fetched = Table{Epoch: p.Epoch}
	}
	if int(p.First) != len(a.fetched.Cards) {
		return false
	}
	a.fetched.Cards = append(a.fetched.Cards, p.Cards...)
	if len(a.fetched.Cards) == p.Size {
		whole := a.fetched
		a.fetched = Table{}
		if _, member := whole.Find(a.Card.Nonce); member {
			a.table = &whole
		}
	}
	return true
}
