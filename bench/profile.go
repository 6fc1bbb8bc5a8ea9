package main

import (
	"bytes"
	"os"
	"runtime/pprof"
	"strings"

	"github.com/google/pprof/profile"
)

// profiled runs f under the CPU profiler, counts the samples into r, and keeps
// the profile at path unless that is empty.
func profiled(path string, r *result, f func() error) error {
	var data bytes.Buffer
	if err := pprof.StartCPUProfile(&data); err != nil {
		return err
	}
	err := f()
	pprof.StopCPUProfile()
	if err != nil {
		return err
	}
	p, err := profile.ParseData(data.Bytes())
	if err != nil {
		return err
	}
	for _, s := range p.Sample {
		r.Samples += s.Value[0]
		if inTelemetry(s) {
			r.TelemetrySamples += s.Value[0]
		}
	}
	if path == "" {
		return nil
	}
	return os.WriteFile(path, data.Bytes(), 0o644)
}

// inTelemetry looks at every frame of the stack, inlined ones included.
func inTelemetry(s *profile.Sample) bool {
	for _, location := range s.Location {
		for _, line := range location.Line {
			name := line.Function.Name
			if strings.Contains(name, "/harken/internal/telemetry.") || strings.HasPrefix(name, "go.opentelemetry.io/") {
				return true
			}
		}
	}
	return false
}
