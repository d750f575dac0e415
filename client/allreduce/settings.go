package allreduce

import (
	"context"
	"errors"

	"github.com/braid-collectives/braid/internal/site/keyfile"
	"github.com/braid-collectives/braid/internal/site/launch"
	"github.com/braid-collectives/braid/internal/site/setting"
	"github.com/braid-collectives/braid/internal/site/topology"
	"github.com/braid-collectives/braid/internal/transport/udp"
	"github.com/braid-collectives/braid/wire"
)

// settings is a Config that is complete and checked.
type settings struct {
	Config
	addressing addressing
	launch     launch.Launch // only its Run, unless the launcher's ranks are this job's
	nameless   bool          // Job is a stand-in until nameJob
	standIns   standIns
	lookUp     func(context.Context, string) (udp.Endpoint, error)
	key        wire.Key
	keyChosen  bool // so that a subgroup keeps its parent's
	code       wire.Code
	off        setting.Disabled
	transports setting.Transports
	place      topology.Place
	logSink    logSink
}

// mayLeaveHost reports whether other machines may be talked to.
func (s *settings) mayLeaveHost() bool { return s.KeyFile != "" || s.Insecure }

// chooseKey settles the key of a process with no key file. One that meets on the local socket and has no switch
// needs none, and so nowhere to write: the kernel lets only its own user learn rank 0's nonce.
func (s *settings) chooseKey(plan *plan) (err error) {
	local := s.Switch == "" && plan.rendezvous == nil && plan.meet == nil
	if !s.keyChosen && !s.mayLeaveHost() && !local {
		s.key, err = keyfile.Own()
	}
	s.keyChosen = true
	return about("BRAID_KEY_FILE", err)
}

func (cfg Config) settle(meet MeetFunc) (*settings, error) {
	s := &settings{Config: cfg, lookUp: udp.Resolve}
	if err := s.readEnvironment(); err != nil {
		return nil, err
	}
	if meet != nil && cfg.WorldSize != 0 {
		s.Replacement = cfg.Replacement // a process that came as a replacement makes further groups like any other
	}
	var errs [4]error
	s.key, errs[0] = keyfile.Read(s.KeyFile)
	if s.Encrypt && s.KeyFile == "" {
		errs[0] = errors.New("not set, and BRAID_ENCRYPT needs a key")
	}
	s.off, errs[1] = setting.ParseDisabled(s.Disable)
	s.transports, errs[2] = parseTransport(s.Transport, s.Switch != "" || s.SwitchMap != "")
	if cfg.Transport != "" && !s.transports.UseSwitches() { // a site's variable is not for the groups that a program keeps off switches
		s.RequireSwitch = cfg.RequireSwitch
	}
	s.logSink = logSink{s.Logger, s.Log}
	if s.Logger == nil {
		s.Logger, errs[3] = setting.Logger(s.Log)
	}
	return s, errors.Join(
		s.identify(), s.locate(), s.checkTimes(), s.checkDiagnosis(), s.checkCounts(),
		s.addressing.parse(s.Interfaces, s.Advertise, s.Ports), s.chooseCode(),
		about("BRAID_SOCKET_BUFFER", setting.CheckBuffer(int64(s.SocketBuffer))),
		about("BRAID_KEY_FILE", errs[0]), about("BRAID_DISABLE", errs[1]), about("BRAID_TRANSPORT", errs[2]), about("BRAID_LOG", errs[3]))
}
