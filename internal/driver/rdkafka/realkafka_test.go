//go:build realkafka

package rdkafka_test

import (
	"os"
	"strings"
	"testing"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/harken/harken/internal/delivery"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/kafkatest"
)

func newBroker(t testing.TB) *kafkatest.Broker {
	brokers := os.Getenv("HARKEN_TEST_BROKERS")
	if brokers == "" {
		t.Fatal("set HARKEN_TEST_BROKERS to the addresses of a Kafka cluster")
	}
	return kafkatest.Attach(t, strings.Split(brokers, ",")...)
}

func TestOversizedMetadataIsTooLarge(t *testing.T) {
	f := newFixture(t, 1)
	m := f.join(kafkatest.Eager, nil)
	m.awaitOwned(1)
	o := f.at(0, 0)
	o.Metadata = strings.Repeat("x", 5000)
	wantError(t, m.Commit(f.ctx, []driver.Offset{o}), driver.TooLarge, kafka.ErrOffsetMetadataTooLarge, "offset.metadata.max.bytes")
}

func TestKeylessRecordOfCompactedTopicIsNamed(t *testing.T) {
	f := newFixture(t, 1, "cleanup.policy=compact")
	ms := []delivery.Outgoing{f.out("a"), f.out("b"), f.out("c")}
	ms[0].Key, ms[2].Key = []byte("k"), []byte("k")
	err := f.transactor().Transact(f.ctx, driver.Transaction{Records: ms})
	wantError(t, err, driver.Rejected, kafka.ErrInvalidRecord, "needs a key")
	wantRefused(t, err, 1)
}
