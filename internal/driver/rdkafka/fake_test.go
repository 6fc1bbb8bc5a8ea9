//go:build !realkafka

package rdkafka_test

import (
	"testing"

	"github.com/harken/harken/kafkatest"
)

func newBroker(t testing.TB) *kafkatest.Broker { return kafkatest.New(t) }
