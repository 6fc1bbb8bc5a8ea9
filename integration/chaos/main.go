// Chaos tests Harken's promises with real processes on real servers, which it
// starts on loopback and removes again. It needs Linux, Java and PostgreSQL.
//
//	go run ./integration/chaos          # everything, for about 20 minutes
//	go run ./integration/chaos -short   # a slice of all but the soak
//	go run ./integration/chaos kills    # one run
//
// The runs are:
//
//	kills  Every ack mode, ordering and rebalance protocol on three brokers, under
//	       SIGKILL, SIGSTOP, broker restarts, moved coordinators and bad
//	       connections. Nothing may be lost or out of order, and the repeats
//	       after each kill must be within the bound of its ack mode. Groups with
//	       Concurrency, retry topics or late acks are held to no such bound.
//	once   Pipelines with transactions and ledgers on pgstore, under SIGKILL,
//	       SIGSTOP and restarts of PostgreSQL. Nothing may be lost or repeated.
//	       The same without those features must show repeats.
//	outages
//	       The whole cluster is cut off or crashes, for longer than sessions and
//	       transactions last. No Run may end, nothing may be lost, and no
//	       transactional output may be repeated.
//	share  Share groups of three processes, on franz-go, under SIGKILL and, with
//	       -restarts, broker restarts. Each record must be handled or be a dead
//	       letter. A group that acks before it works must lose records.
//	soak   Members join and leave within one process, whose goroutines, threads,
//	       descriptors and resident memory must stay flat.
//
// In every run, Run may return an error only if a stop's last commit fails.
//
// The seed fixes the settings, the faults and the record at which each strikes,
// but not the timing. After a violation the exit status is 1, and the journals
// and the consumers' logs are kept.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/harken/harken/integration/chaos/internal/servers"
)

// A harness is what the runs share.
type harness struct {
	seed     uint64
	short    bool
	restarts bool
	groups   int
	outages  int
	session  time.Duration
	soak     time.Duration
	brokers  string
	dir      string // for journals and logs
	id       string // makes names unique on a cluster that is used again
}

func main() {
	if text := os.Getenv(roleVariable); text != "" {
		os.Exit(child(text))
	}
	h := &harness{id: strconv.FormatInt(time.Now().UnixMilli(), 36)}
	flag.Uint64Var(&h.seed, "seed", 1, "chooses the settings and the faults")
	flag.BoolVar(&h.short, "short", false, "run a slice of each, and no soak unless it is named")
	flag.BoolVar(&h.restarts, "restarts", false, "run share on three brokers, which are killed and restarted in turn")
	flag.IntVar(&h.groups, "groups", 14, "how many groups are killed side by side")
	flag.DurationVar(&h.session, "session", 2*time.Second, "the consumers' session timeout, from 1s; raise it on a busy machine")
	flag.IntVar(&h.outages, "outages", 0, "how many outages there are (default 20, or 1 with -short)")
	flag.DurationVar(&h.soak, "soak", 20*time.Minute, "how long the soak lasts")
	flag.StringVar(&h.brokers, "brokers", "", "a test cluster's `host:port,...` for all runs but kills, which otherwise start their own")
	limit := flag.Duration("timeout", time.Hour, "fail if the runs take longer")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: chaos [flags] [kills] [once] [outages] [share] [soak]")
		flag.PrintDefaults()
	}
	flag.Parse()
	runs := flag.Args()
	unknown := func(run string) bool {
		return !slices.Contains([]string{"kills", "once", "outages", "share", "soak"}, run)
	}
	if slices.ContainsFunc(runs, unknown) || h.groups < 1 || h.outages < 0 || h.session < time.Second {
		flag.Usage()
		os.Exit(2)
	}
	if len(runs) == 0 {
		if runs = []string{"kills", "once", "outages", "share"}; !h.short {
			runs = append(runs, "soak")
		}
	}
	if h.brokers != "" && (slices.Contains(runs, "kills") || h.restarts) {
		fmt.Fprintln(os.Stderr, "chaos: kills and -restarts restart brokers and so need their own; with -brokers, name once, outages, share or soak")
		os.Exit(2)
	}
	log.SetFlags(log.Ltime)
	start := time.Now()
	if err := h.run(runs, *limit); err != nil {
		fmt.Printf("\n%v\n\nFAIL with seed %d; journals and logs are in %s\n", err, h.seed, h.dir)
		os.Exit(1)
	}
	fmt.Printf("\nPASS with seed %d in %v\n", h.seed, since(start))
}

func since(t time.Time) time.Duration { return time.Since(t).Round(time.Second) }

func (h *harness) run(runs []string, limit time.Duration) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if h.dir, err = os.MkdirTemp("", "harken-chaos"); err != nil {
		return err
	}
	var soak sync.WaitGroup
	var soakErr error
	if slices.Contains(runs, "soak") {
		soak.Go(func() { soakErr = h.runSoak(ctx) })
	}
	err = h.runOnCluster(ctx, runs)
	soak.Wait()
	if err = errors.Join(err, soakErr); err != nil {
		return err
	}
	return os.RemoveAll(h.dir)
}

func (h *harness) runOnCluster(ctx context.Context, runs []string) (err error) {
	named := func(run string) bool { return slices.Contains(runs, run) }
	kills, once, outages, share := named("kills"), named("once"), named("outages"), named("share")
	brokers := 3
	if !kills && !once && (!share || !h.restarts) {
		if brokers = 1; !outages && !share {
			return nil
		}
	}
	k, err := h.kafka(brokers, h.session)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, k.Close()) }()
	if kills {
		err = h.runKills(ctx, k)
	}
	if once && ctx.Err() == nil {
		err = errors.Join(err, h.runOnce(ctx, k))
	}
	if share && ctx.Err() == nil {
		err = errors.Join(err, h.runShare(ctx, k))
	}
	if outages && ctx.Err() == nil {
		err = errors.Join(err, h.runOutages(ctx, k))
	}
	return errors.Join(err, ctx.Err())
}

// kafka returns the cluster that the user gave, or else starts one.
func (h *harness) kafka(brokers int, session time.Duration) (*servers.Kafka, error) {
	if h.brokers != "" {
		return servers.AttachKafka(h.brokers)
	}
	log.Printf("starting a cluster of %d", brokers)
	return servers.StartKafka(brokers, session)
}

// random returns the generator of one part of a run, whatever the others draw.
func (h *harness) random(part int) *rand.Rand { return rand.New(rand.NewPCG(h.seed, uint64(part))) }

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)))
}
