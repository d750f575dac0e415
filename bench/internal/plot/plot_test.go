package plot

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/bench/internal/results"
)

type picture struct {
	Texts []string `xml:"g>text"`
	Paths []struct {
		Steps string `xml:"d,attr"`
		Style string `xml:"style,attr"`
	} `xml:"g>path"`
}

// curve returns the x and y of each point of the first contender.
func (p picture) curve(t *testing.T) (points [][2]float64) {
	for _, path := range p.Paths {
		if points != nil || !strings.Contains(path.Style, "stroke:#0072B2") {
			continue
		}
		for step := range strings.SplitSeq(path.Steps[1:], "L") {
			var x, y float64
			_, err := fmt.Sscanf(step, "%g,%g", &x, &y)
			require.NoError(t, err)
			points = append(points, [2]float64{x, y})
		}
	}
	return points
}

func parse(t *testing.T, text []byte) (p picture) {
	t.Helper()
	require.NoError(t, xml.Unmarshal(text, &p))
	return p
}

func took(size int64, times ...time.Duration) results.Measurement {
	return results.Measurement{Size: size, Times: times}
}

func example() results.Comparison {
	return results.Comparison{
		Format:  results.Format,
		Network: results.Network{Description: "star, links of 250mbit", Ranks: 8},
		Contenders: []results.Contender{
			{Name: `<a href="x">&`, Sizes: []results.Measurement{took(1024, 1e6), took(64, 1, 1e4, 1e9), took(256, 1e5)}},
			{Name: "Gloo", Peer: true, Missing: "no python"},
		},
	}
}

func TestBothAxesAreLogarithmic(t *testing.T) {
	p := parse(t, chart(example(), quantities[1]))
	curve := p.curve(t)
	require.Len(t, curve, 3)
	for axis := range 2 {
		assert.Greater(t, curve[2][axis], curve[0][axis]+100)
		assert.InDelta(t, (curve[0][axis]+curve[2][axis])/2, curve[1][axis], 0.1)
	}
	assert.Subset(t, p.Texts, []string{"10 µs", "20 µs", "100 µs", "1 ms", "64B", "1KiB", `<a href="x">&`, "Not measured: Gloo."})
	assert.Contains(t, strings.Join(p.Texts, " "), "links of 250mbit")
	assert.Subset(t, parse(t, chart(example(), quantities[0])).Texts, []string{"1 Mbit/s", "100 Mbit/s"})
}

func TestLongCaptionsAreWrapped(t *testing.T) {
	sentence := strings.Repeat("several words ", 20) + "end"
	lines := wrap(sentence)
	assert.Len(t, lines, 3)
	assert.Equal(t, sentence, strings.Join(lines, " "))
}

func TestPicturesAreNamedAfterTheFile(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "star.json")
	run := func(c results.Comparison, to string) error {
		text, err := json.Marshal(c)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(file, text, 0o600))
		return Command{File: file, Dir: to}.Run(new(strings.Builder))
	}
	require.NoError(t, run(example(), ""))
	assert.FileExists(t, filepath.Join(dir, "star-goodput.svg"))
	require.NoError(t, run(example(), filepath.Join(dir, "new")))
	assert.FileExists(t, filepath.Join(dir, "new", "star-latency.svg"))
	assert.EqualError(t, run(results.Comparison{Format: results.Format}, ""), file+": no contender in it was measured")
}

func FuzzDraw(f *testing.F) {
	f.Add("\x00\xff]]></svg>", int64(1), int64(math.MaxInt64), int64(math.MaxInt64), int64(1))
	f.Add("Braid", int64(8), int64(1000), int64(8), int64(1000))
	f.Fuzz(func(t *testing.T, words string, size1, time1, size2, time2 int64) {
		c := results.Comparison{Network: results.Network{Description: words}, Method: results.Method{Title: words}}
		c.Contenders = []results.Contender{{Name: words, Sizes: []results.Measurement{
			took(max(size1, 1), time.Duration(max(time1, 1))), took(max(size2, 1), time.Duration(max(time2, 1))),
		}}}
		for _, q := range quantities {
			p := parse(t, chart(c, q))
			assert.NotEmpty(t, p.curve(t))
			assert.NotRegexp(t, "NaN|Inf", p.Paths)
		}
	})
}
