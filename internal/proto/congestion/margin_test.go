package congestion

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAPathIsLeftLessReadilyWhereMostAreBusy(t *testing.T) {
	for name, c := range map[string]struct {
		loads []time.Duration // in thresholds; the first is the default
		want  int
	}{
		"one is busy":            {[]time.Duration{2, 0, 0, 0}, 1},
		"half are busy":          {[]time.Duration{2, 2, 0, 0}, 2},
		"most are busy":          {[]time.Duration{2, 2, 2, 0}, 0},
		"most are far too slow":  {[]time.Duration{5, 5, 5, 0}, 3},
		"one is far behind them": {[]time.Duration{6, 2, 1, 2}, 2},
	} {
		choice := NewChoice(len(c.loads), ms)
		got, ok := choice.Choose(0, 0, func(path int) time.Duration { return c.loads[path] * ms })
		require.True(t, ok, name)
		require.Equal(t, c.want, got, name)
	}
}
