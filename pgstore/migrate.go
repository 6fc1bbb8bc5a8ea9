package pgstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// version is the layout of the table that this package reads and writes.
const version = 1

// migrationLock is the key of the advisory lock that pods take in turn. It
// spells "harken".
const migrationLock int64 = 0x6861726b656e

// Migrate creates the table if it is missing, at version 1:
//
//	create table harken_offsets (
//		group_id    text        not null,
//		topic       text        not null,
//		partition   integer     not null,
//		next_offset bigint      not null,
//		owner       text        not null,
//		updated_at  timestamptz not null default now(),
//		primary key (group_id, topic, partition)
//	)
//
// The version is the one row of a second table, named as the first with
// "_version" added. A version that this release does not know is refused.
//
// Any number of processes may call Migrate at once. When the tables are up to
// date it only reads, and needs no right to create them.
func (s *Store) Migrate(ctx context.Context) error {
	if err := s.check(); err != nil {
		return err
	}
	var found int
	// The subquery is there to fail if the table is missing.
	err := s.pool.QueryRow(ctx, `select coalesce(max(version), 0) from `+s.sql.versions+
		` where not exists (select from `+s.sql.table+` where false)`).Scan(&found)
	switch {
	case sqlState(err) == undefinedTable, err == nil && found == 0:
		// Read committed, to see what the pod before this one has done.
		err = pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			return s.create(ctx, tx)
		})
	case err == nil:
		err = checkVersion(found)
	}
	if err != nil {
		return fmt.Errorf("pgstore: migrate %s: %w", s.sql.table, err)
	}
	return nil
}

func (s *Store) create(ctx context.Context, tx pgx.Tx) error {
	// A pod that freezes here must not keep the others from starting.
	if _, err := tx.Exec(ctx, `set local idle_in_transaction_session_timeout = '30s'`); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `select pg_advisory_xact_lock($1)`, migrationLock); err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, `create table if not exists `+s.sql.versions+` (version integer primary key)`); err != nil {
		return err
	}
	var found int
	if err := tx.QueryRow(ctx, `select coalesce(max(version), 0) from `+s.sql.versions).Scan(&found); err != nil {
		return err
	}
	// Pages are left half empty, so that an update stays on its row's page.
	table := s.sql.table + ` (
		group_id    text        not null,
		topic       text        not null,
		partition   integer     not null,
		next_offset bigint      not null,
		owner       text        not null,
		updated_at  timestamptz not null default now(),
		primary key (group_id, topic, partition)
	) with (fillfactor = 50)`
	if found != 0 {
		if err := checkVersion(found); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `create table if not exists `+table)
		return err
	}
	if _, err := tx.Exec(ctx, `create table `+table); sqlState(err) == duplicateTable {
		return errors.New("a table of that name exists, and " + s.sql.versions + " gives no version for it: choose another name with WithTable")
	} else if err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `insert into `+s.sql.versions+` values ($1)`, version)
	return err
}

func checkVersion(found int) error {
	if found != version {
		return fmt.Errorf("the table is at version %d, and this release knows only version %d: upgrade Harken", found, version)
	}
	return nil
}
