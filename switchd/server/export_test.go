package server

// Crowd does what the first shard's loop does when it has been busy.
func (s *Server) Crowd() { s.datapath.shards[0].loop.Do(s.datapath.shards[0].machine.Crowd) }
