package main

import (
	"context"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/harken/harken/listener"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The slow job, which is the first, here waits for all that succeed. So the example
// ends only if it holds up none of them.
func Example() {
	var others sync.WaitGroup
	others.Add(len(files) - 2)
	run(func(ctx context.Context, r *listener.Record) error {
		if r.Offset == 0 {
			others.Wait()
			return convert(ctx, r)
		}
		err := convert(ctx, r)
		if err == nil {
			others.Done()
		}
		return err
	})
	// Unordered output:
	// converted cat.png, from offset 1
	// converted dog.png, from offset 2
	// converted fox.png, from offset 4
	// converted owl.png, from offset 5
	// converted yak.png, from offset 6
	// converted film.mp4, from offset 0
	// dead letter empty.png: the file has no pixels
}
