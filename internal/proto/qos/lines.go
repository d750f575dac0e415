package qos

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// A line is a name and its value, in which each run of blanks has become one.
type line struct {
	file        string
	number      int
	name, value string
}

func (l line) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s:%d: %.40s: %w", l.file, l.number, l.name, err)
}

// checkName refuses a name that is joined to its value as in an INI or YAML file.
func (l line) checkName() error {
	if i := strings.IndexAny(l.name, "=:"); i >= 0 {
		return errors.New("between a name and its value goes a blank, and not " + l.name[i:i+1])
	}
	return nil
}

func split(file, text string) (lines []line) {
	for i, content := range strings.Split(text, "\n") {
		if words := strings.Fields(uncomment(content)); len(words) > 0 {
			lines = append(lines, line{file, i + 1, strings.ToLower(words[0]), strings.Join(words[1:], " ")})
		}
	}
	return lines
}

// uncomment cuts a line at the first # that is not in a quoted value.
func uncomment(text string) string {
	for i := 0; i < len(text); i++ {
		if text[i] == '#' {
			return text[:i]
		}
		if strings.IndexByte(" \t=,", text[i]) < 0 {
			continue
		}
		_, rest, quoted := cutQuoted(text[i+1:])
		if quoted {
			i = len(text) - len(rest) - 1
		} else if opensQuote(text[i+1:]) {
			before, _, _ := strings.Cut(text[i:], "#")
			return text[:i] + before
		}
	}
	return text
}

// closers has the end of each kind of quote, with those that word processors put in.
var closers = map[rune]string{'"': `"`, '\'': "'", '“': "”", '‘': "’"}

func opensQuote(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return closers[first] != ""
}

// cutQuoted returns what is in the quotes that a text begins with, if it does.
func cutQuoted(text string) (inside, rest string, quoted bool) {
	first, size := utf8.DecodeRuneInString(text)
	if closers[first] == "" {
		return "", "", false
	}
	return strings.Cut(text[size:], closers[first])
}

func unquote(text string) string {
	if inside, rest, quoted := cutQuoted(text); quoted && rest == "" {
		return inside
	}
	return text
}
