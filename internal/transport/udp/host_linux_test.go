package udp

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestATokenOutlivesTheProcessThatDrewIt(t *testing.T) {
	drawn, first := takeToken()
	require.NotEmpty(t, drawn)
	copied, second := takeToken()
	require.NoError(t, first.Close())
	later, third := takeToken()
	require.Equal(t, []string{drawn, drawn}, []string{copied, later})
	require.NoError(t, second.Close())
	require.NoError(t, third.Close())
}
