// Package repotest has only tests. They hold the rules of the source tree: which package may import which,
// that protocol logic does no I/O, that the library stays light, which names are exported, and that the
// header of an if or a switch hides no step.
package repotest
