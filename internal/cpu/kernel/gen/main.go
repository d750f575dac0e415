// Command gen writes the amd64 assembly of package kernel. Run it with go generate.
//
// It is a module of its own so that programs that import Braid do not depend on avo.
package main

import asm "github.com/mmcloughlin/avo/build"

func main() {
	asm.ConstraintExpr("amd64,!purego")
	integers()
	floats()
	halves()
	sumsAVX512()
	tallies()
	codecs()
	asm.Generate()
}
