// Package topics tests containers whose topics are deleted, created again or
// forbidden, through the public API and against a broker.
package topics
