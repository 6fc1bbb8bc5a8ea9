package errorhandler_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/harken/harken/errorhandler"
	"github.com/harken/harken/listener"
	"github.com/harken/harken/listener/listenertest"
)

func ExampleDeadLetter() {
	var rec listenertest.Recorder // stands in for the container
	err := errorhandler.DeadLetter{}.Recover(rec.Context(context.Background()), errorhandler.Failure{
		Record: &listener.Record{Topic: "orders", Value: []byte(`{"id":7}`)},
		Err:    errors.New("card declined"),
		Group:  "billing",
	})
	r := rec.Sent()[0]
	fmt.Printf("%s %s %v\n", r.Topic, r.Value, err)
	if letter, ok := errorhandler.ReadLetter(r.Headers); ok {
		fmt.Printf("%v@%d failed in %q: %q\n", letter.Origin, letter.Offset, letter.Group, letter.ErrorText)
	}
	// Output:
	// orders-dlt {"id":7} <nil>
	// orders-0@0 failed in "billing": "card declined"
}

// A recoverer of your own can choose among the others.
func ExampleRecovererFunc() {
	policy := errorhandler.Policy{
		Attempts: 3,
		Recover: errorhandler.RecovererFunc(func(ctx context.Context, f errorhandler.Failure) error {
			if _, ok := errors.AsType[*listener.DecodeError](f.Err); ok {
				return errorhandler.DeadLetter{Topic: "malformed"}.Recover(ctx, f)
			}
			return errorhandler.Stop(f.Err)
		}),
	}

	var rec listenertest.Recorder
	ctx, r := rec.Context(context.Background()), &listener.Record{Topic: "orders"}
	fmt.Println(policy.Recover.Recover(ctx, errorhandler.Failure{Record: r, Err: &listener.DecodeError{}}), rec.Sent()[0].Topic)
	fmt.Println(policy.Recover.Recover(ctx, errorhandler.Failure{Record: r, Err: errors.New("card declined")}))
	// Output:
	// <nil> malformed
	// stop requested: card declined
}
