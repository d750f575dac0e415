package wire_test

import (
	"fmt"
	"log"

	"github.com/braid-collectives/braid/wire"
)

// Rank 2 of four sends its values for a sum of three bytes, and a switch reads them.
func Example() {
	const ranks = 4
	hop := wire.HopHeader{Sender: wire.Sender{Token: wire.Key("the job's key").Token(1), Rank: 2}, Seq: 40}
	label := wire.Label{
		Kind:      wire.KindPartial,
		Signature: wire.Signature{Collective: wire.AllReduce, Op: wire.Sum, Type: wire.Uint8, Count: 3},
		Width:     1024,
		Leader:    1,
		Ranks:     wire.Only(2),
	}
	values := []byte{10, 20, 30}
	datagram := wire.AppendData(nil, ranks, &hop, &label, values, wire.PayloadCRC(values))

	var partial wire.Data
	if err := partial.Parse(datagram); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%v: %v from %v, for rank %d\n", partial.Signature, partial.Payload, partial.Ranks, partial.Leader)

	datagram[len(datagram)-1]++
	fmt.Println(partial.Parse(datagram))
	// Output:
	// Sum on 3 uint8: [10 20 30] from rank 2, for rank 1
	// wrong checksum
}

// Anyone can read a handshake packet. Only the key tells whether to believe it.
func ExampleParseHandshake() {
	key := wire.Key("the job's key")
	datagram := key.AppendHandshake(nil, wire.Handshake{Nonce: 7, Message: &wire.Lookup{Job: "train"}})

	request, err := wire.ParseHandshake(datagram)
	if err != nil {
		log.Fatal(err)
	}
	if lookup, ok := request.Message.(*wire.Lookup); ok {
		fmt.Println(lookup.Job, key.Signed(datagram), wire.Key("another key").Signed(datagram))
	}
	// Output: train true false
}
