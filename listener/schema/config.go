package schema

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/harken/harken/internal/driver/credentials"
	"github.com/harken/harken/internal/driver/props"
)

const prefix = "schema.registry."

// property returns a setting, which as in Java may also be written with the prefix.
func (c Config) property(name string) string {
	return strings.TrimSpace(cmp.Or(c.Properties[prefix+name], c.Properties[name]))
}

// sslProperties returns the registry's own ssl.* properties, without their prefix.
func (c Config) sslProperties() map[string]string {
	found := map[string]string{}
	for name, value := range c.Properties {
		if strings.HasPrefix(name, prefix+"ssl.") {
			found[strings.TrimPrefix(name, prefix)] = value
		}
	}
	return found
}

func (c Config) urls() (urls []*url.URL, err error) {
	for text := range strings.SplitSeq(cmp.Or(c.URL, c.Properties[prefix+"url"]), ",") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" { // the text may hold a password
			return nil, fmt.Errorf("URL %d of the registry is not of the form https://host:port", len(urls)+1)
		}
		urls = append(urls, u)
	}
	if urls == nil {
		return nil, errors.New("the registry has no URL; set Config.URL, or the property " + prefix + "url")
	}
	return urls, nil
}

func (c Config) timeout() (time.Duration, error) {
	const name = "http.read.timeout.ms"
	switch text := c.property(name); {
	case c.Timeout < 0 || c.Timeout > 0 && c.Timeout < time.Millisecond || c.Timeout > time.Hour:
		return 0, fmt.Errorf("the Timeout is %v; want from a millisecond to an hour, such as 10 * time.Second", c.Timeout)
	case c.Timeout > 0 || text == "":
		return c.Timeout, nil
	default:
		ms, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return 0, fmt.Errorf("%s is %.40q; want a number of milliseconds", name, text)
		}
		return time.Duration(ms) * time.Millisecond, nil
	}
}

// tls returns the TLS settings for each host. The brokers' own, without the prefix, do not apply.
func (c Config) tls() (func(host string) *tls.Config, error) {
	own := c.sslProperties()
	if c.TLS != nil || len(own) == 0 {
		return func(string) *tls.Config { return c.TLS.Clone() }, nil
	}
	translated, _, errs := props.Translate(own)
	dialer, err := credentials.ForBrokers(translated).Dialer()
	if err = errors.Join(append(errs, err)...); err != nil {
		return nil, fmt.Errorf("in the properties that begin with %s: %w", prefix, err)
	}
	return dialer.ConfigFor, nil
}
