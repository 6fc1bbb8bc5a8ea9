// Package integration tests containers against a broker, through the public
// API only. The broker runs in process unless HARKEN_TEST_BROKERS names a cluster.
//
// Traces are written as in "A0 [A1 B0] C{A2,B1}": A1 is the delivery of offset 1
// of partition 0, brackets are a batch, and C{} is one commit request as the
// broker saw it. A "+" marks an offset with metadata, and a "!" a refusal.
package integration
