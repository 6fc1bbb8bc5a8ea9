//go:build postgres

package pgstore_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/pgstore"
)

func TestManyPodsMigrateAtOnce(t *testing.T) {
	d := newDatabase(t)
	var stores []*pgstore.Store
	for i := range 8 {
		pool := d.pool(setting("default_transaction_isolation", []string{"read committed", "serializable"}[i%2]))
		expect.NoError(t, pool.Ping(t.Context()))
		stores = append(stores, pgstore.New(pool))
	}
	for range 3 {
		d.exec("drop table if exists harken_offsets, harken_offsets_version")
		var wg sync.WaitGroup
		for _, s := range stores {
			wg.Go(func() {
				if err := s.Migrate(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if got := d.numbers("select version from harken_offsets_version"); !slices.Equal(got, []int64{1}) {
			t.Fatalf("versions are %v, want [1]", got)
		}
	}
}

func TestMigrateNeedsNoRightToCreateWhatExists(t *testing.T) {
	d := newDatabase(t)
	d.claimed()
	expect.NoError(t, pgstore.New(d.pool(d.role(""))).Migrate(t.Context()))
	d.want(0)
}

func TestMigrateRestoresADroppedTable(t *testing.T) {
	d := newDatabase(t)
	s := d.claimed()
	d.exec("drop table harken_offsets")
	expect.NoError(t, s.Migrate(t.Context()))
	wantClaim(t, s, owner("a"), 4, 4)
}

func TestMigrateRefusesANewerVersion(t *testing.T) {
	d := newDatabase(t)
	s := d.store()
	d.exec("update harken_offsets_version set version = 2")
	expect.Error(t, s.Migrate(t.Context()), "version 2, and this release knows only version 1: upgrade")
	d.exec("drop table harken_offsets")
	expect.Error(t, s.Migrate(t.Context()), "version 2")
}

func TestMigrateLeavesAStrangersTableAlone(t *testing.T) {
	d := newDatabase(t)
	expect.Error(t, pgstore.New(d.admin, pgstore.WithTable("", "writes")).Migrate(t.Context()), "choose another name")
}

func TestAMissingTableSaysToMigrate(t *testing.T) {
	s := pgstore.New(newDatabase(t).admin)
	_, err := s.Claim(t.Context(), owner("a"), 0)
	wantFailure(t, err, "call Migrate")
	err = s.Move(t.Context(), owner("a"), 0, 1, writing(1))
	expect.Error(t, err, "call Migrate")
	wantNack(t, err) // it is no fault of the record
}

func TestNamesStayText(t *testing.T) {
	d := newDatabase(t)
	schema := d.schema + ` "Ü".x`
	table := `a"; drop table writes; -- $1 'é.`
	table += strings.Repeat("x", 55-len(table))
	d.exec("create schema " + pgx.Identifier{schema}.Sanitize())
	t.Cleanup(func() { d.exec("drop schema " + pgx.Identifier{schema}.Sanitize() + " cascade") })

	s := pgstore.New(d.admin, pgstore.WithTable(schema, table))
	expect.NoError(t, s.Migrate(t.Context()))
	c := owner(`'); --`)
	c.Group = `'; drop table writes; --`
	wantClaim(t, s, c, 0, 0)
	expect.NoError(t, s.Move(t.Context(), c, 0, 3, writing(1)))
	got := d.numbers("select next_offset from "+pgx.Identifier{schema, table}.Sanitize()+" where group_id = $1", c.Group)
	if !slices.Equal(got, []int64{3}) || len(d.writes()) != 1 {
		t.Errorf("offsets %v and writes %v, want [3] and [1]", got, d.writes())
	}
}

func TestVersion1IsStillRead(t *testing.T) {
	d := fromSample(t, "version1.sql")
	s := d.store()

	c := owner("new")
	wantClaim(t, s, c, 0, 5_000_000_000)
	expect.NoError(t, s.Move(t.Context(), c, 5_000_000_000, 5_000_000_001, writing(1)))
	c.Partition = 1
	wantClaim(t, s, c, 0, -1)
	if got := d.offsets(); !slices.Equal(got, []int64{17, 5_000_000_001, -1}) {
		t.Errorf("offsets are %v", got)
	}

	fresh := newDatabase(t)
	fresh.store()
	if got, want := layout(d), layout(fresh); got != want {
		t.Errorf("a migrated table has columns %s, a new one %s", got, want)
	}
}

func layout(d *database) (columns string) {
	expect.NoError(d.t, d.admin.QueryRow(d.t.Context(), `
		select string_agg(concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default), ', ' order by table_name, column_name)
		from information_schema.columns where table_schema = $1`, d.schema).Scan(&columns))
	return columns
}
