package main

import "testing"

func TestFlagsThatWouldBeMisreadAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"--memory 256":      "give a unit, as in 256MiB",
		"--max-jobs 0":      "at least 1",
		"--max-ranks 0":     "at least 1",
		"--max-join-rate 0": "at least 1",
	} {
		refuses(t, "--listen 127.0.0.1:0 "+args, want)
	}
}
