// Package franz implements package driver on franz-go, which needs no cgo.
package franz

// Driver makes clients of franz-go.
type Driver struct{}
