package allreduce_test

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/client/allreduce"
	"github.com/braid-collectives/braid/client/allreduce/allreducetest"
	"github.com/braid-collectives/braid/switchd/server"
	"github.com/braid-collectives/braid/wire"
)

func ticketOf(owner *wire.Card) []byte {
	return wire.Key(nil).AppendHandshake(nil, wire.Handshake{Message: &wire.Found{Owner: owner}})
}

func TestJobsOfOneNameMeetByTicketAndShareASwitch(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	s := j.through(server.Config{})
	all := groups(append(allreducetest.Join(t, j.Config).Groups, allreducetest.Join(t, j.Config).Groups...))
	all.awaitSwitches(t, 1)
	all.sum(t, 50_000)
	require.Equal(t, 2, s.Stats().Jobs)
}

func TestTheLargestCardFitsATicket(t *testing.T) {
	card := &wire.Card{Nonce: math.MaxUint64, Name: strings.Repeat("n", wire.MaxName)}
	for range wire.MaxRails {
		card.Rails = append(card.Rails, wire.Rail{Addr: netip.MustParseAddrPort("[2001:db8::1]:65535"), Datagram: wire.MaxDatagram})
	}
	require.LessOrEqual(t, len(ticketOf(card)), allreduce.MaxTicket)
}

func TestBadTicketsFailAtOnce(t *testing.T) {
	t.Parallel()
	elsewhere := &wire.Card{Nonce: 1, Host: 1, Name: "gpu-17", Rails: []wire.Rail{{Addr: netip.MustParseAddrPort("127.0.0.1:9"), Datagram: 1400}}}
	for want, c := range map[string]struct {
		ticket []byte
		err    error
	}{
		"the store is gone":                     {err: errors.New("the store is gone")},
		"the ticket is damaged":                 {ticket: ticketOf(elsewhere)[:20]},
		"from another release":                  {},
		"rank 0 (gpu-17) is on another machine": {ticket: ticketOf(elsewhere)},
	} {
		j := newJob(t, 2)
		j.Rank = 1
		meet := func(context.Context, []byte) ([]byte, error) { return c.ticket, c.err }
		_, err := allreduce.JoinWith(t.Context(), j.Config, meet)
		require.ErrorContains(t, err, want)
	}
}

func TestNoTicketIsATimeoutThatNamesRankZero(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	j.Rank, j.Timeout = 1, 20*time.Millisecond
	meet := func(ctx context.Context, _ []byte) ([]byte, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	_, err := allreduce.JoinWith(t.Context(), j.Config, meet)
	require.Equal(t, []int{0}, as[*allreduce.TimeoutError](t, err).Ranks)
}

func TestReplacedTicketIsRefused(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	tickets := make(chan []byte, 1)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := allreduce.JoinWith(ctx, j.Config, func(_ context.Context, ticket []byte) ([]byte, error) {
		tickets <- ticket
		cancel()
		return nil, nil
	})
	require.ErrorIs(t, err, context.Canceled)
	h, err := wire.ParseHandshake(<-tickets)
	require.NoError(t, err)
	j.Rank, j.Timeout = 1, time.Second
	_, err = allreduce.JoinWith(t.Context(), j.Config, func(context.Context, []byte) ([]byte, error) {
		return ticketOf(h.Message.(*wire.Found).Owner), nil
	})
	require.ErrorContains(t, err, "the ticket was made with the wrong key")
}
