package option

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSizeString(t *testing.T) {
	for size, want := range map[Size]string{0: "0B", 8: "8B", 1025: "1025B", 1536 << 10: "1536KiB", 1 << 50: "1024TiB"} {
		assert.Equal(t, want, size.String())
	}
}

func TestBetween(t *testing.T) {
	assert.NoError(t, Between("-n", 1, 1, 9))
	assert.EqualError(t, Between("-n", 0, 1, 9), "-n must be from 1 to 9, not 0")
	assert.Error(t, Between("--loss", math.NaN(), 0, 100))
}

func FuzzSizeSurvivesPrinting(f *testing.F) {
	f.Add("64M")
	f.Add("1025")
	f.Fuzz(func(t *testing.T, text string) {
		var size, again Size
		if size.UnmarshalText([]byte(text)) == nil {
			require.NoError(t, again.UnmarshalText([]byte(size.String())))
			assert.Equal(t, size, again)
		}
	})
}

func TestRangesHaveBothEndsAndEveryPower(t *testing.T) {
	for _, test := range []struct {
		text   string
		factor Size
		want   []Size
	}{
		{"1K", 2, []Size{1024}},
		{"8..8", 2, []Size{8}},
		{"8..64", 2, []Size{8, 16, 32, 64}},
		{"8..2K", 4, []Size{8, 16, 64, 256, 1024, 2048}},
		{"4..1000", 10, []Size{4, 8, 100, 1000}},
		{"4..9223372036854775807", 1 << 40, []Size{4, 1 << 40, math.MaxInt64}},
	} {
		var r Range
		require.NoError(t, r.UnmarshalText([]byte(test.text)))
		assert.Equal(t, test.want, r.Sizes(test.factor, 4), test.text)
	}
	for _, text := range []string{"", "8..", "..8", "8..16..32", "1M..8"} {
		assert.Error(t, new(Range).UnmarshalText([]byte(text)), text)
	}
}
