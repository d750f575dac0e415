package textfile

import (
	"fmt"
	"strings"
)

// unfence blanks the lines that fence a text which was pasted from Markdown, so that the others keep their numbers.
func unfence(path, text string) (string, error) {
	if !strings.Contains(text, "```") && !strings.Contains(text, "~~~") {
		return text, nil
	}
	var kept strings.Builder
	number, before, content := 0, 0, len(strings.TrimRight(text, " \t\n"))
	start := len(text) - len(strings.TrimLeft(text, " \t\n"))
	for line := range strings.Lines(text) {
		number++
		bare, after := strings.TrimSpace(line), before+len(line)
		switch {
		case !strings.HasPrefix(bare, "```") && !strings.HasPrefix(bare, "~~~"):
			kept.WriteString(line)
		case strings.ContainsAny(strings.TrimLeft(bare, "`~ "), " \t="):
			return "", fmt.Errorf("%s:%d: this is a Markdown fence, with text in its line: remove the fence", path, number)
		case before <= start || after >= content:
			kept.WriteString("\n")
		default:
			return "", fmt.Errorf("%s:%d: this is a Markdown fence, with text on both sides: keep only what is between the fences", path, number)
		}
		before = after
	}
	return kept.String(), nil
}
