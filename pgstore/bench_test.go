//go:build postgres

package pgstore_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/pgstore"
)

// BenchmarkMove sets Move against the same transaction written by hand. The two
// take turns, so that a noisy machine slows both alike.
func BenchmarkMove(b *testing.B) {
	for _, size := range []int{1, 100, 500} {
		b.Run(fmt.Sprint("batch=", size), func(b *testing.B) {
			d := newDatabase(b)
			s, pool, ctx := d.claimed(), d.pool(), b.Context()
			d.exec("create table by_hand (id int primary key, next_offset bigint); insert into by_hand values (0, 0)")
			insert := func(tx pgx.Tx) error {
				var batch pgx.Batch
				for n := range size {
					batch.Queue("insert into writes values ($1)", n)
				}
				return tx.SendBatch(ctx, &batch).Close()
			}
			var (
				offset        int64
				byHand, store time.Duration
			)
			for b.Loop() {
				start := time.Now()
				expect.NoError(b, pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
					if err := insert(tx); err != nil {
						return err
					}
					_, err := tx.Exec(ctx, "update by_hand set next_offset = $1 where id = 0", offset+1)
					return err
				}))
				middle := time.Now()
				expect.NoError(b, s.Move(ctx, owner("a"), offset, offset+1, func(ctx context.Context) error { return insert(pgstore.Tx(ctx)) }))
				byHand, store = byHand+middle.Sub(start), store+time.Since(middle)
				offset++
			}
			b.ReportMetric(byHand.Seconds()/store.Seconds(), "of-hand-written")
			b.ReportMetric(float64(offset)*float64(size)/store.Seconds(), "records/s")
		})
	}
}
