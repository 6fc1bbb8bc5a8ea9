//go:build realkafka

package million

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/harken/harken/internal/testing/testbed"
)

// tool runs one of Kafka's tools and returns its output.
func tool(t *testing.T, name string, args ...string) string {
	t.Helper()
	args = append([]string{"tool", name, "--bootstrap-server", os.Getenv(testbed.BrokersEnv)}, args...)
	cmd := exec.CommandContext(t.Context(), "../../scripts/kafka", args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return string(out)
}

// produce writes the values "id.0" to "id.n-1" under a thousand keys.
func produce(t *testing.T, topic string, id int, codec string, n int) {
	t.Helper()
	config := filepath.Join(t.TempDir(), "producer.properties")
	// With retries, because a broker can refuse the first records of a new partition.
	text := "compression.type=" + codec + "\nlinger.ms=20\nenable.idempotence=true\nretries=100\n"
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	out := tool(t, "verifiable-producer", "--topic", topic, "--max-messages", strconv.Itoa(n),
		"--value-prefix", strconv.Itoa(id), "--repeating-keys", "1000", "--command-config", config)
	if !strings.Contains(out, fmt.Sprintf(`"sent":%d,"acked":%d,`, n, n)) {
		t.Fatalf("the producer did not write %d records:\n%s", n, out[max(len(out)-1000, 0):])
	}
	t.Logf("verifiable-producer wrote %d records with compression.type=%s", n, codec)
}

func wantNoLag(t *testing.T, group, topic string, total int) {
	t.Helper()
	table := fmt.Sprintln("PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG")
	out := tool(t, "consumer-groups", "--describe", "--group", group)
	rows, sum := 0, 0
	for line := range strings.Lines(out) {
		f := strings.Fields(line)
		if len(f) < 6 || f[1] != topic {
			continue
		}
		offset, err := strconv.Atoi(f[3])
		if err != nil || f[5] != "0" {
			t.Errorf("want a lag of 0: %s", line)
		}
		rows, sum = rows+1, sum+offset
		table += fmt.Sprintf("%9s %14s %14s %3s\n", f[2], f[3], f[4], f[5])
	}
	if rows != partitions || sum != total {
		t.Fatalf("want %d partitions whose offsets add up to %d:\n%s", partitions, total, out)
	}
	t.Logf("from consumer-groups --describe:\n%s", table)
}
