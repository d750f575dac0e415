package layer_test

import (
	"fmt"

	"github.com/google/gopacket"

	"github.com/braid-collectives/braid/wire"
	"github.com/braid-collectives/braid/wire/layer"
)

// A capture shows two packets that were sent in one batch as one UDP payload. Each becomes a layer.
func Example() {
	var payload []byte
	for block := range wire.Block(2) {
		values := []byte{1, 2, 3, 4}
		label := wire.Label{
			Kind:      wire.KindPartial,
			Signature: wire.Signature{Collective: wire.AllReduce, Op: wire.Sum, Type: wire.Uint8, Count: 8},
			Block:     block,
			Width:     4,
			Ranks:     wire.Only(2),
		}
		payload = wire.AppendData(payload, 4, &wire.HopHeader{Sender: wire.Sender{Rank: 2}}, &label, values, wire.PayloadCRC(values))
	}

	for _, l := range gopacket.NewPacket(payload, layer.LayerTypeBraid, gopacket.Default).Layers() {
		if p, ok := l.(*layer.Braid); ok && p.HasData() {
			fmt.Printf("%s from rank %d: block %d of %v\n", p.Kind.Name(), p.Sender.Rank, p.Data.Block, p.Data.Signature)
		}
	}
	// Output:
	// Partial from rank 2: block 0 of Sum on 8 uint8
	// Partial from rank 2: block 1 of Sum on 8 uint8
}
