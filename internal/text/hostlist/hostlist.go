// Package hostlist reads and writes Slurm's lists of names, such as "gpu[01-04,07],rack[1-2]-login".
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Limits. A list is measured before it is expanded, so passing one costs nothing.
const (
	MaxNames = 1 << 20 // in one list
	maxRange = 1 << 16 // numbers in one range, as in Slurm
	MaxName  = 255     // bytes

	maxDigits = 18
)

// ErrTooMany is the error for a list of more than MaxNames.
var ErrTooMany = fmt.Errorf("more than %d names, which is the limit", MaxNames)

// An item is texts with a bracket group between each two.
type item struct {
	texts  []string
	groups [][]span
}

type span struct {
	low, high uint64
	width     int
}

// Expand returns the names in a list, in Slurm's order and with its duplicates. Commas or blanks separate items.
func Expand(list string) ([]string, error) {
	var items []item
	total := 0
	for text, rest := Cut(list); text != ""; text, rest = Cut(rest) {
		it, count, err := parse(text)
		total += count
		if err == nil && total > MaxNames {
			err = ErrTooMany
		}
		if err != nil {
			return nil, fmt.Errorf("hostlist %.80q: %w", text, err)
		}
		items = append(items, it)
	}
	names := make([]string, 0, total)
	for _, it := range items {
		names = it.expand(names)
	}
	return names, nil
}

func separates(r rune) bool { return r == ',' || unicode.IsSpace(r) }

// Cut returns the first item of a list as it is written, or "" if there is none.
func Cut(list string) (text, rest string) {
	list = strings.TrimLeftFunc(list, separates)
	inside := false
	for i, r := range list {
		inside = r == '[' || inside && r != ']'
		if !inside && separates(r) {
			return list[:i], list[i:]
		}
	}
	return list, ""
}

func parse(text string) (it item, count int, err error) {
	count, longest := 1, ""
	for {
		before, after, opens := strings.Cut(text, "[")
		it.texts = append(it.texts, before)
		longest += before
		if !opens || len(longest) > MaxName {
			return it, count, Check(longest)
		}
		inside, rest, closes := strings.Cut(after, "]")
		if !closes {
			return it, 0, errors.New("a [ is not closed")
		}
		var group []span
		size, digits := 0, 0
		for field := range strings.SplitSeq(inside, ",") {
			s, err := parseSpan(field)
			if err != nil {
				return it, 0, err
			}
			size += int(s.high-s.low) + 1
			if size > MaxNames/count {
				return it, 0, ErrTooMany
			}
			group = append(group, s)
			digits = max(digits, len(s.format(s.high)))
		}
		it.groups = append(it.groups, group)
		count *= size
		longest += strings.Repeat("0", digits)
		text = rest
	}
}

func parseSpan(field string) (s span, err error) {
	low, high, isRange := strings.Cut(field, "-")
	low, high = strings.TrimSpace(low), strings.TrimSpace(high)
	if !isRange {
		high = low
	}
	var errs [2]error
	s.low, errs[0] = strconv.ParseUint(low, 10, 63)
	s.high, errs[1] = strconv.ParseUint(high, 10, 63)
	s.width = len(low)
	switch {
	case errs[0] != nil || errs[1] != nil:
		err = fmt.Errorf("%.40q is neither a number nor a range such as 1-8", field)
	case s.low > s.high:
		err = fmt.Errorf("the range %.40q runs backwards", field)
	case s.high-s.low >= maxRange:
		err = fmt.Errorf("the range %.40q has more than %d numbers, which is the limit", field, maxRange)
	}
	return s, err
}

func (s span) format(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	return strings.Repeat("0", max(0, s.width-len(digits))) + digits
}

// expand varies the last group fastest and then, as Slurm does, the first, the second and so on.
func (it item) expand(names []string) []string {
	last := len(it.groups) - 1
	if last < 0 {
		return append(names, it.texts[0])
	}
	prefixes := it.texts[:1]
	for g, group := range it.groups[:last] {
		var longer []string
		for _, part := range numbered(group, it.texts[g+1]) {
			for _, prefix := range prefixes {
				longer = append(longer, prefix+part)
			}
		}
		prefixes = longer
	}
	ends := numbered(it.groups[last], it.texts[last+1])
	for _, prefix := range prefixes {
		for _, end := range ends {
			names = append(names, prefix+end)
		}
	}
	return names
}

func numbered(group []span, suffix string) (parts []string) {
	for _, s := range group {
		for n := s.low; n <= s.high; n++ {
			parts = append(parts, s.format(n)+suffix)
		}
	}
	return parts
}

// Check refuses a name that could not stand in a list, or that shows some other mistake.
func Check(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case len(name) > MaxName:
		return fmt.Errorf("the name is longer than %d bytes, which is the limit", MaxName)
	case name[0] == '-':
		return errors.New("a name cannot begin with -")
	}
	for _, r := range name {
		if strings.ContainsRune(`[],;="'#\`, r) || (r <= ' ' || r > '~') && !unicode.In(r, unicode.L, unicode.M, unicode.N) {
			return fmt.Errorf("a name cannot have %+q in it", r)
		}
	}
	return nil
}

// Fold writes names as a list that expands to them again, in their order. It puts no text after a bracket,
// which Slurm before 23.11 would refuse.
func Fold(names []string) string {
	var items []string
	for len(names) > 0 {
		prefix, _, _ := split(names[0])
		var spans []span
		n := 0
		for ; n < len(names); n++ {
			p, s, ok := split(names[n])
			if !ok || p != prefix {
				break
			}
			if k := len(spans) - 1; k >= 0 && s.low-spans[k].low < maxRange && spans[k].format(spans[k].high+1) == names[n][len(p):] {
				spans[k].high++
			} else {
				spans = append(spans, s)
			}
		}
		if n < 2 {
			items, names = append(items, names[0]), names[1:]
		} else {
			items, names = append(items, prefix+bracket(spans)), names[n:]
		}
	}
	return strings.Join(items, ",")
}

// split takes a name apart before the number that it ends in, if it does.
func split(name string) (prefix string, s span, ok bool) {
	prefix = strings.TrimRight(name, "0123456789")
	if s.width = len(name) - len(prefix); s.width == 0 || s.width > maxDigits {
		return name, s, false
	}
	s.low, _ = strconv.ParseUint(name[len(prefix):], 10, 63)
	s.high = s.low
	return prefix, s, true
}

func bracket(spans []span) string {
	fields := make([]string, len(spans))
	for i, s := range spans {
		fields[i] = s.format(s.low)
		if s.high > s.low {
			fields[i] += "-" + s.format(s.high)
		}
	}
	return "[" + strings.Join(fields, ",") + "]"
}

// Compare orders names so that they fold well: n9 comes before n10.
func Compare(a, b string) int {
	prefixA, spanA, _ := split(a)
	prefixB, spanB, _ := split(b)
	return cmp.Or(strings.Compare(prefixA, prefixB), cmp.Compare(spanA.low, spanB.low), strings.Compare(a, b))
}
