package peer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestARoundTripIsTimedAcrossTheWrapOfItsStamp(t *testing.T) {
	const wrap = time.Microsecond << 32
	var a lastAnswer
	require.True(t, a.update(wrap+time.Millisecond, stampOf(wrap-time.Millisecond)))
	require.Equal(t, 2*time.Millisecond, a.took)
	require.False(t, a.update(wrap+time.Second, stampOf(wrap-time.Second)), "it was overtaken")
	require.Equal(t, wrap+time.Millisecond, a.at)
}
