package main

import (
	"context"
	"errors"
	"log"

	"github.com/harken/harken/integration/chaos/internal/check"
)

// An outcome is a trial that is over.
type outcome struct {
	*trial
	report check.Report
	err    error
}

// play runs body while the trial's topics exist and its journal is open.
func (t *trial) play(ctx context.Context, body func() (check.Report, error)) outcome {
	var r check.Report
	err := t.open(ctx)
	if err == nil {
		defer t.close(ctx)
		r, err = body()
	}
	return outcome{t, r, t.verdict(r, errors.Join(err, t.badExits))}
}

func logOutcome(o outcome) {
	if o.err != nil {
		log.Print("FAIL ", o.err)
		return
	}
	log.Printf("ok   %s (%v): %d kills, %d repeats", o.spec.Name, o.spec, o.kills, o.report.Repeated)
}
