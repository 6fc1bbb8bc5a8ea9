package wiretap_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/harken/harken/internal/testing/expect"
	"github.com/harken/harken/internal/testing/wiretap"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start puts a proxy that knows one address in front of three brokers.
func start(t *testing.T) (context.Context, *kfake.Cluster, *wiretap.Proxy, *kgo.Client) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3), kfake.SeedTopics(1, "a", "b"))
	expect.NoError(t, err)
	t.Cleanup(cluster.Close)
	p, err := wiretap.Start(wiretap.Config{Brokers: cluster.ListenAddrs()[:1]})
	expect.NoError(t, err)
	t.Cleanup(p.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(p.Addrs()...), kgo.ManualFlushing())
	expect.NoError(t, err)
	t.Cleanup(client.Close)
	return ctx, cluster, p, client
}

func dial(t *testing.T, p *wiretap.Proxy) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addrs()[0])
	expect.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	expect.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

func wantEnded(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection stayed open")
	}
}

// greet waits until the proxy serves conn.
func greet(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := conn.Write(new(kmsg.RequestFormatter).AppendRequest(nil, &kmsg.ApiVersionsRequest{}, 1))
	expect.NoError(t, err)
	_, err = conn.Read(make([]byte, 1))
	expect.NoError(t, err)
}

func TestNoAnswerLeaksABrokerAddress(t *testing.T) {
	t.Parallel()
	ctx, cluster, _, client := start(t)
	named := map[string]bool{}
	see := func(answer, host string, port int32) {
		named[answer] = true
		if addr := net.JoinHostPort(host, strconv.Itoa(int(port))); slices.Contains(cluster.ListenAddrs(), addr) {
			t.Errorf("%s names the broker at %s", answer, addr)
		}
	}

	meta, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client)
	expect.NoError(t, err)
	for _, b := range meta.Brokers {
		see("Metadata", b.Host, b.Port)
	}
	described, err := kmsg.NewPtrDescribeClusterRequest().RequestWith(ctx, client)
	expect.NoError(t, err)
	for _, b := range described.Brokers {
		see("DescribeCluster", b.Host, b.Port)
	}
	found, err := (&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{"g"}}).RequestWith(ctx, client)
	expect.NoError(t, err)
	for _, b := range found.Coordinators {
		see("FindCoordinator", b.Host, b.Port)
	}

	// A broker that is not the leader says who is.
	topic := meta.Topics[0]
	follower := client.Broker(int(topic.Partitions[0].Leader+1) % 3)
	produced, err := (&kmsg.ProduceRequest{Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: *topic.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{{}}},
	}}).RequestWith(ctx, follower)
	expect.NoError(t, err)
	for _, b := range produced.Brokers {
		see("Produce", b.Host, b.Port)
	}
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Topics = []kmsg.FetchRequestTopic{{TopicID: topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}}}
	fetched, err := fetch.RequestWith(ctx, follower)
	expect.NoError(t, err)
	for _, b := range fetched.Brokers {
		see("Fetch", b.Host, b.Port)
	}
	if len(named) != 5 {
		t.Errorf("only these answers named a broker: %v", named)
	}
}

func TestTelemetryIsNotOffered(t *testing.T) {
	t.Parallel()
	ctx, _, _, client := start(t)
	resp, err := (&kmsg.ApiVersionsRequest{ClientSoftwareName: "test", ClientSoftwareVersion: "1"}).RequestWith(ctx, client)
	expect.NoError(t, err)
	offered := func(key kmsg.Key) bool {
		return slices.ContainsFunc(resp.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool { return k.ApiKey == key.Int16() })
	}
	if offered(kmsg.GetTelemetrySubscriptions) || !offered(kmsg.Fetch) {
		t.Errorf("offered %+v", resp.ApiKeys)
	}
}

func TestOneTopicOfAProduceIsRefused(t *testing.T) {
	t.Parallel()
	ctx, cluster, p, client := start(t)
	expect.NoError(t, cluster.MoveTopicPartition("b", 0, cluster.LeaderFor("a", 0)))
	p.Inject(wiretap.Rule{Kind: wiretap.KindProduce, Topic: "a", Code: kerr.InvalidRecord.Code})
	a, b := make(chan error, 1), make(chan error, 1)
	client.Produce(ctx, &kgo.Record{Topic: "a"}, func(_ *kgo.Record, err error) { a <- err })
	client.Produce(ctx, &kgo.Record{Topic: "b"}, func(_ *kgo.Record, err error) { b <- err })
	expect.NoError(t, client.Flush(ctx))
	if errA, errB := <-a, <-b; !errors.Is(errA, kerr.InvalidRecord) || errB != nil {
		t.Errorf("errors = %v and %v", errA, errB)
	}
}

func TestLatency(t *testing.T) {
	t.Parallel()
	_, _, p, _ := start(t)
	const latency = 100 * time.Millisecond
	p.SetLatency(latency)
	begin := time.Now()
	greet(t, dial(t, p))
	if took := time.Since(begin); took < latency {
		t.Errorf("a request took %v", took)
	}
}

func TestConnectionEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*kfake.Cluster, *wiretap.Proxy){
		"cut":         func(_ *kfake.Cluster, p *wiretap.Proxy) { p.Cut() },
		"closed":      func(_ *kfake.Cluster, p *wiretap.Proxy) { p.Close() },
		"broker gone": func(c *kfake.Cluster, _ *wiretap.Proxy) { c.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			cluster, p := startBare(t)
			conn := dial(t, p)
			greet(t, conn)
			end(cluster, p)
			wantEnded(t, conn)
		})
	}
}

func TestOutagesOverlap(t *testing.T) {
	t.Parallel()
	_, p := startBare(t)
	first, second := p.Outage(), p.Outage()
	first()
	first()
	if conn, err := net.DialTimeout("tcp", p.Addrs()[0], time.Minute); err == nil { // the reset may already fail the dial
		expect.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		wantEnded(t, conn)
		_ = conn.Close()
	}
	second()
	greet(t, dial(t, p))
}

func TestGarbageEndsOnlyItsConnection(t *testing.T) {
	t.Parallel()
	_, p := startBare(t)
	for _, garbage := range []string{"GET / HTTP/1.1\r\n\r\n", "\x16\x03\x01\x02\x00", "\x00\x00\x00\x01x"} {
		conn := dial(t, p)
		_, err := io.WriteString(conn, garbage)
		expect.NoError(t, err)
		wantEnded(t, conn)
	}
	greet(t, dial(t, p))
}

func startBare(t *testing.T) (*kfake.Cluster, *wiretap.Proxy) {
	t.Helper()
	_, cluster, p, _ := start(t)
	return cluster, p
}
