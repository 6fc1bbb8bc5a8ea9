// Package workers tests parallel handling, back-pressure and finished marks
// through the public API, against a broker.
package workers
