package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/harken/harken/integration/chaos/internal/check"
	"github.com/harken/harken/integration/chaos/internal/journal"
	"github.com/harken/harken/integration/chaos/internal/servers"
	"github.com/harken/harken/integration/chaos/internal/service"
)

const (
	partitions    = 6
	commitTimeout = 10 * time.Second
)

// settings is short for the tables of specs.
type settings = check.Settings

// A group is a consumer group or a share group, with its topics and its journal.
type group struct {
	spec       service.Spec
	kafka      *servers.Kafka
	keys       int
	partitions int32

	journal  *journal.Journal
	produced int
	refused  atomic.Pointer[error]
}

// newGroup fills in the parts of s that do not depend on the run.
func (h *harness) newGroup(k *servers.Kafka, name string, s service.Spec, keys int) *group {
	s.Name, s.Brokers, s.Session, s.CommitTimeout = name+"-"+h.id, k.Brokers, h.session, commitTimeout
	if s.Static { // a successor takes over at once, so only a freeze has to wait
		s.Session *= 5
	}
	s.Journal = filepath.Join(h.dir, name+".journal")
	return &group{spec: s, kafka: k, keys: keys, partitions: partitions}
}

func (g *group) topics() map[string]int32 {
	topics := map[string]int32{g.spec.Name: g.partitions, g.spec.Name + "-dlt": 1}
	if g.spec.Job == service.Pipeline {
		topics[g.spec.Name+"-out"] = 3
	}
	if g.spec.RetryTopics {
		topics[g.spec.RetryName()] = g.partitions
	}
	return topics
}

func (g *group) open(ctx context.Context) (err error) {
	for name, n := range g.topics() {
		if err := g.kafka.CreateTopic(ctx, name, n); err != nil {
			return err
		}
	}
	g.journal, err = journal.Open(g.spec.Journal)
	return err
}

func (g *group) close(ctx context.Context) {
	g.journal.Close()
	var names []string
	for name := range g.topics() {
		names = append(names, name)
	}
	g.kafka.DeleteTopics(ctx, names...)
}

// produce sends n more records, and returns the error of any sent earlier.
func (g *group) produce(ctx context.Context, n int) error {
	for range n {
		// The keys are scattered, so that now and then one comes twice in a row.
		key := strconv.Itoa(rand.New(rand.NewPCG(uint64(g.produced), 0)).IntN(g.keys))
		g.kafka.Produce(ctx, g.spec.Name, key, g.produced, func(err error) {
			if err != nil {
				g.refused.Store(&err)
			}
		})
		g.produced++
	}
	if err := g.refused.Load(); err != nil {
		return fmt.Errorf("producing: %w", *err)
	}
	return nil
}

// caughtUp reports whether every record is committed, in the retry topic too.
func (g *group) caughtUp(ctx context.Context) (bool, error) {
	if g.spec.Shares() {
		finished, err := g.kafka.ShareFinished(ctx, g.spec.Name, g.spec.Name)
		return finished >= int64(g.produced), err
	}
	committed, err := g.kafka.Committed(ctx, g.spec.Name, g.spec.Name)
	left := int64(g.produced)
	for _, offset := range committed {
		left -= offset
	}
	if err != nil || left > 0 || !g.spec.RetryTopics {
		return left <= 0, err
	}
	// The records are read last, so they include all that the committed ones led to.
	name := g.spec.RetryName()
	committed, err1 := g.kafka.Committed(ctx, name, name)
	retries, err2 := g.kafka.Read(ctx, name)
	return !slices.ContainsFunc(retries, func(r check.Record) bool { return r.Offset >= committed[r.Partition] }), errors.Join(err1, err2)
}

// read returns the group's topic and its dead letters.
func (g *group) read(ctx context.Context) (input, deadLetters []check.Record, err error) {
	input, err1 := g.kafka.Read(ctx, g.spec.Name)
	deadLetters, err2 := g.kafka.Read(ctx, g.spec.Name+"-dlt")
	if err = errors.Join(err1, err2); err == nil && len(input) != g.produced {
		err = fmt.Errorf("%d records were produced, but the topic has %d", g.produced, len(input))
	}
	for i := range input {
		input[i].Poison, input[i].Forwarded = g.spec.IsPoison(input[i].ID), g.spec.IsForwarded(input[i].ID)
	}
	return input, deadLetters, err
}

// checkJournal judges a group whose consumers have all ended.
func (g *group) checkJournal(ctx context.Context) (check.Report, error) {
	input, deadLetters, err := g.read(ctx)
	if err != nil {
		return check.Report{}, err
	}
	j, err := journal.Open(g.spec.Journal)
	if err != nil {
		return check.Report{}, err
	}
	defer j.Close()
	events, err := j.Next()
	if err != nil {
		return check.Report{}, err
	}
	if g.spec.Shares() {
		return check.Share(g.spec.Settings, input, deadLetters, events), nil
	}
	return check.AtLeastOnce(g.spec.Settings, g.spec.Lane(), input, deadLetters, events), nil
}

// checkOutput judges a pipeline whose consumers have all ended.
func (g *group) checkOutput(ctx context.Context) (check.Report, error) {
	input, deadLetters, err1 := g.read(ctx)
	output, err2 := g.kafka.Read(ctx, g.spec.Name+"-out")
	if err := errors.Join(err1, err2); err != nil {
		return check.Report{}, err
	}
	return check.Pipeline(input, output, deadLetters), nil
}

// verdict returns all that went wrong with the group, or nil.
func (g *group) verdict(r check.Report, err error) error {
	if g.spec.ExactlyOnce && r.Repeated > 0 {
		err = errors.Join(err, fmt.Errorf("repeated: %d records", r.Repeated))
	}
	for _, v := range r.Violations {
		err = errors.Join(err, errors.New(v))
	}
	if err != nil {
		return fmt.Errorf("%s (%v):\n%w", filepath.Base(g.spec.Journal), g.spec, err)
	}
	return nil
}
