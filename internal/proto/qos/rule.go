package qos

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/braid-collectives/braid/wire"
)

// Rule gives a level to the jobs that match one pattern of each of its lists. An empty list matches any.
type Rule struct {
	Tenants, Jobs []string
	Level         uint8
	Line          int
}

func (r Rule) matches(tenant, job string) bool {
	return matchesAny(r.Tenants, tenant) && matchesAny(r.Jobs, job)
}

func matchesAny(patterns []string, name string) bool {
	// To path.Match a slash is special, and in a job's name it is not.
	unslash := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(unslash(pattern), unslash(name))
		return ok
	})
}

var ruleKey = regexp.MustCompile(`(?i)^(tenant|job|level) ?= ?`)

// parseRule reads what follows the word rule.
func parseRule(text string) (r Rule, err error) {
	seen := map[string]bool{}
	for text != "" {
		m := ruleKey.FindStringSubmatch(text)
		if m == nil || seen[strings.ToLower(m[1])] {
			word, _, _ := strings.Cut(text, " ")
			return r, fmt.Errorf("%.40q is out of place: write tenant=PATTERN job=PATTERN level=N", word)
		}
		key := strings.ToLower(m[1])
		seen[key] = true
		var list string
		list, text, err = cutList(text[len(m[0]):])
		if err == nil {
			err = r.set(key, list)
		}
		if err != nil {
			return r, err
		}
	}
	if !seen["level"] {
		return r, errors.New("it lacks level=N")
	}
	return r, nil
}

func (r *Rule) set(key, list string) error {
	if key == "level" {
		level, err := number(list, 0, wire.Levels-1)
		r.Level = uint8(level)
		return err
	}
	var patterns []string
	for more := true; more; {
		var item string
		item, list, more = cutUnescaped(list, ",")
		pattern, err := parsePattern(key, strings.TrimSpace(item))
		if err != nil {
			return fmt.Errorf("%s=%.40s: %w", key, item, err)
		}
		patterns = append(patterns, pattern)
	}
	switch {
	case key == "tenant":
		r.Tenants = patterns
	case len(patterns) > 1: // a job's name may have commas, as in lr=0.1,seed=3
		r.Jobs = append(patterns, strings.Join(patterns, ","))
	default:
		r.Jobs = patterns
	}
	return nil
}

// cutList reads values with commas between them, up to a blank or the next key, and takes their quotes off.
func cutList(text string) (list, rest string, err error) {
	var values []string
	for rest = text; ; {
		value, after, quoted := cutQuoted(rest)
		switch {
		case !quoted && opensQuote(rest):
			return "", "", fmt.Errorf("a quote is not closed in %.40s", rest)
		case !quoted:
			value, _, _ = cutUnescaped(rest, " ,")
			after = rest[len(value):]
		}
		values = append(values, value)
		after, comma := strings.CutPrefix(strings.TrimSpace(after), ",")
		rest = strings.TrimSpace(after)
		if !comma || rest == "" || ruleKey.MatchString(rest) {
			return strings.Join(values, ","), rest, nil
		}
	}
}

// cutUnescaped is strings.Cut at the first of some marks that is neither after a backslash nor in brackets.
func cutUnescaped(text, marks string) (before, after string, found bool) {
	inside := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case !inside && strings.IndexByte(marks, c) >= 0:
			return text[:i], text[i+1:], true
		case c == '[' || c == ']':
			inside = c == '['
		}
	}
	return text, "", false
}

// special finds the parts of a pattern that are not plain text.
var special = regexp.MustCompile(`\\.|\[(\\.|[^\]])*\]|[*?]`)

// otherList finds the marks of a list in another notation: a|b, a;b, {1..3}, and the start of {a,b}.
var otherList = regexp.MustCompile(`[|;]|\{[^}]*(\.\.|$)`)

// parsePattern returns a shell's pattern as path.Match wants it. It refuses one in another notation, which
// would be taken for a name that nobody has.
func parsePattern(key, text string) (pattern string, err error) {
	pattern = special.ReplaceAllStringFunc(text, func(part string) string {
		if backwards(part) {
			err = fmt.Errorf("a range in %.40s runs backwards", part)
		}
		if set, negated := strings.CutPrefix(part, "[!"); negated && set != "]" {
			return "[^" + set
		}
		return part
	})
	plain := special.ReplaceAllString(text, "_")
	stray := strings.TrimLeftFunc(plain, inTenant)
	_, malformed := path.Match(pattern, "")
	switch {
	case err != nil:
	case text == "":
		err = errors.New("a pattern is empty")
	case malformed != nil:
		err = errors.New("it is not a pattern")
	case strings.ContainsRune(text, utf8.RuneError):
		err = errors.New("it has a letter in another encoding: save the file as UTF-8")
	case plain[0] == '!':
		err = errors.New("a pattern cannot be negated: give those jobs a rule of their own before this one")
	case plain[0] == '^' || strings.HasSuffix(plain, "$"):
		err = errors.New("it looks like a regular expression, and a pattern has only *, ? and [a-z]")
	case otherList.MatchString(plain):
		err = errors.New("a list takes commas, and no braces; if the mark is part of the name, put a backslash before it")
	case key == "tenant" && stray != "":
		err = fmt.Errorf("no tenant's name has %q in it", []rune(stray)[0])
	}
	return pattern, err
}

// inTenant allows more than a key file's name may have, since the host agent's tenants are a scheduler's accounts.
func inTenant(r rune) bool {
	return unicode.In(r, unicode.L, unicode.N) || strings.ContainsRune("_-.@+/:", r)
}

func backwards(set string) bool {
	runes := []rune(set)
	for i := 2; i < len(runes)-2; i++ {
		if runes[i] == '-' && runes[i-1] != '\\' && runes[i+1] != '\\' && runes[i-1] > runes[i+1] {
			return true
		}
	}
	return false
}
