package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// copyRows is the work that both Harken and the hand-written loop do on a batch.
func copyRows(ctx context.Context, tx pgx.Tx, schema string, n int, row func(int) (partition int32, offset int64, value []byte)) error {
	_, err := tx.CopyFrom(ctx, pgx.Identifier{schema, "records"}, []string{"partition", "position", "value"},
		pgx.CopyFromSlice(n, func(i int) ([]any, error) {
			partition, offset, value := row(i)
			return []any{partition, offset, value}, nil
		}))
	return err
}

// withSchema makes a run's tables, calls run, checks that each record has one
// row, and drops the tables.
func withSchema(ctx context.Context, j job, run func() error) error {
	conn, err := pgx.Connect(ctx, j.Postgres)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }() // nothing is left to commit
	schema := pgx.Identifier{j.Output}.Sanitize()
	if _, err := conn.Exec(ctx, fmt.Sprintf(`create schema %[1]s;
		create table %[1]s.records (partition int, position bigint, value bytea) with (autovacuum_enabled = false);
		create table %[1]s.offsets (partition int primary key, next_offset bigint)`, schema)); err != nil {
		return err
	}
	defer func() { _, _ = conn.Exec(context.WithoutCancel(ctx), "drop schema "+schema+" cascade") }() // only tidying
	if err := run(); err != nil {
		return err
	}
	var rows, distinct int
	count := "select count(*), count(distinct (partition::bigint << 32) + position) from " + schema + ".records"
	if err := conn.QueryRow(ctx, count).Scan(&rows, &distinct); err != nil {
		return err
	}
	if rows != j.Records || distinct != j.Records {
		return fmt.Errorf("the table has %d rows for %d records, want %d of each", rows, distinct, j.Records)
	}
	return nil
}
