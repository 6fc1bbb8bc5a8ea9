package main

import (
	"context"
	"log"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/harken/harken/integration/chaos/internal/servers"
	"github.com/harken/harken/internal/await"
	"github.com/harken/harken/internal/testing/wiretap"
)

// An injector causes faults of the cluster and of the network, and counts them.
type injector struct {
	moves, restarts, crashes atomic.Int64
	cuts, slowdowns          atomic.Int64
}

// disturbCluster moves coordinators and restarts brokers, one at a time, until
// faulting ends. What it has begun by then it completes, unless ctx ends.
func (in *injector) disturbCluster(ctx, faulting context.Context, k *servers.Kafka, rng *rand.Rand, pause time.Duration) error {
	for kill := true; await.Sleep(faulting, pause); kill = !kill {
		log.Print("moving the coordinators")
		if err := k.MoveCoordinators(ctx); err != nil {
			return err
		}
		in.moves.Add(1)
		if !await.Sleep(faulting, pause) {
			break
		}
		broker, count, doing := 1+rng.IntN(len(k.Brokers)), &in.restarts, "restarting"
		if kill {
			count, doing = &in.crashes, "killing and restarting"
		}
		log.Printf("%s broker %d", doing, broker)
		if err := k.Restart(ctx, broker, kill); err != nil {
			return err
		}
		count.Add(1)
	}
	return nil
}

// disturbNetwork cuts and slows one group's connections until ctx ends.
func (in *injector) disturbNetwork(ctx context.Context, p *wiretap.Proxy, session time.Duration, rng *rand.Rand) {
	for await.Sleep(ctx, between(rng, 2*session, 8*session)) {
		switch rng.IntN(4) {
		case 0:
			p.Cut()
			in.cuts.Add(1)
		case 1: // the longer ones outlast the session
			restore := p.Outage()
			await.Sleep(ctx, between(rng, session/4, session*3/2))
			restore()
			in.cuts.Add(1)
		case 2: // the broker takes a commit, and the client never hears of it
			f := p.Inject(wiretap.Rule{Kind: wiretap.KindCommit, Times: 1, DropAnswer: true})
			await.Sleep(ctx, 3*time.Second)
			f.Clear()
			in.cuts.Add(int64(f.Hits()))
		default:
			p.SetLatency(between(rng, 20*time.Millisecond, 150*time.Millisecond))
			await.Sleep(ctx, 3*time.Second)
			p.SetLatency(0)
			in.slowdowns.Add(1)
		}
	}
}
