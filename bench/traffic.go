package main

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"
)

// A traffic counts the bytes that a process receives, in two ways that can each
// miss some. The kernel's count for a TCP connection ends with the connection,
// so what came after the last sample is lost. The count of bytes read by the
// process is never lost, but leaves out recvmsg, which librdkafka uses. The larger
// of the two is taken. Without Linux, both are zero.
type traffic struct {
	pid        int
	readBefore int64
	done       chan struct{}
	watcher    sync.WaitGroup

	mu       sync.Mutex
	read     int64
	received map[uint64]int64 // by the socket's inode
}

func newTraffic(pid int) *traffic {
	return &traffic{pid: pid, readBefore: bytesRead(pid), done: make(chan struct{}), received: map[uint64]int64{}}
}

// watch takes samples until stop is called.
func (t *traffic) watch(interval time.Duration) {
	t.watcher.Go(func() {
		tick := time.NewTicker(interval)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				t.sample()
			case <-t.done:
				return
			}
		}
	})
}

func (t *traffic) sample() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.read = max(t.read, bytesRead(t.pid)-t.readBefore)
	eachConnection(t.pid, func(inode uint64, received int64) {
		t.received[inode] = max(t.received[inode], received)
	})
}

// stop takes a last sample, and returns the count.
func (t *traffic) stop() int64 {
	close(t.done)
	t.watcher.Wait()
	t.sample()
	var received int64
	for _, n := range t.received {
		received += n
	}
	return max(received, t.read)
}

func bytesRead(pid int) int64 { return procNumber(pid, "io", "rchar:") }

// procNumber returns the number after label in one of a process's files in /proc,
// or zero if there is none.
func procNumber(pid int, file, label string) (n int64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	_, rest, _ := strings.Cut(string(text), label)
	_, _ = fmt.Sscan(rest, &n)
	return n
}
