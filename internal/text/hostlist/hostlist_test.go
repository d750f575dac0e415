package hostlist

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var expansions = map[string]string{
	"":                         "",
	" ,a\tb,,c ,":              "a b c",
	"gpu[7-10]":                "gpu7 gpu8 gpu9 gpu10",
	"gpu[007-10]":              "gpu007 gpu008 gpu009 gpu010",
	"gpu[9-011]":               "gpu9 gpu10 gpu11",
	"gpu[5,05,4-5],gpu5":       "gpu5 gpu05 gpu4 gpu5 gpu5",
	"gpu[ 1, 3 - 4 ]":          "gpu1 gpu3 gpu4",
	"[41-42]":                  "41 42",
	"a7[0-1].ib,b":             "a70.ib a71.ib b",
	"p[1-2]s[5,7]":             "p1s5 p1s7 p2s5 p2s7",
	"[1-2][3-4][5-6]":          "135 136 235 236 145 146 245 246",
	"nœud[1-2]":                "nœud1 nœud2",
	"n12345678901234567890123": "n12345678901234567890123",
}

func TestExpand(t *testing.T) {
	for list, want := range expansions {
		names, err := Expand(list)
		require.NoError(t, err, list)
		assert.Equal(t, want, strings.Join(names, " "), list)
	}
}

func TestExpandSaysWhatIsWrong(t *testing.T) {
	for list, want := range map[string]string{
		"gpu[4-2]":                  "runs backwards",
		"gpu[4-5":                   "not closed",
		"gpu4]":                     "cannot have ']'",
		"gpu[]":                     "neither a number nor a range",
		"gpu[4,]":                   "neither a number nor a range",
		"gpu[4-]":                   "neither a number nor a range",
		"gpu[+4]":                   "neither a number nor a range",
		"gpu[1 2]":                  "neither a number nor a range",
		"gpu[0-8:4]":                "neither a number nor a range",
		"gpu[[1-2]]":                "neither a number nor a range",
		"gpu[99999999999999999999]": "neither a number nor a range",
		"a;b":                       "cannot have ';'",
		"gpu\u20131":                `cannot have '\u2013'`,
		"--help":                    "cannot begin with -",
		"gpu[1-65537]":              "more than 65536 numbers",
		"n[0-65535][0-65535]":       "more than 1048576 names",

		strings.Repeat("n[0-65535],", 17):      "more than 1048576 names",
		strings.Repeat("[0-1]", 64):            "more than 1048576 names",
		strings.Repeat("[1]", 100_000):         "longer than 255 bytes",
		strings.Repeat("n", 254) + "[9-10]":    "longer than 255 bytes",
		"n[" + strings.Repeat("0", 300) + "1]": "longer than 255 bytes",
	} {
		_, err := Expand(list)
		require.ErrorContains(t, err, want, "%.40s", list)
		assert.Less(t, len(err.Error()), 200)
	}
}

func TestAListIsMeasuredBeforeItIsExpanded(t *testing.T) {
	assert.Less(t, testing.AllocsPerRun(1, func() { _, _ = Expand("n[0-65535],n[0-65535][0-65535]") }), 100.0)
}

func TestFold(t *testing.T) {
	for _, list := range []string{"", "a", "a1", "a[1-3,5],b,a6", "a[08-11]", "a[9-10,010-011]", "a[2,1,1]", "r1n[1-2],r2n[1-2]", "a[0-65535,65536-70000]"} {
		names, err := Expand(list)
		require.NoError(t, err)
		assert.Equal(t, list, Fold(names))
	}
}

func TestCompareCountsNumbersAsNumbers(t *testing.T) {
	assert.Equal(t, []string{"a", "a09", "a9", "a10", "b1"}, slices.SortedFunc(slices.Values([]string{"b1", "a10", "a9", "a09", "a"}), Compare))
}

func FuzzHostlist(f *testing.F) {
	for list := range expansions {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		names, err := Expand(list)
		if err != nil || len(names) > 10_000 {
			return
		}
		for _, name := range names {
			require.NoError(t, Check(name), fmt.Sprint("from ", list))
		}
		again, err := Expand(Fold(names))
		require.NoError(t, err)
		require.Equal(t, names, again)
	})
}
