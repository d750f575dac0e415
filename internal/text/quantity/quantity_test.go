package quantity

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "8": 8, "64k": 64 << 10, " 256 MiB\r": 256 << 20, "3GB": 3 << 30} {
		got, err := ParseBytes(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		"": "not a size", "M": "not a size", "-1": "not a size", "1.5G": "not a size", "4 bits": "not a size",
		"9999999999T": "too large", "99999999999999999999": "too large",
	} {
		_, err := ParseBytes(text)
		require.ErrorContains(t, err, want, text)
	}
}

func FuzzParseBytes(f *testing.F) {
	f.Add("256MiB")
	f.Fuzz(func(t *testing.T, text string) {
		n, err := ParseBytes(text)
		if err != nil {
			return
		}
		again, err := ParseBytes(strconv.FormatInt(n, 10))
		require.NoError(t, err)
		require.Equal(t, n, again)
	})
}
