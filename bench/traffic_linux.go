package main

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// eachConnection calls f with the bytes received on each open TCP connection of
// this process, or of a child. What cannot be read is passed over.
func eachConnection(pid int, f func(inode uint64, received int64)) {
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(process) }() // nothing was written
	entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	for _, e := range entries {
		number, _ := strconv.Atoi(e.Name())
		// A copy stays the same socket, even if its number is closed and used again.
		var fd int
		if pid == os.Getpid() {
			fd, err = unix.FcntlInt(uintptr(number), unix.F_DUPFD_CLOEXEC, 0)
		} else {
			fd, err = unix.PidfdGetfd(process, number, 0)
		}
		if err != nil {
			continue
		}
		var stat unix.Stat_t
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && unix.Fstat(fd, &stat) == nil {
			f(stat.Ino, int64(info.Bytes_received))
		}
		_ = unix.Close(fd)
	}
}
