package join

import (
	"fmt"
	"slices"
	"time"

	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

const (
	// refuseFor is how long an owner stays to tell latecomers why the job cannot start.
	refuseFor = time.Second
	// outsiderGrace is how long a process may wait for a running job's name before it is refused.
	// The job may be about to end, and the process part of its next run.
	outsiderGrace = 3 * time.Second
	maxOutsiders  = 256
)

// outsiders are the processes that ask to join a job that is running, longest waiting first.
type outsiders []*applicant

// note records a Join, and forgets those who have stopped asking. It returns nil if there is no room.
func (all *outsiders) note(now packet.Time, r Request, j *wire.Join) *applicant {
	*all = slices.DeleteFunc(*all, func(o *applicant) bool { return !o.alive(now) })
	for _, o := range *all {
		if o.request.Nonce == r.Nonce {
			o.request, o.heard = r, now
			return o
		}
	}
	if len(*all) == maxOutsiders {
		return nil
	}
	*all = append(*all, newApplicant(now, r, j))
	return (*all)[len(*all)-1]
}

// Serve handles a request. Only the owner gives places, but any member gives another the table.
func (a *Agent) Serve(now packet.Time, from packet.Path, datagram []byte) {
	r, ok := a.gate.Admit(now, from, datagram)
	if !ok {
		return
	}
	j, ok := r.Message.(*wire.Join)
	switch {
	case !ok || j.Card.Nonce != r.Nonce:
		a.Drops[packet.Unknown]++
	case a.isMember(r.Nonce, j):
		a.gate.Answer(r, a.table.page(min(j.First, wire.Rank(len(a.table.Cards)-1))))
	case !a.owner || j.Owner != a.Card.Nonce:
		a.Drops[packet.Unknown]++
	case r.Encrypts != a.Encrypt:
		a.gate.Answer(r, r.Unlike("rank 0", a.Encrypt))
	case a.refusal != "":
		a.gate.Answer(r, &wire.Refusal{Reason: a.refusal})
	case a.table == nil && !j.Replacement:
		a.register(now, r, j)
	default:
		a.keepOut(now, r, j)
	}
}

func (a *Agent) register(now packet.Time, r Request, j *wire.Join) {
	a.clues.saw(&j.Card, r.From.Remote.Addr())
	a.refusal = a.gathering.enter(now, r, j)
	if a.refusal != "" {
		a.failAt = now + refuseFor
		a.gate.Answer(r, &wire.Refusal{Reason: a.refusal})
		a.gathering.tell(a.gate, &wire.Refusal{Reason: a.refusal})
	} else if !a.makeTable(now) {
		a.gate.Answer(r, &wire.Waiting{Missing: a.gathering.absent(now)})
	}
}

// makeTable makes the first table, if all are there.
func (a *Agent) makeTable(now packet.Time) bool {
	cards := a.gathering.cards(now)
	if cards == nil {
		return false
	}
	a.table = &Table{Epoch: wire.Epoch(a.Random.Uint64()), Cards: cards}
	a.gathering.tell(a.gate, a.table.page(0))
	a.gathering = nil
	return true
}

func (a *Agent) isMember(nonce wire.Nonce, j *wire.Join) bool {
	if a.table == nil {
		return false
	}
	if int(j.Rank) < len(a.table.Cards) && a.table.Cards[j.Rank].Nonce == nonce {
		return true
	}
	_, found := a.table.Find(nonce)
	return found
}

// keepOut answers a process that is no member of the running job. Its grace only runs while the job shows no sign of ending.
func (a *Agent) keepOut(now packet.Time, r Request, j *wire.Join) {
	o := a.outsiders.note(now, r, j)
	if o == nil {
		a.Drops[packet.Overflow]++
		return
	}
	if o.replacement || !a.Whole() {
		o.first = now
	}
	switch {
	case now-o.first < outsiderGrace:
		a.gate.Answer(r, &wire.Waiting{Running: true})
	case j.Size != len(a.table.Cards):
		a.gate.Answer(r, &wire.Refusal{Reason: fmt.Sprintf(
			"world sizes differ: this process has %d, and a job of this name is running with %d", j.Size, len(a.table.Cards))})
	default:
		a.gate.Answer(r, &wire.Refusal{Reason: duplicateRank(j.Rank, &a.table.Cards[j.Rank], &j.Card)})
	}
}

// Replacements returns the cards of the processes that wait to be admitted, longest waiting first.
func (a *Agent) Replacements(now packet.Time) []wire.Card {
	var cards []wire.Card
	for _, o := range a.outsiders {
		if o.replacement && o.alive(now) {
			cards = append(cards, o.card)
		}
	}
	return cards
}

// Enter moves on to a later epoch, whose rank 0 owns the name.
func (a *Agent) Enter(now packet.Time, t *Table) {
	a.table = t
	a.owner = t.Cards[0].Nonce == a.Card.Nonce
	a.askAt = now
	a.outsiders = slices.DeleteFunc(a.outsiders, func(o *applicant) bool {
		_, admitted := t.Find(o.request.Nonce)
		if admitted {
			a.gate.Answer(o.request, t.page(0))
		}
		return admitted
	})
}

// Invite shows a newcomer where else to get the table, in case the owner that admitted it has died.
// The newcomer proved to that owner that it is there.
func (a *Agent) Invite(newcomer *wire.Card) {
	rails := Rails(&a.Card, newcomer)
	if mailbox, ok := MailboxRail(&a.Card, newcomer); ok {
		rails = append(rails, mailbox)
	}
	for _, rail := range rails {
		a.gate.Answer(Request{Credential: Credential{Key: a.Key}, From: packet.Path{Remote: rail.Addr}, Nonce: newcomer.Nonce}, a.table.page(0))
	}
}

// Resign gives up the job's name, if this process has it, and stops asking for anything.
func (a *Agent) Resign() {
	for _, s := range a.sources {
		if a.owner && s.directory.IsValid() {
			a.Client.Ask(s.directory, &wire.Lookup{Job: a.nameAt(&s), Release: true})
		}
	}
	a.owner, a.resigned = false, true
	a.outsiders = nil
}
