// Package shoppb holds the Protobuf messages of the tests. scripts/schema-records generates it.
package shoppb
