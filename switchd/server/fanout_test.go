package server_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid-collectives/braid/switchd/server"
)

func TestFanoutIsRefusedWhereItCouldNeverBeUsed(t *testing.T) {
	_, err := server.Listen(server.Config{Fanout: true, Encrypt: true, KeyFile: "key"})
	require.ErrorContains(t, err, "--encrypt gives each its own")
	_, err = server.Listen(server.Config{Fanout: true, QoSFile: "policy"})
	require.ErrorContains(t, err, "--qos paces each by itself")
}

func TestDisableOverridesFanout(t *testing.T) {
	for _, disable := range []string{"fanout", "ebpf"} {
		require.Zero(t, listen(t, server.Config{Fanout: true, Disable: disable}).Stats().Cloned)
	}
}
