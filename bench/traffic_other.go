//go:build !linux

package main

// eachConnection finds no connections: their bytes are counted only on Linux.
func eachConnection(int, func(inode uint64, received int64)) {}
