package compare

import "slices"

// A lineup is the words of --contenders.
type lineup []string

func (o Options) lineup() lineup { return o.Contenders }

// variants are the --contenders that are Braid through switchd, doing something else than the peers do.
var variants = []string{"bfloat16", "reproducible", "encrypted", "fused", "unfused"}

// plain are the --contenders that are Braid doing what the peers do.
var plain = []string{"braid", "switched", "streamed", "direct", "udp", "tcp"}

func (l lineup) wants(contender string) bool { return slices.Contains(l, contender) }

func (l lineup) wantsCode(suffix string) bool {
	return slices.ContainsFunc(codes, func(code string) bool { return l.wants(code + suffix) })
}

func (l lineup) wantsAnyCode() bool { return l.wantsCode("") || l.wantsCode(directly) }

func (l lineup) inPieces() bool { return l.wants("fused") || l.wants("unfused") }

func (l lineup) needsLinks() bool {
	return l.wants("preload") || l.wants("switched") || l.wants("streamed") || l.wants("udp") || l.wants("tcp") || l.wantsAnyCode() || l.wantsVariant()
}

func (l lineup) wantsVariant() bool { return slices.ContainsFunc(variants, l.wants) }

// wantsSwitchd holds for a network with switches: on one host, Braid has none.
func (l lineup) wantsSwitchd() bool {
	return l.wants("braid") || l.wants("preload") || l.wants("switched") || l.wants("streamed") || l.wantsCode("") || l.wantsVariant()
}
