package rank

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/faulttol"
	"github.com/braid-collectives/braid/wire"
)

func TestTheVerdictsOfABrokenGroupNameTheCulpritIfAnyoneKnowsIt(t *testing.T) {
	var (
		lost    = wire.Fault{Cause: wire.Lost, Ranks: []wire.Rank{1}}
		named   = faulttol.Verdict{Kind: faulttol.DropsLarge, Ranks: []int{2}}
		unnamed = faulttol.Verdict{Kind: faulttol.HungOutside}
		slow    = faulttol.Verdict{Kind: faulttol.SlowInside, Ranks: []int{2}}
	)
	for name, c := range map[string]struct {
		fault    wire.Fault
		judged   faulttol.Verdict
		want     []faulttol.Kind
		foreseen bool
	}{
		"the judges have named it":     {lost, named, []faulttol.Kind{named.Kind}, true},
		"only the fault names it":      {lost, unnamed, []faulttol.Kind{faulttol.HungInside}, true},
		"a crawl has run out the time": {wire.Fault{Cause: wire.Late}, slow, []faulttol.Kind{slow.Kind}, true},
		"another rank was slow":        {lost, slow, []faulttol.Kind{faulttol.HungInside, slow.Kind}, false},
		"an abort explains nothing":    {wire.Fault{Cause: wire.Aborted}, slow, nil, false},
	} {
		verdicts, foreseen := explainFault(&c.fault, make([]wire.Card, 3), []faulttol.Verdict{c.judged})
		var kinds []faulttol.Kind
		for _, v := range verdicts {
			kinds = append(kinds, v.Kind)
		}
		require.Equal(t, c.want, kinds, name)
		require.Equal(t, c.foreseen, foreseen, name)
	}
}
