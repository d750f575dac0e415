package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASessionIsRequestedOnlyOfASwitchThatAnswers(t *testing.T) {
	d := NewDialer(0, new(Remote))
	require.Zero(t, d.Ask(0))
	require.False(t, d.Answered(7, 0))
	require.True(t, d.Trusts(ms))
	d.Request(ms, 5)
	require.EqualValues(t, 5, d.Ask(d.Deadline()))
	require.False(t, d.Answered(7, 4), "an earlier attempt's answer")
	require.True(t, d.Answered(7, 5))
	require.False(t, d.Answered(7, 5), "a copy of it")
}

func TestASilentSwitchIsPingedAgainEverMoreRarely(t *testing.T) {
	d := NewDialer(0, new(Remote))
	d.Request(0, 1)
	var attempts []uint32
	var times []time.Duration
	for range 9 {
		times = append(times, d.Deadline()/ms)
		attempts = append(attempts, d.Ask(d.Deadline()))
	}
	require.Equal(t, []uint32{1, 1, 1, 1, 1, 1, 1, 0, 0}, attempts)
	require.Equal(t, []time.Duration{0, 10, 30, 70, 150, 310, 510, 710, 910}, times)
}

func TestARestartedSwitchProvesItselfAnew(t *testing.T) {
	d := NewDialer(0, &Remote{ID: 7})
	d.Failed(0)
	require.False(t, d.Trusts(0))
	d.Answered(8, 0)
	require.False(t, d.Trusts(firstHold))
	require.True(t, d.Trusts(2*firstHold))
}

func TestKeepaliveCountsPollsAndNotTime(t *testing.T) {
	k, now := Keepalive{Retry: ms}, time.Duration(0)
	expire := func() []any {
		poll, err := k.Expire(now, time.Second, false)
		return []any{poll, err}
	}
	require.Equal(t, []any{false, nil}, expire())
	for range maxPolls {
		now += time.Hour
		require.Equal(t, []any{true, nil}, expire())
	}
	now += ms
	require.Equal(t, []any{false, ErrSilent}, expire())
	k.Heard(now)
	require.Equal(t, []any{false, nil}, expire())
}
