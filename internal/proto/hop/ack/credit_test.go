package ack

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCreditIsSharedAmongRecentSenders(t *testing.T) {
	const buffer, datagram = 100_000, 1000
	var s Senders
	var period int64 // of the one that goes on sending
	for range 4 {
		period = s.Heard(0, 0)
	}
	for i, want := range []uint16{25, 25, 100} {
		period = s.Heard(time.Duration(i)*creditPeriod, period)
		require.Equal(t, want, s.Credit(buffer, datagram))
	}
	s.Heard(2*creditPeriod, 0)
	s.Heard(time.Minute, period)
	require.EqualValues(t, 100, s.Credit(buffer, datagram), "those of long ago are forgotten")
}
