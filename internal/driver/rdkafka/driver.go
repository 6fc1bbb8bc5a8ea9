//go:build cgo

package rdkafka

import (
	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/sending"
)

// Driver implements [driver.Driver] on librdkafka.
type Driver struct{}

// Check implements [driver.Driver].
func (Driver) Check(properties map[string]string) []error { return Check(properties) }

// NewConsumer implements [driver.Driver].
func (Driver) NewConsumer(s driver.Settings, group string) (driver.Consumer, error) {
	return NewConsumer(s, group)
}

// NewSender implements [driver.Driver].
func (Driver) NewSender(s driver.Settings) driver.Sender { return sending.NewSender(newProducer, s) }

// NewTransactor implements [driver.Driver].
func (Driver) NewTransactor(s driver.Settings, transactionalID string) driver.Transactor {
	return sending.NewTransactor(newProducer, s, transactionalID)
}
