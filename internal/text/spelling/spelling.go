// Package spelling finds the word that somebody meant to type.
package spelling

import "strings"

// Nearest returns the known word that a typed one is a slip for, or "" if there is none. Case does not count.
//
// A word of eight letters or more may have two slips, and one of six or seven may have one. In a shorter
// word a wrong or added letter makes another word as often as not (NODE, MODE, NODES), so only one that is
// swapped, dropped or doubled counts.
func Nearest(typed string, known []string) (nearest string) {
	typed, least := strings.ToLower(typed), 3
	for _, word := range known {
		n := slips(typed, strings.ToLower(word))
		if n < least && (len(word) >= 8 || n <= 1 && (len(word) >= 6 || hasOnlyLettersOf(typed, word))) {
			nearest, least = word, n
		}
	}
	return nearest
}

// Hint returns a question to end a message with, or "" if there is no word to suggest.
func Hint(meant string) string {
	if meant == "" {
		return ""
	}
	return ": did you mean " + meant + "?"
}

func hasOnlyLettersOf(typed, word string) bool {
	return strings.Trim(typed, strings.ToLower(word)) == ""
}

// slips counts the bytes that were added, dropped, changed or swapped with the next, up to 3.
func slips(a, b string) int {
	n := 0
	for n < 3 && !within(a, b, n) {
		n++
	}
	return n
}

func within(a, b string, slips int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || slips == 0 {
		return len(a)+len(b) <= slips
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return within(a[1:], b, slips-1) || within(a, b[1:], slips-1) || within(a[1:], b[1:], slips-1) || swapped && within(a[2:], b[2:], slips-1)
}
