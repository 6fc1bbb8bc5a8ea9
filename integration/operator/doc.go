// Package operator tests what the person who runs a container sees of it: its
// log, its status, its probes and the errors that end it.
package operator
