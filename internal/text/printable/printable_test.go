package printable

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestControlsAreReplacedAndNoCharacterIsSplit(t *testing.T) {
	require.Equal(t, "a?[0m??é", Text("a\x1b[0m\xff\u202eé", 20))
	require.Equal(t, "a", Text("aé", 2))
}

func FuzzText(f *testing.F) {
	f.Add("é\x00\xff\u2028", uint8(3))
	f.Fuzz(func(t *testing.T, s string, limit uint8) {
		clean := Text(s, int(limit))
		require.LessOrEqual(t, len(clean), int(limit))
		require.Equal(t, clean, Text(clean, int(limit)))
		require.NotRegexp(t, `\p{Cc}`, clean)
	})
}
