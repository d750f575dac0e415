// Package quantity reads the sizes that people write in flags and variables.
package quantity

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// ParseBytes reads a whole number of bytes with an optional unit: 8, 64K, 16MB or 256MiB.
// Units ignore case, and are all powers of 1024.
func ParseBytes(text string) (int64, error) {
	s := strings.TrimSpace(text)
	unit := strings.TrimLeft(s, "0123456789")
	shift, known := shifts[strings.ToLower(strings.TrimSpace(unit))]
	if !known || unit == s {
		return 0, fmt.Errorf("%q is not a size: write a whole number and an optional unit, such as 4096, 64K or 256MiB", text)
	}
	n, err := strconv.ParseInt(s[:len(s)-len(unit)], 10, 64)
	if err != nil || n > math.MaxInt64>>shift {
		return 0, fmt.Errorf("the size %q is too large", text)
	}
	return n << shift, nil
}

var shifts = map[string]int{
	"": 0, "b": 0,
	"k": 10, "kb": 10, "ki": 10, "kib": 10,
	"m": 20, "mb": 20, "mi": 20, "mib": 20,
	"g": 30, "gb": 30, "gi": 30, "gib": 30,
	"t": 40, "tb": 40, "ti": 40, "tib": 40,
}

// ParseRate reads bits a second as tc writes them: 500kbit, 200mbit or 2.5gbit, in powers of 1000.
func ParseRate(text string) (int64, error) {
	s := strings.ToLower(strings.TrimSpace(text))
	unit := strings.TrimLeft(s, "0123456789.")
	n, err := strconv.ParseFloat(s[:len(s)-len(unit)], 64)
	n *= map[string]float64{"kbit": 1e3, "mbit": 1e6, "gbit": 1e9, "tbit": 1e12}[strings.TrimSuffix(unit, "/s")]
	if err != nil || n < 1e5 || n > 1e14 {
		return 0, fmt.Errorf("%.40q is not a rate from 100kbit to 100tbit, such as 200mbit or 25gbit", text)
	}
	return int64(n), nil
}
