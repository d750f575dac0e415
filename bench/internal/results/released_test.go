package results

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheReleasedFileOpensWhole(t *testing.T) {
	text, err := os.ReadFile("../../../internal/testing/compattest/testdata/compare.json")
	require.NoError(t, err)
	c, err := Read(bytes.NewReader(text))
	require.NoError(t, err)
	again, err := json.Marshal(c)
	require.NoError(t, err)
	require.JSONEq(t, string(text), string(again))
}
