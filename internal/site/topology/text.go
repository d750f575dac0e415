package topology

import (
	"strings"

	"github.com/braid-collectives/braid/internal/site/textfile"
)

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

func loadText(path string) (string, error) { return textfile.Load(path, maxBytes) }
