package results

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withSize(size string) string {
	return `{"format": "` + Format + `", "later": 1,` + "\n" + `"contenders": [{"name": "Braid", "sizes": [` + size + `]}]}`
}

func TestBadFilesNameTheirCause(t *testing.T) {
	for text, want := range map[string]string{
		"\n":                                  "it is empty",
		"{\n\n<svg>":                          "line 3: not JSON",
		withSize("")[:60]:                     "line 2: not JSON",
		withSize("") + "{}":                   "not JSON",
		`[1]`:                                 "not written by",
		`{"collective": "allreduce"}`:         "not written by",
		`{"format": "braid-bench compare 2"}`: `its format is "braid-bench compare 2"`,
		withSize(`{"bytes": "8"}`):            "line 2: contenders.sizes.bytes cannot be this string",
		withSize(`{"times_ns": [1]}`):         `"Braid" at 0 bytes: a size must be positive`,
		withSize(`{"bytes": 8}`):              "has no times_ns",
		withSize(`{"bytes": 8, "times_ns": [5, 0]}`):  "times_ns must be positive",
		strings.Replace(withSize(""), "Braid", "", 1): "contender 1 has no name",
	} {
		_, err := Read(strings.NewReader(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzRead(f *testing.F) {
	sound := withSize(`{"bytes": 8, "times_ns": [5, 7], "time_us": {"p90": 1.5}}`)
	_, err := Read(strings.NewReader(sound))
	require.NoError(f, err)
	f.Add(sound)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Read(strings.NewReader(text))
		if err != nil {
			return
		}
		if written, err := json.Marshal(c.Contenders); assert.NoError(t, err) {
			again, err := Read(bytes.NewBufferString(`{"format": "` + Format + `", "contenders": ` + string(written) + "}"))
			require.NoError(t, err)
			rewritten, _ := json.Marshal(again.Contenders)
			assert.Equal(t, written, rewritten)
		}
	})
}
