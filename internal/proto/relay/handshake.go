package relay

import (
	"errors"

	"github.com/braid-collectives/braid/internal/proto/join"
	"github.com/braid-collectives/braid/internal/proto/packet"
	"github.com/braid-collectives/braid/wire"
)

func (s *Switch) handshake(from packet.Path, kind wire.Kind, datagram []byte) {
	if d := s.dialled[from.Remote]; d != nil && !kind.Request() {
		if m := s.client.Open(from.Remote, datagram); m != nil {
			s.answered(d, m)
			return
		}
		if _, _, err := wire.Peek(datagram); !errors.Is(err, wire.ErrVersion) {
			return // a request of another version is for the gate to refuse
		}
	}
	r, ok := s.gate.Admit(s.now, from, datagram)
	if !ok {
		return
	}
	if refusal := s.refusal(&r); refusal != nil {
		s.gate.Answer(r, refusal)
		return
	}
	switch m := r.Message.(type) {
	case *wire.Lookup:
		s.directory.Serve(s.now, r, m)
	case *wire.Attach:
		s.gate.Answer(r, s.attach(r, m))
	case *wire.Peer:
		s.gate.Answer(r, s.accept(r, m))
	case *wire.Survey:
		s.gate.Answer(r, s.survey(m))
	default:
		s.stats.Drops[packet.Stranger]++
	}
}

// refusal returns why a request that has passed the gate is not served, if it is not.
func (s *Switch) refusal(r *join.Request) *wire.Refusal {
	switch r.Message.(type) {
	case *wire.Lookup, *wire.Attach:
	case *wire.Peer:
		if r.Tenant != "" {
			return &wire.Refusal{Reason: "that is a tenant's key, and switches must share the one of --key-file"}
		}
	default:
		if r.Tenant != "" {
			return &wire.Refusal{Reason: "that is a tenant's key, and this takes the one of --key-file"}
		}
		return nil
	}
	return r.Unlike("the switch", s.Encrypt)
}
