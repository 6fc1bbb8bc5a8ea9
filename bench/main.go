// Bench measures Harken against hand-written loops and Spring, on one broker
// and the same data. Run it in its own directory; docs/performance.md gives
// the method.
//
// It fails if a run loses, repeats or does not commit a record. A missed target
// is only reported.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	root, scenarios, brokers, postgres, profile, json string
	baseline                                          string
	driver                                            library // empty for both
	rounds                                            int
	size                                              size
	budget                                            time.Duration
	fake, spring, docs                                bool
}

func main() {
	becomeChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	o, err := parseOptions(args, progress)
	if err != nil {
		return err
	}
	plan, err := o.plan()
	if err != nil {
		return err
	}
	rs, err := loadResults(o.json)
	if err != nil {
		return err
	}
	shown := rs
	var failure error
	if len(plan) > 0 {
		if shown, failure = measureAll(ctx, o, plan, progress); len(shown) == 0 {
			return failure
		}
		maps.Copy(rs, shown)
	}
	fmt.Fprint(out, tables(shown, false))
	if o.json != "" && len(plan) > 0 {
		failure = errors.Join(failure, rs.save(o.json))
	}
	if o.docs && failure == nil {
		return writeDocs(filepath.Join(o.root, "docs"), rs)
	}
	return failure
}

func scenarioNames() (names []string) {
	for _, s := range scenarios(1) {
		names = append(names, s.name)
	}
	return names
}

func parseOptions(args []string, usage io.Writer) (o options, err error) {
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	f.SetOutput(usage)
	f.StringVar(&o.scenarios, "scenarios", "all", "all, none, or some of "+strings.Join(scenarioNames(), ","))
	f.StringVar((*string)(&o.driver), "driver", "", "run only this driver, franz-go or librdkafka, and leave out the other's loops")
	f.StringVar(&o.baseline, "baseline", "", "also run Harken on librdkafka from this `program`, a build of bench in another checkout")
	f.IntVar(&o.rounds, "rounds", 0, "rounds of each scenario; 0 means its own number, 1 to 5")
	f.Float64Var((*float64)(&o.size), "size", 1, "multiplies the records in each run")
	f.DurationVar(&o.budget, "budget", 13*time.Minute, "after the first round, start none that would end later than this")
	f.StringVar(&o.brokers, "brokers", "", "use these brokers instead of starting one with scripts/kafka")
	f.BoolVar(&o.fake, "kfake", false, "start kfake instead of Apache Kafka")
	f.StringVar(&o.postgres, "postgres", "", "use the server at this `URL` instead of starting one with scripts/postgres")
	f.BoolVar(&o.spring, "spring", true, "run the Spring peer, which needs Java 17 and Maven")
	f.StringVar(&o.profile, "cpuprofile", "", "write a CPU profile of Harken's last run to this `file`; needs one scenario and -driver")
	f.StringVar(&o.json, "json", "", "keep results in this `file`, replacing only the scenarios that are run")
	f.BoolVar(&o.docs, "docs", false, "rewrite the tables in docs/performance.md, and its chart, from -json")
	f.StringVar(&o.root, "root", "..", "the repository's root `directory`")
	if err := f.Parse(args); err != nil {
		return o, err
	}
	switch {
	case f.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: choose scenarios with -scenarios", f.Arg(0))
	case !(o.size > 0 && o.size <= 10):
		err = errors.New("-size must be above 0 and at most 10")
	case o.rounds < 0:
		err = errors.New("-rounds must not be negative")
	case o.driver != "" && !slices.Contains(libraries, o.driver):
		err = fmt.Errorf("unknown driver %q: choose franz-go or librdkafka", o.driver)
	case o.fake && o.brokers != "":
		err = errors.New("give -kfake or -brokers, not both")
	case o.json == "" && (o.docs || o.scenarios == "none"):
		err = errors.New("-docs and -scenarios none need -json")
	case o.profile != "" && o.json != "":
		err = errors.New("profiling slows Harken alone, so -cpuprofile cannot go with -json")
	case o.profile != "" && !slices.Contains(scenarioNames(), o.scenarios):
		err = errors.New("-cpuprofile needs one scenario, such as -scenarios default")
	case o.profile != "" && o.driver == "":
		err = errors.New("-cpuprofile needs one driver, such as -driver franz-go")
	case o.profile != "" && o.scenarios == "replay":
		err = errors.New("replay runs the harken command, which -cpuprofile cannot profile")
	case o.baseline != "":
		if _, err = exec.LookPath(o.baseline); err != nil {
			err = fmt.Errorf("-baseline needs the path of a bench program: %w", err)
		}
	}
	return o, err
}

// plan returns the chosen scenarios, adjusted by the other options.
func (o options) plan() (plan []scenario, err error) {
	known, chosen := scenarioNames(), strings.Split(o.scenarios, ",")
	switch o.scenarios {
	case "none":
		return nil, nil
	case "all":
		chosen = known
	}
	for _, name := range chosen {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown scenario %q: choose from %s", name, strings.Join(known, ","))
		}
	}
	for _, sc := range scenarios(o.size) {
		if !slices.Contains(chosen, sc.name) {
			continue
		}
		if o.rounds > 0 {
			sc.rounds = o.rounds
		}
		sc.sides = slices.DeleteFunc(sc.sides, o.leavesOut)
		if !sc.has(func(j job) bool { return j.Peer == harken && !j.Baseline }) {
			if o.scenarios == "all" {
				continue
			}
			return nil, fmt.Errorf("scenario %s does not run on %s: leave out -driver", sc.name, o.driver)
		}
		for i := range sc.sides {
			if s := &sc.sides[i]; s.name == on(o.driver) && o.profile != "" {
				s.job.Profile, s.job.ProfilePath = true, o.profile
			}
		}
		plan = append(plan, sc)
	}
	return plan, nil
}

func (o options) leavesOut(s side) bool {
	switch j := s.job; {
	case j.Baseline:
		return o.baseline == ""
	case j.Peer == spring:
		return !o.spring
	default:
		return o.driver != "" && j.library() != "" && j.library() != o.driver
	}
}
