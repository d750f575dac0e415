// Package poll waits for descriptors and a timer at once.
//
// One goroutine calls Run. The other methods of a Set may be called from any, one at a time.
package poll

// Events is what a descriptor is watched for.
type Events uint8

// The events. A descriptor that has failed counts as both.
const (
	Readable Events = 1 << iota
	Writable
)
