package poll

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATurnThatIsLeftOutIsOwed(t *testing.T) {
	var r relief
	turns := 0
	twice := func() bool {
		turns++
		return turns%2 == 1
	}
	r.Relieve()
	require.False(t, r.Resume())
	r.work(twice)
	require.Equal(t, 2, turns)

	r.Relieve()
	r.work(twice)
	r.work(twice)
	require.Equal(t, 2, turns)
	require.True(t, r.Resume())

	r.work(func() bool {
		r.Relieve()
		return true
	})
	require.True(t, r.Resume(), "the rest of a run of turns")
}
