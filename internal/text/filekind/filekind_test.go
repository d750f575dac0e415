package filekind

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

var errLine = errors.New("f:1: no such key")

func TestAnErrorStandsUnlessTheFileIsOfAnotherKind(t *testing.T) {
	const nodes = "NodeName=gpu1 CPUs=8\n"
	require.EqualError(t, Explain(errLine, "f", nodes, SwitchMap), "f looks like a slurm.conf, and not a switch map: "+wanted[SwitchMap])
	require.NoError(t, Explain(nil, "f", nodes, SwitchMap))
	for _, text := range []string{"", "nonsense", "# " + nodes, nodes + "SwitchName=leaf0 Nodes=gpu1"} {
		require.Same(t, errLine, Explain(errLine, "f", text, Topology), text)
	}
}

func FuzzExplain(f *testing.F) {
	f.Add("NAME STATUS ROLES")
	f.Fuzz(func(t *testing.T, text string) {
		require.Same(t, errLine, Explain(errLine, "f", "version 1\n"+text, Policy))
	})
}
