// Package repotest has only tests. They hold the rules of the source tree: which package may import which,
// that protocol logic does no I/O, that the library stays light, and which names are exported.
package repotest
