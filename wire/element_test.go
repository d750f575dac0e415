package wire

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryTypeHasARowAndACode(t *testing.T) {
	require.Less(t, int(LastType), typeCodes, "a signature has no room for another type")
	for code, row := range types {
		valid := Type(code).Valid()
		require.Equal(t, valid, row.name != "" && row.size > 0 && row.growth > 0, "the row of type %d in element.go", code)
		if valid {
			sum := Signature{Collective: AllReduce, Type: Type(code), Op: Sum, Reproducible: row.float}
			require.Equal(t, sum.WideSize(), sum.BlocksPerDatagram()*row.size, "one wide block fills a datagram")
		}
	}
}
