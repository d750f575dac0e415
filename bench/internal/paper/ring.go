package paper

// A ring is the bandwidth-optimal allreduce on hosts alone: each of n chunks goes round twice less two
// steps, first gathering values and then handing out the sum.
//
// Ranks follow each other in the order of their hosts, so that the ring leaves each leaf once. Every packet is
// passed on the moment it arrives, without waiting for the rest of its chunk, by the emptiest link to a spine; and
// nothing is acknowledged.
type ring struct {
	*stage
	next    []node // by host
	awaited []int  // packets, by job
}

func newRing(s *stage) *ring {
	r := &ring{stage: s, next: make([]node, s.Hosts()), awaited: make([]int, len(s.jobs))}
	for _, hosts := range s.jobs {
		for i, host := range hosts {
			r.next[host] = hosts[(i+1)%len(hosts)]
		}
	}
	s.net.deliver = r.receive
	s.net.spray = true
	return r
}

func (r *ring) start() {
	for job, hosts := range r.jobs {
		n, elements := len(hosts), r.Bytes/elementSize
		for i, host := range hosts {
			chunk := elementSize * (elements*(i+1)/n - elements*i/n)
			for ; chunk > 0; chunk -= payload {
				r.awaited[job]++
				r.net.send(newFrame(host, r.next[host], modelFrame(min(chunk, payload)), job, 2*(n-1)))
			}
		}
	}
}

// receive takes a frame whose item is the steps that it has left.
func (r *ring) receive(f frame) {
	job := int(f.job)
	f.item--
	if f.item > 0 {
		f.from, f.to = f.to, r.next[f.to]
		r.net.send(f)
		return
	}
	r.awaited[job]--
	if r.awaited[job] == 0 {
		r.finish(job)
	}
}
