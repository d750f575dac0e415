// Package wire defines Braid's packets, and appends and parses them. It is for dissectors and for other
// implementations; a trainer needs only client/allreduce. docs/protocol.md is the specification, and
// testdata/golden.txt holds an example of every packet.
//
// [Peek] tells a datagram's [Kind], and so how to read it:
//
//   - Partials and Results carry blocks of a tensor: [AppendData] and [Data], or [Reader] for many in a row.
//     Their [Label] says which operation, which blocks and whose values. Its [Signature] is the call that was made.
//   - [Ack], [Numbering] and [Piece] serve one hop, and each appends and parses itself.
//   - Handshake packets lead up to an epoch, and are signed: [Key.AppendHandshake] and [ParseHandshake].
//   - All others are control packets, between the members of an epoch and their switches: [AppendControl] and
//     [ParseControl].
//
// The first two are handled in place, without allocation. The last two have a [Message] as their body. Text and
// lists in one are cut, when it is written, to the limits of the specification.
package wire
