//go:build postgres

package pgstore_test

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/offsetstore"
	"github.com/harken/harken/pgstore"
)

// Two topics that had the same name.
const (
	firstID  = "q1Xb0cT4R9mZ-3kPwLh_Ag"
	secondID = "Zr8sVn2HTaeJ5uYd7fC0xw"
)

func ownerOf(name, topicID string) offsetstore.Claim {
	c := owner(name)
	c.TopicID = topicID
	return c
}

func fromSample(t *testing.T, file string) *database {
	t.Helper()
	sample, err := os.ReadFile("testdata/" + file)
	expect.NoError(t, err)
	d := newDatabase(t)
	d.exec(string(sample))
	return d
}

// defaultLog collects what goes to the default logger. It is for tests that do
// not run in parallel.
func defaultLog(t *testing.T) *strings.Builder {
	var log strings.Builder
	before := slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return &log
}

func TestARowBelongsToOneTopic(t *testing.T) {
	d := newDatabase(t)
	s := d.store()
	wantClaim(t, s, ownerOf("a", ""), 10, 10)
	wantClaim(t, s, ownerOf("b", firstID), 99, 10) // adopts the id
	wantClaim(t, s, ownerOf("c", ""), 99, 10)      // leaves it
	wantClaim(t, s, ownerOf("d", secondID), 99, 0)
	if err := s.Move(t.Context(), ownerOf("c", ""), 0, 11, writing(1)); !errors.Is(err, offsetstore.ErrStale) {
		t.Errorf("the owner of the earlier topic got %v, want ErrStale", err)
	}
	expect.NoError(t, s.Move(t.Context(), ownerOf("d", secondID), 0, 3, writing(2)))
	wantClaim(t, s, ownerOf("e", secondID), 99, 3)
	d.want(3, 2)

	d.exec("delete from harken_offsets")
	wantClaim(t, s, ownerOf("f", firstID), 7, 7)
	wantClaim(t, s, ownerOf("g", secondID), 7, 0)
}

func TestMigrateAddsTopicIDsAndKeepsEveryRow(t *testing.T) {
	d := fromSample(t, "version1.sql")
	rows := func() (all string) {
		expect.NoError(t, d.admin.QueryRow(t.Context(), `select string_agg(concat_ws(' ', group_id, topic, partition,
			next_offset, owner, updated_at), ', ' order by group_id, partition) from harken_offsets`).Scan(&all))
		return all
	}
	before := rows()
	s := d.store()
	if after := rows(); after != before {
		t.Errorf("the rows are %s, and were %s", after, before)
	}
	if got, want := layout(d), layout(fromSample(t, "version1-topic-id.sql")); got != want {
		t.Errorf("the migrated table has columns %s, the sample %s", got, want)
	}
	wantClaim(t, s, ownerOf("a", firstID), 0, 5_000_000_000)
	wantClaim(t, s, ownerOf("b", secondID), 0, 0)
}

func TestStoredTopicIDsAreStillRead(t *testing.T) {
	d := fromSample(t, "version1-topic-id.sql")
	s := d.store()
	wantClaim(t, s, ownerOf("a", firstID), 0, 5_000_000_000)
	c := ownerOf("a", secondID)
	c.Partition = 1
	wantClaim(t, s, c, 9, 0)
	c.Group, c.Partition = "audit", 0
	wantClaim(t, s, c, 9, 17)
}

func TestAnUpgradeWithoutMigrateWorksAndWarnsOnce(t *testing.T) {
	log := defaultLog(t)
	d := fromSample(t, "version1.sql")
	s := pgstore.New(d.pool(oneConnection))
	wantClaim(t, s, ownerOf("a", firstID), 0, 5_000_000_000)
	expect.NoError(t, s.Move(t.Context(), ownerOf("a", firstID), 5_000_000_000, 5_000_000_001, writing(1)))
	wantClaim(t, s, ownerOf("b", firstID), 0, 5_000_000_001)
	if n := strings.Count(log.String(), "Migrate"); n != 1 {
		t.Errorf("the log advises Migrate %d times: %s", n, log)
	}

	d.store() // another process migrates
	wantClaim(t, s, ownerOf("c", firstID), 0, 5_000_000_001)
	wantClaim(t, s, ownerOf("d", secondID), 0, 0)
}

func TestMigrateThatCannotAddTheColumnLetsTheServiceStart(t *testing.T) {
	t.Run("the role does not own the table", func(t *testing.T) {
		log := defaultLog(t)
		d := fromSample(t, "version1.sql")
		s := pgstore.New(d.pool(d.role("")))
		expect.NoError(t, s.Migrate(t.Context()))
		wantClaim(t, s, ownerOf("a", firstID), 0, 5_000_000_000)
		if !strings.Contains(log.String(), "must be owner") {
			t.Errorf("the log does not give the cause: %s", log)
		}
	})
	t.Run("a call does not end", func(t *testing.T) {
		log := defaultLog(t)
		d := fromSample(t, "version1.sql")
		d.exec("delete from harken_offsets")
		s := pgstore.New(d.pool())
		wantClaim(t, s, owner("a"), 0, 0)
		thaw := freeze(t, s, owner("a"), writing(1))
		expect.NoError(t, pgstore.New(d.admin).Migrate(t.Context()))
		expect.NoError(t, thaw())
		d.want(1, 1)
		if !strings.Contains(log.String(), "lock timeout") {
			t.Errorf("the log does not give the cause: %s", log)
		}
	})
}

// These are the statements of the release that knew no topic ids. Its Migrate
// refuses any version but 1.
func TestTheFirstReleaseRunsBesideAMigratedTable(t *testing.T) {
	const (
		migrate = `select coalesce(max(version), 0) from harken_offsets_version where not exists (select from harken_offsets where false)`
		claim   = `insert into harken_offsets (group_id, topic, partition, owner, next_offset) values ('billing', 'orders', $1, 'old', 4)
			on conflict (group_id, topic, partition) do update set owner = excluded.owner, updated_at = now() returning next_offset`
		move = `update harken_offsets o set next_offset = $2, updated_at = now()
			where o.group_id = 'billing' and o.topic = 'orders' and o.partition = 0 and o.owner = 'old' and o.next_offset = $1`
	)
	d := fromSample(t, "version1.sql")
	old := *d
	old.admin = d.pool(oneConnection) // it keeps the statements that it prepared before the migration
	old.numbers(claim, 0)
	old.exec(move, 5_000_000_000, 20)

	s := d.store()
	wantClaim(t, s, ownerOf("new", firstID), 0, 20)
	if got := slices.Concat(old.numbers(migrate), old.numbers(claim, 0), old.numbers(claim, 2)); !slices.Equal(got, []int64{1, 20, 4}) {
		t.Errorf("the version and the claimed offsets are %v, want [1 20 4]", got)
	}
	old.exec(move, 20, 21)
	wantClaim(t, s, ownerOf("new", firstID), 0, 21)
}
