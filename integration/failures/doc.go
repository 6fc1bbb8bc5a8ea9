// Package failures tests retries, recovery, dead letters and retry topics
// through the public API, against a broker.
package failures
