package plot

import (
	"fmt"
	"math"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/option"
	"github.com/braid-collectives/braid/bench/internal/results"
)

const titleRunes, nameRunes, captionRunes = 80, 30, 130 // that fit

func sizeLabel(size float64) string {
	if size >= 1<<50 { // beyond the largest unit
		return fmt.Sprintf("2^%.0f", math.Log2(size))
	}
	return option.Size(size).String()
}

// label writes a round value in the largest unit that keeps it whole.
func (q quantity) label(value float64) string {
	unit := min(max(int(math.Log10(value)/3+float64(q.unit)+0.01), 0), len(q.units)-1)
	return fmt.Sprintf("%.4g %s", value*math.Pow(1000, float64(q.unit-unit)), q.units[unit])
}

func caption(c results.Comparison) []string {
	lines := wrap(fmt.Sprintf("Network: %s. All %d ranks on one machine of %d cores.", c.Network.Description, c.Network.Ranks, c.Machine.Cores))
	lines = append(lines, wrap("Method: "+c.Method.Description+".")...)
	var absent []string
	for _, who := range c.Contenders {
		if !measured(who) {
			absent = append(absent, who.Name)
		}
	}
	if absent != nil {
		lines = append(lines, wrap("Not measured: "+strings.Join(absent, "; ")+".")...)
	}
	return lines
}

func shorten(s string, most int) string {
	if runes := []rune(s); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return s
}

// wrap breaks at spaces.
func wrap(s string) (lines []string) {
	for word := range strings.FieldsSeq(s) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= captionRunes {
			lines[last] += " " + word
		} else {
			lines = append(lines, shorten(word, captionRunes))
		}
	}
	return lines
}
