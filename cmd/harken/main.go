// Harken is the operator's command for Kafka consumers. It shows lag, commits
// and records, gives orders to running containers, resets offsets, and lists and
// replays dead letters. Run "harken help" for its use.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/harken/harken/cmd/harken/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean end; the second ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}
