//go:build realkafka

package topics

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/rig"
	"github.com/harken/harken/internal/testing/testbed"
	"github.com/harken/harken/kafkatest"
)

// A kafka is a broker of the test's own, which checks ACLs and may be restarted.
type kafka struct{ dir, address string }

func startKafka(t *testing.T) kafka {
	k := kafka{dir: t.TempDir()}
	properties := filepath.Join(t.TempDir(), "server.properties")
	expect.NoError(t, os.WriteFile(properties, []byte(
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\nallow.everyone.if.no.acl.found=true\n"), 0o600))
	k.address = script(t, []string{"HARKEN_KAFKA_PROPERTIES=" + properties}, "start", k.dir)
	t.Cleanup(func() { script(t, nil, "stop", k.dir) })
	return k
}

func script(t *testing.T, env []string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command("../../scripts/kafka", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (k kafka) rig(t *testing.T, p kafkatest.Protocol) *rig.Rig {
	r := rig.On(t, testbed.Attach(t, k.address), 1)
	r.Protocol = p
	return r
}

// forbid allows everything on a topic but to read it, which needs one ACL of each kind.
func (k kafka) forbid(t *testing.T, topic string) (allow func()) {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(k.address))
	expect.NoError(t, err)
	t.Cleanup(admin.Close)
	denial := kadm.NewACLs().Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).Deny("User:*").DenyHosts("*").Operations(kadm.OpRead)
	rest := kadm.NewACLs().Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).Allow("User:*").AllowHosts("*").Operations(kadm.OpAll)
	// Kafka applies an ACL some time after it answers. The denial alone would forbid
	// everything, since only a topic without ACLs is open to all, so it comes last.
	for _, acl := range []*kadm.ACLBuilder{rest, denial} {
		created, err := admin.CreateACLs(t.Context(), acl)
		expect.NoError(t, err)
		expect.NoError(t, created[0].Err)
	}
	testbed.Eventually(t, "the broker to apply the denial", func() bool {
		found, err := admin.DescribeACLs(t.Context(), denial)
		return err == nil && len(found[0].Described) > 0
	})
	return func() {
		deleted, err := admin.DeleteACLs(t.Context(), denial)
		expect.NoError(t, err)
		expect.NoError(t, errors.Join(deleted[0].Err, deleted[0].Deleted[0].Err))
	}
}

func TestOnAKafkaOfItsOwn(t *testing.T) {
	t.Parallel()
	k := startKafka(t)
	protocols := []kafkatest.Protocol{kafkatest.Eager, kafkatest.Cooperative, kafkatest.Consumer}
	before := testbed.Attach(t, k.address)
	topics := map[kafkatest.Protocol]string{}
	for _, p := range protocols {
		topics[p] = before.Topic(1)
	}
	script(t, nil, "restart", k.dir, "1") // which raises the leader epochs

	t.Run("a recreated topic is read though its leader epoch is lower", func(t *testing.T) {
		t.Parallel()
		testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
			r := k.rig(t, p)
			r.Source = topics[p]
			readsTheNewTopicAfterAnElection(t, r)
		})
	})
	t.Run("a forbidden topic is named and holds up no other", func(t *testing.T) {
		t.Parallel()
		testbed.EachProtocol(t, func(t *testing.T, p kafkatest.Protocol) {
			passesOverAForbiddenTopic(t, k.rig(t, p), func(topic string) func() { return k.forbid(t, topic) })
		})
	})
}
