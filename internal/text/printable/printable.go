// Package printable makes text from outside safe for a terminal or a log.
package printable

import (
	"strings"
	"unicode"
)

// Text returns s as packets carry text: at most limit bytes, with '?' for all that is not printable.
func Text(s string, limit int) string {
	s = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029' {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(s, "?"))
	return strings.ToValidUTF8(s[:min(len(s), limit)], "")
}
