package changes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/harken/harken/cmd/harken/internal/deadletter"
	"github.com/harken/harken/cmd/harken/internal/dlt"
)

const (
	previewsAtOnce = 2
	replaysAtOnce  = 4
	// examples is how many letters, and how many destinations, a Replay names.
	examples = 20
)

// A Stage is how far a replay has come.
type Stage string

// The stages. A replay may be Stopped or Failed while it is planned, or while it is sent.
const (
	Planning Stage = "planning"
	Planned  Stage = "planned"
	Sending  Stage = "sending"
	Finished Stage = "finished"
	Stopped  Stage = "stopped"
	Failed   Stage = "failed"
)

// A Request says what a replay is of, for the log and for whoever confirms it.
type Request struct {
	Topic string
	// Conditions say in words which of its letters are selected. There are none for all.
	Conditions []string
	// AsGroup is the group for the letters that name none, or "".
	AsGroup string
	// Again is the URL that plans the same replay anew.
	Again string
}

// A Replay is the plan of a replay and, once that is confirmed, its progress.
type Replay struct {
	Request
	ID    string
	Stage Stage
	Err   error // if it has Failed

	Plan Plan
	// The rest is zero until it is confirmed.
	By       Author
	At       time.Time
	Progress dlt.Counts
}

// Confirmed reports whether sending has ever begun.
func (r Replay) Confirmed() bool { return !r.At.IsZero() }

// Busy reports whether the replay is being planned or sent.
func (r Replay) Busy() bool { return r.Stage == Planning || r.Stage == Sending }

// A Plan is what a preview has found so far.
type Plan struct {
	dlt.Counts
	// Letters are the first that would be sent, and Destinations the first that they go to.
	Letters      []deadletter.Entry
	Destinations []Destination
	// Elsewhere counts the letters that go to none of the Destinations.
	Elsewhere int
	// NoSource and NoGroup count the letters that have those defects.
	NoSource, NoGroup int
}

// A Destination is a source topic, and the group that letters are marked for.
type Destination struct {
	Topic, Group string
	Letters      int
}

type replayJob struct {
	Replay
	replay *dlt.Replay
	stop   context.CancelFunc // ends what it is busy with
}

// Plan starts the preview of a replay, and returns the id of its Replay. It changes nothing.
func (r *Runner) Plan(replay *dlt.Replay, request Request) (id string) {
	ctx, stop := context.WithCancel(r.ctx)
	job := &replayJob{Replay: Replay{Request: request, ID: newID(), Stage: Planning}, replay: replay, stop: stop}
	r.locked(func() {
		r.forgetOldest(func(old *replayJob) bool { return !old.Confirmed() })
		r.replays = append(r.replays, job)
		r.spawn(func() {
			defer stop()
			r.preview(ctx, job)
		})
	})
	return job.ID
}

// forgetOldest makes room for one more replay of a kind. The lock must be held.
func (r *Runner) forgetOldest(ofKind func(*replayJob) bool) {
	kind := slices.DeleteFunc(slices.Clone(r.replays), func(job *replayJob) bool { return !ofKind(job) })
	if len(kind) >= Remembered {
		kind[0].stop()
		r.replays = slices.DeleteFunc(r.replays, func(job *replayJob) bool { return job == kind[0] })
	}
}

func (r *Runner) preview(ctx context.Context, job *replayJob) {
	var counts dlt.Counts
	err := r.previews.Acquire(ctx, 1)
	if err == nil {
		counts, err = job.replay.Preview(ctx, planner{r, job})
		r.previews.Release(1)
	}
	r.locked(func() {
		job.Plan.Counts = counts
		job.end(ctx, Planned, err)
	})
}

func (job *replayJob) end(ctx context.Context, success Stage, err error) {
	switch {
	case err == nil:
		job.Stage = success
	case ctx.Err() != nil && onlyCanceled(err):
		job.Stage = Stopped
	default:
		job.Stage, job.Err = Failed, err
	}
}

// onlyCanceled is false for a cancellation that is joined with a failure, such as that of the last batch.
func onlyCanceled(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !onlyCanceled(err) })
	}
	return errors.Is(err, context.Canceled)
}

// ErrUnknown is the error for a replay that is not remembered.
var ErrUnknown = errors.New("this replay is not known; the console remembers the latest plans, until it ends")

// Start sends the letters of a plan. It does nothing if that has been done already.
func (r *Runner) Start(id string, by Author) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	job := r.job(id)
	switch {
	case job == nil:
		return ErrUnknown
	case job.Confirmed():
		return nil
	case job.Stage != Planned:
		return errors.New("the plan is not complete, so it cannot be confirmed")
	}
	if err := r.checkRoom(job.Topic); err != nil {
		return err
	}
	r.forgetOldest(func(old *replayJob) bool { return old.Confirmed() && !old.Busy() })
	ctx, stop := context.WithCancel(r.ctx)
	job.Stage, job.By, job.At, job.stop = Sending, by, time.Now(), stop
	r.log.Info("replay confirmed", "id", id, "by", by.Name, "from", by.Address, "topic", job.Topic, "conditions", job.Conditions, "as_group", job.AsGroup, "letters", job.Plan.Sent)
	r.spawn(func() {
		defer stop()
		r.send(ctx, job)
	})
	return nil
}

func (r *Runner) checkRoom(topic string) error {
	sending := slices.DeleteFunc(slices.Clone(r.replays), func(job *replayJob) bool { return job.Stage != Sending })
	if slices.ContainsFunc(sending, func(job *replayJob) bool { return job.Topic == topic }) {
		return fmt.Errorf("another replay of %q is under way, and two at once could send a letter twice; wait for it, or stop it", topic)
	}
	if len(sending) >= replaysAtOnce {
		return fmt.Errorf("%d replays are under way, which is the limit; wait for one, or stop it", replaysAtOnce)
	}
	return nil
}

func (r *Runner) send(ctx context.Context, job *replayJob) {
	counts, err := job.replay.Execute(ctx, tracker{r, job})
	r.hooks.OnReplay(job.Topic)
	r.mu.Lock()
	defer r.mu.Unlock()
	job.Progress = counts
	log := r.log.With("id", job.ID, "by", job.By.Name, "topic", job.Topic, "sent", counts.Sent)
	if job.end(ctx, Finished, err); job.Stage == Failed {
		log.Error("replay failed", "error", err)
	} else {
		log.Info("replay " + string(job.Stage))
	}
}

// Stop ends a preview at once, and a replay after the batch under way.
func (r *Runner) Stop(id string, by Author) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	job := r.job(id)
	if job == nil {
		return ErrUnknown
	}
	if job.Stage == Sending {
		r.log.Info("replay told to stop", "id", id, "by", by.Name, "from", by.Address)
	}
	job.stop()
	return nil
}

// Replay returns a copy of a replay.
func (r *Runner) Replay(id string) (Replay, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	job := r.job(id)
	if job == nil {
		return Replay{}, ErrUnknown
	}
	replay := job.Replay
	replay.Plan.Destinations = slices.Clone(replay.Plan.Destinations)
	return replay, nil
}

func (r *Runner) job(id string) *replayJob {
	if i := slices.IndexFunc(r.replays, func(job *replayJob) bool { return job.ID == id }); i >= 0 {
		return r.replays[i]
	}
	return nil
}
