package plot

import (
	"math"
	"strconv"

	"github.com/braid-collectives/braid/bench/internal/option"
)

// An axis is logarithmic, and runs between two whole powers of its base.
type axis struct {
	base      float64
	low, high int     // exponents
	from, to  float64 // pixels
}

func newAxis(base, least, most, from, to float64) axis {
	a := axis{base: base, from: from, to: to}
	const slack = 1e-9 // the logarithm of an exact power may be a little off
	a.low = int(math.Floor(a.log(least) + slack))
	a.high = max(int(math.Ceil(a.log(most)-slack)), a.low+1)
	return a
}

func (a axis) log(value float64) float64 { return math.Log(value) / math.Log(a.base) }

func (a axis) at(value float64) float64 { return a.atPower(a.log(value)) }

func (a axis) atPower(exponent float64) float64 {
	return a.from + (a.to-a.from)*(exponent-float64(a.low))/float64(a.high-a.low)
}

const maxTicks = 13 // labels of sizes that fit side by side

// ticks are exponents, counted from the top, so that the largest size has a label.
func (a axis) ticks() (exponents []int) {
	for e := a.high; e >= a.low; e -= (a.high-a.low)/maxTicks + 1 {
		exponents = append(exponents, e)
	}
	return exponents
}

func sizeLabel(exponent int) string {
	if exponent > 49 { // beyond the largest unit
		return "2^" + strconv.Itoa(exponent)
	}
	return option.Size(1 << exponent).String()
}

// label writes a power of ten in the largest unit that keeps it whole.
func (q quantity) label(exponent int) string {
	exponent += 3 * q.unit
	unit := min(max(exponent/3, 0), len(q.units)-1)
	return strconv.FormatFloat(math.Pow10(exponent-3*unit), 'g', -1, 64) + " " + q.units[unit]
}
