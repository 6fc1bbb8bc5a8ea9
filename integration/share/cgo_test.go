//go:build cgo

package share

import (
	"testing"

	"github.com/harken/harken/container"
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/rdkafka"
	"github.com/harken/harken/internal/testing/expect"
)

func TestLibrdkafkaIsRefusedWithTheCure(t *testing.T) {
	cfg := plainConfig("127.0.0.1:1")
	*driver.In(&cfg.Driver) = rdkafka.Driver{}
	_, err := container.New(cfg)
	expect.Error(t, err, "ShareGroup", "franz.Driver()")
}
