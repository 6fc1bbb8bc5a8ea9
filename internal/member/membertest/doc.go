// Package membertest holds the tests that run real containers, with all their
// goroutines, on the cluster of package fakedriver and the clock of
// testing/synctest. They use only the public API.
//
// TestHistories runs seeded histories and holds them to docs/guarantees.md. The
// other tests each script one case.
package membertest
