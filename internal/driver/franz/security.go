package franz

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/internal/driver"
)

// securityOptions returns the options for TLS and SASL.
func securityOptions(s driver.Settings) ([]kgo.Opt, error) {
	if protocol := properties(s.Properties).word("plaintext", "security.protocol"); protocol != "plaintext" || s.Token != nil {
		return nil, fmt.Errorf("security.protocol %q needs librdkafka", protocol)
	}
	return nil, nil
}
