//go:build postgres

package main

import (
	"context"
	"crypto/rand"
	"io"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

func databaseURL(t *testing.T) string {
	u := os.Getenv("HARKEN_TEST_POSTGRES")
	if u == "" {
		t.Fatal("set HARKEN_TEST_POSTGRES to the URL that `scripts/postgres start DIR` prints")
	}
	return u
}

func TestTheDemonstrationCanBeRunTwice(t *testing.T) {
	// The first account gets 1 + 5 + ... + 2997, and each of the others 750 more.
	const want = `books     1124250 cents
coffee    1125000 cents
rent      1125750 cents
travel    1126500 cents
3002 records, 2 dead letters
`
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	for range 2 {
		var out strings.Builder
		expect.NoError(t, run(ctx, []string{"-postgres", databaseURL(t)}, &out))
		if out.String() != want {
			t.Errorf("got\n%swant\n%s", &out, want)
		}
	}
}

func TestAResetInKafkaBooksNothingTwice(t *testing.T) {
	schema := "ledger_" + strings.ToLower(rand.Text())
	u, err := url.Parse(databaseURL(t))
	expect.NoError(t, err)
	query := u.Query()
	query.Set("search_path", schema)
	u.RawQuery = query.Encode()
	conn, err := pgx.Connect(t.Context(), u.String())
	expect.NoError(t, err)
	_, err = conn.Exec(t.Context(), "create schema "+schema)
	expect.NoError(t, err)
	t.Cleanup(func() {
		_, err := conn.Exec(context.Background(), "drop schema "+schema+" cascade")
		expect.NoError(t, err)
		expect.NoError(t, conn.Close(context.Background()))
	})

	b := testbed.New(t)
	topic, group := b.Topic(1), b.Name()
	for offset := range int64(2) {
		b.Produce(topic, kafkatest.Values(0, `{"account": "rent", "cents": 100}`)...)
		b.SetCommitted(group, topic, 0, 0, "")
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error, 1)
		go func() {
			done <- run(ctx, []string{"-postgres", u.String(), "-brokers", strings.Join(b.Addrs(), ","), "-topic", topic, "-group", group}, io.Discard)
		}()
		b.WaitCommit(group, topic, 0, offset+1)
		stop()
		expect.NoError(t, testbed.Receive(t, "the ledger stops", done))
	}
	var cents int64
	expect.NoError(t, conn.QueryRow(t.Context(), "select cents from balances").Scan(&cents))
	if cents != 200 {
		t.Errorf("the balance is %d, want 200", cents)
	}
}
