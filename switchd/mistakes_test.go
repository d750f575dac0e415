package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
)

// An unset variable in a script leaves a flag empty.
func TestFlagsThatWouldDoNothingAreRefused(t *testing.T) {
	assert.ErrorContains(t, (&qosCommand{}).Run(io.Discard), "name a policy file")
	assert.ErrorContains(t, (&qosCommand{File: "policy", Ranks: -8}).Run(io.Discard), "--ranks")
	assert.ErrorContains(t, (&agentMark{Interface: []string{"absent"}}).Run(t.Context(), &agentCommand{Jobs: t.TempDir()}, io.Discard), "--qos names no file")
	assert.ErrorContains(t, (&topologyCommand{Fabric: []string{"no port"}, Label: []string{"rack"}}).Run(t.Context(), io.Discard), "--label")
}
