package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/harken/harken/cmd/harken/internal/cluster"
	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/display"
	"github.com/harken/harken/cmd/harken/internal/dlt"
)

// terminalRows is how many letters a replay lists on a terminal.
const terminalRows = 20

func (a *app) replayCommand() *cobra.Command {
	var (
		s       dlt.Selection
		asGroup string
		execute bool
	)
	cmd := &cobra.Command{
		Use:   "replay --topic TOPIC",
		Short: "Send dead letters back to their source topic",
		Long: `List the dead letters that a replay would send back to their source topic, and
with --execute send them. Each is marked for the group in which it failed, and
Harken containers of other groups pass over it. Other consumers do not.

A replay stops at the end that it saw when it began. It leaves out letters that
an earlier replay sent, whatever that one's filters were, so after an
interruption just run it again.`,
		Example: `  harken dlt replay --brokers localhost:9092 --topic orders-dlt --group billing
  harken dlt replay --config client.properties --topic orders-dlt --error timeout --execute`,
	}
	addSelectionFlags(cmd, &s)
	cmd.Flags().BoolVar(&execute, "execute", false, "send the letters")
	cmd.Flags().StringVar(&asGroup, "as-group", "", "the `group` to mark letters for if they name none")
	return a.leaf(cmd, func(ctx context.Context, c *cluster.Cluster) error {
		replay, err := dlt.NewReplay(ctx, c, s, asGroup)
		if err != nil {
			return err
		}
		p := replayPrinter{app: a, execute: execute, list: letterList{app: a}, brief: isTerminal(a.stdout) && !a.json, reported: time.Now()}
		return p.run(ctx, c, replay)
	}, "topic")
}

// A replayPrinter tells the operator how one run of "dlt replay" is going.
type replayPrinter struct {
	*app
	execute bool
	list    letterList
	brief   bool // only terminalRows letters are listed

	listed, named int // of the letters that were sent, and passed over
	reported      time.Time
}

func (p *replayPrinter) run(ctx context.Context, c *cluster.Cluster, replay *dlt.Replay) error {
	p.note("warning: %s", dlt.ReplayWarning)
	run := replay.Preview
	if p.execute {
		run = replay.Execute
	}
	counts, err := run(ctx, p)
	err = errors.Join(err, p.list.flush())

	outcome := "replayed " + display.Count(counts.Sent, "dead letter")
	if !p.execute {
		outcome = "nothing was changed; add --execute to replay " + display.Count(counts.Sent, "dead letter")
	}
	if counts.Already > 0 {
		outcome += fmt.Sprintf(" (left out: %d replayed before)", counts.Already)
	}
	p.note("%s", outcome)
	switch {
	case err != nil && p.execute:
		p.note("the replay is not complete; run the command again to go on")
	case err == nil && counts.Unusable > 0 && counts.Seen.Ordinary():
		return counts.Seen.WrongTopic(ctx, c, replay.Topic())
	case err == nil && counts.Unusable > 0:
		return fmt.Errorf("%s cannot be replayed, for the reasons above", display.Count(counts.Unusable, "dead letter"))
	}
	return err
}

func (p *replayPrinter) PassedOver(l deadletter.Letter, why dlt.Defect) {
	const mostNamed = 20
	advice := ""
	if why == dlt.NoGroup {
		advice = "; give that with --as-group"
	}
	if p.named++; p.named <= mostNamed {
		p.note("passing over partition %d offset %d: %s%s", l.Partition, l.Offset, why, advice)
	}
}

func (p *replayPrinter) Sent(l deadletter.Letter) (err error) {
	switch p.listed++; {
	case p.listed <= terminalRows || !p.brief:
		err = p.list.add(l)
	case p.listed == terminalRows+1:
		err = p.list.flush()
		p.note("listing only the first %d; 'harken dlt list', or a pipe, shows all", terminalRows)
	}
	return err
}

func (p *replayPrinter) Progressed(c dlt.Counts) {
	if (p.execute || p.brief) && time.Since(p.reported) >= time.Second {
		p.reported = time.Now()
		verb := "found"
		if p.execute {
			verb = "replayed"
		}
		p.progress("%s %d so far; read %d of %d offsets (%d%%)", verb, c.Sent, c.Read, c.Offsets, 100*c.Read/c.Offsets)
	}
}
