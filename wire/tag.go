package wire

import "fmt"

// A Tag tells apart calls that come to the same operation. It is 0 for an operation that was called as such.
// In a Send or Recv it is the caller's own number, up to MaxMessageTag.
type Tag uint32

// The tags of the calls that are made of several operations. The first of those has the tag.
const (
	TagSplit Tag = iota + 1
	TagBroadcastBytes
	// TagFused is set on tensors that travel as one. The other bits are then a hash of their lengths.
	TagFused Tag = 1 << 31
)

// The tags of a collective whose parts differ in length.
const (
	tagUneven Tag = 1 << 30 // with 4 bits of collective, 4 of type and 16 of root
	tagFor    Tag = 1 << 29 // with the collective, and the rank that a part is for
	tagFrom   Tag = 1 << 28 // or is from
	tagFields Tag = 1<<24 - 1
)

// The tags of messages.
const (
	MaxMessageTag Tag = 1<<31 - 1
	AnyTag        Tag = 1<<32 - 1 // in a Recv
)

func (t Tag) collective() Collective { return Collective(t >> 20 & 15) }

// Uneven returns the signature of a call that is like s, but has parts of any lengths. What all ranks share of such a
// call is the sum of one word, which is 0 if they agree on those.
func (s Signature) Uneven() Signature {
	return Signature{Collective: AllReduce, Type: Uint64, Op: Sum, Count: 1, Tag: tagUneven | Tag(s.Collective)<<20 | Tag(s.Type)<<16 | Tag(s.Root)}
}

// Even undoes Uneven, but for the Count. Any other signature is returned as it is.
func (s Signature) Even() Signature {
	if s.Collective != AllReduce || s.Tag&^tagFields != tagUneven {
		return s
	}
	return Signature{Collective: s.Tag.collective(), Type: Type(s.Tag >> 16 & 15), Root: Rank(s.Tag)}
}

// PartFor returns the signature of the part that an Uneven call sends to a rank.
func (s Signature) PartFor(r Rank, bytes int) Signature { return s.part(tagFor|Tag(r), bytes) }

// PartFrom returns that of the part which it expects of a rank.
func (s Signature) PartFrom(r Rank, bytes int) Signature { return s.part(tagFrom|Tag(r), bytes) }

// part is Pairwise whatever the call, since it travels as a transfer.
func (s Signature) part(tag Tag, bytes int) Signature {
	even := s.Even()
	return Signature{Collective: AllToAll, Type: even.Type, Count: uint64(bytes / even.Type.Size()), Tag: tag | Tag(even.Collective)<<20}
}

// Fused reports whether a collective's tensors travel as one.
func (s Signature) Fused() bool { return s.Collective < Send && s.Tag >= TagFused }

// String gives the call as its maker would say it: "Sum on 1024 float32".
func (s Signature) String() string {
	switch even := s.Even(); {
	case s.Tag == 0:
		return s.operation()
	case s.Collective >= Send && s.Tag == AnyTag:
		return s.operation() + ", with any tag"
	case s.Collective >= Send:
	case s.Tag == TagSplit:
		return "Split"
	case s.Tag == TagBroadcastBytes:
		return fmt.Sprintf("BroadcastBytes from rank %d", s.Root)
	case s.Fused():
		return fmt.Sprintf("%s, fused from lengths with hash %08x", s.operation(), uint32(s.Tag-TagFused))
	case even != s && even.Rooted():
		return fmt.Sprintf("%vV of %v with root %d", even.Collective, even.Type, even.Root)
	case even != s:
		return fmt.Sprintf("%vV of %v", even.Collective, even.Type)
	case s.Tag&^tagFields == tagFor:
		return fmt.Sprintf("%vV with %d %v for rank %d", s.Tag.collective(), s.Count, s.Type, Rank(s.Tag))
	case s.Tag&^tagFields == tagFrom:
		return fmt.Sprintf("%vV with %d %v from rank %d", s.Tag.collective(), s.Count, s.Type, Rank(s.Tag))
	}
	return fmt.Sprintf("%s, with tag %d", s.operation(), s.Tag)
}
