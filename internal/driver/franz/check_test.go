package franz

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/harken/harken/internal/driver"
	"github.com/harken/harken/internal/driver/props"
	"github.com/harken/harken/internal/testing/expect"
)

func TestHonouredIsWhatTheDriverReads(t *testing.T) {
	files, err := filepath.Glob("*.go")
	expect.NoError(t, err)
	var source []byte
	for _, name := range files {
		if name != "check.go" && !strings.HasSuffix(name, "_test.go") {
			text, err := os.ReadFile(name)
			expect.NoError(t, err)
			source = append(source, text...)
		}
	}
	for _, name := range props.Names() {
		switch read := strings.Contains(string(source), strconv.Quote(name)); {
		case read && Driver{}.PassesOver(name):
			t.Errorf("the driver reads %s; add it to honoured", name)
		case !read && slices.Contains(honoured, name):
			t.Errorf("the driver does not read %s; take it out of honoured", name)
		}
	}
}

func TestWhatBearsOnSafetyIsRefusedByName(t *testing.T) {
	for name, value := range map[string]string{
		"ssl.engine.location": "/usr/lib/hsm.so", "ssl.sigalgs.list": "ECDSA+SHA256", "ssl.cipher.suites": "HIGH:!MD5",
		"ssl.curves.list": "brainpoolP256r1", "ssl.enabled.protocols": "TLSv1.1", "topic.blacklist": "^secret",
		"plugin.library.paths": "audit", "sasl.oauthbearer.metadata.authentication.type": "aws_iam",
	} {
		errs := Driver{}.Check(map[string]string{name: value})
		expect.Equal(t, "errors for "+name, len(errs), 1)
		expect.Error(t, errors.Join(errs...), strconv.Quote(name))
	}
}

func TestWhatOnlyTunesIsPassedOver(t *testing.T) {
	p := map[string]string{
		"queued.min.messages": "10", "socket.max.fails": "3", "fetch.min.bytes": "5", "group.protocol.type": "consumer",
		"ssl.cipher.suites": "ECDHE-RSA-AES128-GCM-SHA256:DHE-RSA-AES128-GCM-SHA256", "ssl.curves.list": "P-256:X448",
	}
	expect.NoError(t, errors.Join(Driver{}.Check(p)...))
	expect.List(t, "passed over", driver.PassedOver(Driver{}, p), "queued.min.messages", "socket.max.fails")
}
