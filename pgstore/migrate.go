package pgstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"
)

// version changes only when earlier releases could no longer use the table.
// They refuse any other, so a column that they can ignore leaves it as it is.
const version = 1

// topicIDColumn is empty where the id is unknown.
const topicIDColumn = `topic_id text not null default ''`

// tableWait is how long a change to the table waits for the running calls. New
// calls wait behind it.
const tableWait = "3s"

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
//		topic_id    text        not null default '',
//		primary key (group_id, topic, partition)
//	)
//
// The version is the one row of a second table, named as the first with
// "_version" added. A version that this release does not know is refused.
//
// Migrate adds topic_id to a table that was made without it, and earlier
// releases can go on using that table. If the role does not own the table, or
// running calls hold it for three seconds, Migrate leaves the column for the
// next time and warns through [slog.Default]. The Store works without it, but
// cannot tell a topic from an earlier one of the same name.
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
	if err == nil {
		err = s.addTopicIDs(ctx)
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
		` + topicIDColumn + `,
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

func (s *Store) addTopicIDs(ctx context.Context) error {
	var present bool
	err := s.pool.QueryRow(ctx, `select exists (select from pg_attribute where attrelid = $1::text::regclass and attname = 'topic_id')`,
		s.sql.table).Scan(&present)
	if err != nil || present {
		return err
	}
	err = s.briefly(ctx, tableWait, query{sql: `alter table ` + s.sql.table + ` add column if not exists ` + topicIDColumn}, nil)
	if refused(err) {
		s.warnOfNoTopicIDs(ctx, err)
		return nil
	}
	return err
}

func (s *Store) warnOfNoTopicIDs(ctx context.Context, cause error) {
	s.warning.Do(func() {
		slog.WarnContext(ctx, "pgstore: the table has no column topic_id, so a topic that is deleted and made again "+
			"would be read from the old one's offsets: call Migrate as the table's owner", "table", s.sql.table, "error", cause)
	})
}

func checkVersion(found int) error {
	if found != version {
		return fmt.Errorf("the table is at version %d, and this release knows only version %d: upgrade Harken", found, version)
	}
	return nil
}
