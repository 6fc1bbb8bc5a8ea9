// Decoding measures the decoders of listener/schema against their bare codecs. It needs
// no broker; docs/performance.md gives the method.
//
// It fails if a decoder does not read what was written. A missed target is only reported.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"testing"
	"time"

	"github.com/harken/harken/listener/schema/schematest"
)

// target is the least share of the bare codec's speed.
const target = 0.9

func main() {
	// With one thread, neither side's garbage is collected for free on another core.
	runtime.GOMAXPROCS(1)
	if err := run(context.Background(), os.Args[1:], os.Stdout); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "decoding:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) (err error) {
	f := flag.NewFlagSet("decoding", flag.ContinueOnError)
	rounds := f.Int("rounds", 2001, "rounds of each format")
	records := f.Int("records", 500, "records that each side decodes in a round")
	profile := f.String("cpuprofile", "", "write a CPU profile of both sides to this `file`")
	if err := f.Parse(args); err != nil {
		return err
	}
	if *rounds < 1 || *records < 1 || f.NArg() > 0 {
		return errors.New("-rounds and -records must be positive, and there are no arguments")
	}
	server := schematest.Start()
	defer server.Close()
	all, err := contests(ctx, server.Client())
	if err != nil {
		return err
	}
	if *profile != "" {
		file, failed := os.Create(*profile)
		if failed != nil {
			return failed
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	fmt.Fprintf(out, "| Format | Payload, bytes | Bare, ns | Harken, ns | Allocations, bare and Harken | Speed against bare | Quartiles | At least %v× |\n", target)
	fmt.Fprintln(out, "|---|--:|--:|--:|--:|--:|--:|---|")
	for _, c := range all {
		if err := c.measure(out, *rounds, *records); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

// measure prints the contest's row.
func (c contest) measure(out io.Writer, rounds, records int) error {
	sides := [2]func() error{c.bare, c.harken}
	var nanos [2][]float64
	var ratios []float64
	for round := range rounds {
		for turn := range sides {
			side := (round + turn) % len(sides)
			began := time.Now()
			for range records {
				if err := sides[side](); err != nil {
					return err
				}
			}
			nanos[side] = append(nanos[side], float64(time.Since(began))/float64(records))
		}
		ratios = append(ratios, nanos[0][round]/nanos[1][round])
	}
	verdict := "met"
	if quartile(ratios, 2) < target {
		verdict = "**missed**"
	}
	_, err := fmt.Fprintf(out, "| %s | %d | %.0f | %.0f | %.0f, %.0f | %.2f× | %.2f to %.2f | %s |\n", c.name, c.bytes,
		quartile(nanos[0], 2), quartile(nanos[1], 2), allocations(c.bare), allocations(c.harken),
		quartile(ratios, 2), quartile(ratios, 1), quartile(ratios, 3), verdict)
	return err
}

// quartile returns the nth of values; the second is the median.
func quartile(values []float64, n int) float64 {
	return slices.Sorted(slices.Values(values))[(len(values)-1)*n/4]
}

func allocations(decode func() error) float64 {
	return testing.AllocsPerRun(100, func() { _ = decode() }) // the rounds have checked it
}
