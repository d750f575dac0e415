package allreduce

import (
	"fmt"

	"github.com/braid-collectives/braid/internal/site/setting"
)

func parseTransport(value string, haveSwitch bool) (setting.Transports, error) {
	t, err := setting.ParseTransports(value)
	if err == nil && !t.Allows(setting.SHM) && !t.Allows(setting.Direct) && !t.Allows(setting.TCP) && (!haveSwitch || !t.Allows(setting.Switch)) {
		err = fmt.Errorf("%q leaves no way to send: allow shm, direct or tcp, or switch with BRAID_SWITCH set", value)
	}
	return t, err
}
