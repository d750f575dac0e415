package topology

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxIncludes = 1024
	maxNesting  = 16
	maxPairs    = 256
	blanks      = " \t"
)

// A lineReader reads the syntax that Slurm's .conf files share: comments, joined lines and Include.
type lineReader struct {
	take     func(at position, line string) error
	included []string
	bytes    int
}

// read hands over each line that says something. Those in outer are the files that led to this one.
func (r *lineReader) read(path, text string, outer []string) error {
	r.bytes += len(text)
	if r.bytes > maxBytes {
		return fmt.Errorf("%s: with this file the text is longer than %d MiB, which is the limit", path, maxBytes>>20)
	}
	var joined strings.Builder
	at, number := position{path, 1}, 0
	for line := range strings.Lines(text + "\n\n") { // the last line may end in a backslash
		number++
		line, goesOn := strings.CutSuffix(strings.TrimRight(uncomment(line), blanks+"\n"), `\`)
		joined.WriteString(line)
		if goesOn {
			continue
		}
		var err error
		if line = strings.Trim(joined.String(), blanks); isInclude(line) {
			err = r.include(at, strings.Trim(line[len("include"):], blanks+`"`), append(outer, path))
		} else if line != "" {
			err = r.take(at, line)
		}
		if err != nil {
			return err
		}
		joined.Reset()
		at.line = number + 1
	}
	return nil
}

func uncomment(line string) string {
	for i := range len(line) {
		if line[i] == '#' && (i == 0 || line[i-1] != '\\') {
			return line[:i]
		}
	}
	return line
}

func isInclude(line string) bool {
	word, _ := cutAny(line, blanks)
	return strings.EqualFold(word, "include")
}

func (r *lineReader) include(at position, path string, outer []string) error {
	if path == "" {
		return at.errorf("Include names no file")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(at.file), path)
	}
	r.included = append(r.included, path)
	switch i := slices.IndexFunc(outer, func(p string) bool { return sameFile(p, path) }); {
	case i >= 0:
		return at.errorf("includes form a cycle: %s > %s", strings.Join(outer[i:], " > "), path)
	case len(outer) > maxNesting:
		return at.errorf("includes nest more than %d deep, which is the limit", maxNesting)
	case len(r.included) > maxIncludes:
		return at.errorf("more than %d includes, which is the limit", maxIncludes)
	}
	text, err := loadText(path)
	if err != nil {
		return at.errorf("Include: %w", err)
	}
	return r.read(path, text, outer)
}

func sameFile(a, b string) bool {
	one, errA := os.Stat(a)
	other, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(one, other)
}

// cutAny cuts before the first of some bytes, or at the end.
func cutAny(s, chars string) (before, rest string) {
	if i := strings.IndexAny(s, chars); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

type pair struct{ key, value string }

// pairs reads a line of key=value.
func pairs(line string) (all []pair, err error) {
	for line != "" {
		key, rest, ok := cutKey(line)
		if !ok {
			word, _ := cutAny(line, blanks)
			return nil, fmt.Errorf("%.60q is not key=value: a list takes commas, and a backslash to go on in the next line", word)
		}
		value, rest, err := cutValue(rest)
		if err != nil {
			return nil, fmt.Errorf("%.40s: %w", key, err)
		}
		if len(all) == maxPairs {
			return nil, fmt.Errorf("more than %d keys in a line, which is the limit", maxPairs)
		}
		all = append(all, pair{key, value})
		line = strings.TrimLeft(rest, blanks)
	}
	return all, nil
}

func cutKey(s string) (key, rest string, ok bool) {
	key, rest = cutAny(s, blanks+`=,"`)
	rest, ok = strings.CutPrefix(strings.TrimLeft(rest, blanks), "=")
	return key, rest, ok && key != ""
}

// cutValue reads up to a blank, unless that is within quotes or brackets or beside a comma. The next key
// always ends a value, which may so be empty.
func cutValue(s string) (value, rest string, err error) {
	if quoted, ok := strings.CutPrefix(strings.TrimLeft(s, blanks), `"`); ok {
		if value, rest, ok = strings.Cut(quoted, `"`); !ok {
			err = errors.New("a quote is not closed")
		}
		return strings.Trim(value, blanks), rest, err
	}
	brackets, wantsMore := 0, true
	for rest = s; ; {
		ahead := strings.TrimLeft(rest, blanks)
		if _, _, isKey := cutKey(ahead); ahead == "" || isKey && len(ahead) < len(rest) || !wantsMore && brackets <= 0 && ahead[0] != ',' {
			return strings.Trim(s[:len(s)-len(rest)], blanks), rest, nil
		}
		var word string
		word, rest = cutAny(ahead, blanks)
		brackets += strings.Count(word, "[") - strings.Count(word, "]")
		wantsMore = strings.HasSuffix(word, ",")
	}
}
