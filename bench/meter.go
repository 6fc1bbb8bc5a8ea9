package main

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

// A meter is the handler that every Go peer calls, and the clock around it.
type meter struct {
	job      job
	live     bool
	handled  atomic.Int64
	checksum atomic.Uint64
	first    time.Time
	delays   []time.Duration // only one worker times records
	traffic  *traffic
	result   result

	cpuBefore    time.Duration
	allocsBefore uint64
}

func newMeter(j job) *meter {
	m := &meter{job: j, live: j.live(), traffic: newTraffic(os.Getpid())}
	if j.Workload != latency && j.Workload != idle { // it would disturb what these measure
		m.traffic.watch(50 * time.Millisecond)
	}
	m.cpuBefore, m.allocsBefore = cpuTime(), allocations()
	return m
}

// handle does the job's work on one record, and returns how many have had it begun.
func (m *meter) handle(partition int32, offset int64, value []byte) int {
	n := int(m.handled.Add(1))
	if n == 1 {
		m.first = time.Now()
	}
	m.checksum.Add(fingerprint(partition, offset))
	if m.live {
		m.clock(n, value)
	}
	if m.job.Sleep > 0 {
		time.Sleep(m.job.Sleep)
	}
	return n
}

// clock asks for live records once the stored ones are read, and times them.
func (m *meter) clock(n int, value []byte) {
	switch stored := m.job.Data.Records; {
	case n == stored:
		fmt.Println(readyPrefix)
	case n > stored && m.job.Workload == latency:
		sent := time.Unix(0, int64(binary.BigEndian.Uint64(value)))
		m.delays = append(m.delays, time.Since(sent))
	}
}

// stop ends the measurement, with the time of the last commit.
func (m *meter) stop(at time.Time) {
	m.result.Elapsed = at.Sub(m.first)
	m.result.CPU = cpuTime() - m.cpuBefore
	m.result.Allocs = allocations() - m.allocsBefore
	m.result.Fetched = m.traffic.stop()
}

// watchIdle measures the process while nothing arrives.
func (m *meter) watchIdle() {
	time.Sleep(m.job.Window / 4) // for what follows the last record to end
	start, before := time.Now(), cpuTime()
	time.Sleep(m.job.Window)
	m.result.IdleShare = float64(cpuTime()-before) / float64(time.Since(start))
}

func (m *meter) report() result {
	r := m.result
	r.Handled, r.Checksum, r.PeakRSS = m.handled.Load(), m.checksum.Load(), peakRSS(os.Getpid())
	if r.PeakRSS == 0 {
		r.PeakRSS = usage().Maxrss // macOS counts in bytes
	}
	if len(m.delays) > 0 {
		warm := m.delays[len(m.delays)/10:]
		slices.Sort(warm)
		r.P99 = warm[(len(warm)*99+99)/100-1]
	}
	return r
}

func usage() (u syscall.Rusage) {
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		panic(err) // only bad arguments make it fail
	}
	return u
}

func cpuTime() time.Duration {
	u := usage()
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

func allocations() uint64 {
	var s runtime.MemStats
	runtime.ReadMemStats(&s)
	return s.Mallocs
}

// peakRSS is zero without /proc. On Linux, ru_maxrss starts at the parent's peak.
func peakRSS(pid int) int64 { return procNumber(pid, "status", "VmHWM:") << 10 }
