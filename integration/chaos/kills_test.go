package main

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/harken/harken/integration/chaos/internal/service"
)

func TestKillsCoverEveryCombination(t *testing.T) {
	specs := killSpecs(rand.New(rand.NewPCG(1, 0)))
	distinct := func(specs []service.Spec, of func(service.Spec) string) int {
		seen := map[string]bool{}
		for _, s := range specs {
			seen[of(s)] = true
		}
		return len(seen)
	}
	mode := func(s service.Spec) string { return s.AckMode.String() }
	rest := func(s service.Spec) string { return fmt.Sprint(s.Workers, s.Ordering, s.Protocol) }
	if n := distinct(specs, func(s service.Spec) string { return mode(s) + rest(s) }); n != 8*4*3 {
		t.Errorf("the long run has %d combinations", n)
	}
	if modes, others := distinct(specs[:12], mode), distinct(specs[:12], rest); modes != 8 || others != 4*3 {
		t.Errorf("the short run has %d modes, and %d shapes and protocols", modes, others)
	}
}
