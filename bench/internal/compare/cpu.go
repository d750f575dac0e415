package compare

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/braid-collectives/braid/bench/internal/option"
)

// writeCPU shows the cost of the series at one index.
func writeCPU(b *strings.Builder, size option.Size, index int, contenders []*contender) {
	const row = "  %-29s %12s %12s %12s %15s\n"
	fmt.Fprintf(b, row, "CPU (s/GB)", "a rank", "of Gloo's", "switches", "Gbit/CPU-s in")
	for _, c := range contenders {
		s := c.series[index]
		fmt.Fprintf(b, row, c.name, figure(secondsPerGB(s.rankCPU, size), 3), figure(cpuOverGloo(c, index, contenders), 2),
			figure(secondsPerGB(s.switchCPU, size), 3), figure(s.intake.rate(), 3))
	}
}

// cpuOverGloo is zero unless Gloo was measured too.
func cpuOverGloo(c *contender, index int, contenders []*contender) float64 {
	for _, other := range contenders {
		if theirs := secondsPerGB(other.series[index].rankCPU, 1); other.name == gloo && other != c && theirs > 0 {
			return secondsPerGB(c.series[index].rankCPU, 1) / theirs
		}
	}
	return 0
}

// figure shows zero, which stands for what was not measured, as a dash.
func figure(value float64, decimals int) string {
	if value == 0 {
		return "-"
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}
