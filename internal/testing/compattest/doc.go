// Package compattest holds this tree to what the release of commit 15099eb promised: its files still open whole,
// and its examples build and run unchanged.
//
// That release wrote or accepted all that is in testdata, so none of it is ever regenerated. keys.json has the key
// that it read from each file of keys/, in hexadecimal. topology.json and doctor.json are what its switchd printed.
package compattest
