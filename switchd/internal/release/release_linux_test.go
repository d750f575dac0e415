package release

import (
	"fmt"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestOnlyAnOldKernelIsBlamed(t *testing.T) {
	for _, c := range []struct {
		running Version
		err     error
		want    bool
	}{
		{Version{5, 10}, unix.EPERM, true},
		{Version{5, 14}, unix.EPERM, false},
		{Version{5, 15}, unix.EINVAL, true},
		{Version{5, 18}, unix.EINVAL, false},
		{Version{6, 1}, unix.EINVAL, false},
		{Version{6, 1}, ebpf.ErrNotSupported, true},
		{Version{4, 19}, unix.ENODEV, false},
	} {
		assert.Equal(t, c.want, c.running.explains(fmt.Errorf("load: %w", c.err), Version{5, 18}), "%+v", c)
	}
	assert.False(t, running().before(Version{3, 2}), "Go itself needs that")
}
