package layer

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/braid-collectives/braid/wire"
)

// String describes the packet in one line. It shows no elements, cookies or tokens, and counts the operations of data and
// repairs from 1, as errors do.
func (b *Braid) String() string {
	head := b.Kind.Name()
	switch {
	case b.Kind.Handshake():
	case b.Sender.Switch:
		head += " from switch"
	default:
		head += fmt.Sprint(" from rank ", b.Sender.Rank)
	}
	if b.Sender.Shard != 0 {
		head += fmt.Sprint(", shard ", b.Sender.Shard)
	}
	switch {
	case b.Damage != nil:
		return fmt.Sprintf("%s: %v, %d bytes", head, b.Damage, len(b.packet))
	case b.Sealed:
		return fmt.Sprintf("%s: sealed, %d bytes", head, len(b.packet))
	case b.isData():
		return head + ": " + describeData(&b.Data)
	case b.Kind == wire.KindAck:
		return head + ": " + describeAck(&b.Ack)
	case b.Kind == wire.KindNumbering:
		return head + ": " + describeNumbering(&b.Numbering)
	case b.Kind == wire.KindPiece:
		return fmt.Sprintf("%s: %d of %d, of packet %08x, which has %d bytes", head, b.Piece.Index+1, b.Piece.Count, b.Piece.ID, b.Piece.Length)
	case b.Kind == wire.KindSegment:
		s := &b.Segment
		return fmt.Sprintf("%s: %d of %d, of a frame that has %d bytes, seq %d qp %d", head, s.Index+1, s.Count, s.Length, s.Seq, s.QP)
	}
	return strings.TrimSuffix(head+": "+describeMessage(b.Message), ": ")
}

// describeOperation leaves out of the count the two operations that set up an epoch.
func describeOperation(number wire.Operation) string {
	const setup = 2
	if number < setup {
		return fmt.Sprint("setup op ", number)
	}
	return fmt.Sprint("op ", number-setup+1)
}

func describeData(d *wire.Data) string {
	whose := "of"
	if d.Kind == wire.KindResult {
		whose = "for"
	}
	text := fmt.Sprintf("%s (%v) block %d %s %v, leader %d, seq %d qp %d, %d bytes",
		describeOperation(d.Operation), d.Signature, d.Block, whose, d.Ranks, d.Leader, d.Seq, d.QP, len(d.Payload))
	if d.Wide {
		text += " wide"
	}
	if d.Short {
		text += ", short"
	}
	if d.Shared {
		text += ", shared"
	}
	if d.Level != 0 {
		text += fmt.Sprint(", level ", d.Level)
	}
	return text
}

func describeAck(a *wire.Ack) string {
	text := fmt.Sprintf("next %d", a.Next)
	for _, r := range a.Ranges[:a.Count] {
		text += fmt.Sprintf(" +%d-%d", a.Next+wire.Seq(r.Start), a.Next+wire.Seq(r.End)-1)
	}
	text += fmt.Sprintf(", credit %d, delay %v", a.Credit, a.Delay)
	if a.Marked > 0 {
		text += fmt.Sprintf(", %d marked", a.Marked)
	}
	return text
}

func describeNumbering(r *wire.Numbering) string {
	text := fmt.Sprintf("%d packets from shared seq %d", r.Packets, r.Run)
	for _, s := range r.Recipients[:r.Count] {
		text += fmt.Sprintf(", rank %d seq %d qp %d", s.Rank, s.First, s.QP)
	}
	return text
}

func describeMessage(message wire.Message) string {
	switch m := message.(type) {
	case *wire.Flood: // the keys of its records hold tokens
		return fmt.Sprintf("seq %d, %d records", m.Seq, len(m.Records))
	case *wire.Repair:
		return fmt.Sprintf("%s block %d, datagrams %#x, partials %v", describeOperation(m.Operation), m.Block, m.Datagrams, m.Partials)
	}
	return describeFields(reflect.ValueOf(message).Elem())
}

// describeFields leaves out what is zero, but for ranks.
func describeFields(v reflect.Value) string {
	var fields []string
	for field, value := range v.Fields() {
		if field.IsExported() && (!value.IsZero() || field.Type == reflect.TypeFor[wire.Rank]()) {
			fields = append(fields, strings.ToLower(field.Name)+"="+describeValue(value))
		}
	}
	return strings.Join(fields, " ")
}

func describeValue(v reflect.Value) string {
	switch value := v.Interface().(type) {
	case wire.Token:
		return value.Tag()
	case wire.Nonce:
		return fmt.Sprintf("%016x", uint64(value))
	case fmt.Stringer:
		return value.String()
	}
	switch v.Kind() {
	case reflect.String:
		return fmt.Sprintf("%q", v.String())
	case reflect.Pointer:
		return describeValue(v.Elem())
	case reflect.Struct:
		return "{" + describeFields(v) + "}"
	case reflect.Slice:
		items := make([]string, v.Len())
		for i := range items {
			items[i] = describeValue(v.Index(i))
		}
		return "[" + strings.Join(items, " ") + "]"
	}
	return fmt.Sprint(v.Interface())
}
