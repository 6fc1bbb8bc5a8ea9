// Package orderpb is the benchmark's order, as protoc-gen-go generates it.
package orderpb

//go:generate protoc --go_out=. --go_opt=paths=source_relative order.proto
