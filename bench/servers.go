package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A server is one that the benchmark started, or was given.
type server struct {
	address string
	stop    func() error
}

func given(address string) server { return server{address, func() error { return nil }} }

// startScripted runs scripts/kafka or scripts/postgres in a new directory.
func startScripted(ctx context.Context, root, name string, env ...string) (server, error) {
	dir, err := os.MkdirTemp("", "harken-bench-"+name)
	if err != nil {
		return server{}, err
	}
	script := filepath.Join(root, "scripts", name)
	stop := func() error {
		_, err := output(exec.Command(script, "stop", dir))
		return errors.Join(err, os.RemoveAll(dir))
	}
	// An interrupted script could leave its server running, so it is left to finish.
	start := exec.CommandContext(context.WithoutCancel(ctx), script, "start", dir)
	start.Env = slices.Concat(env, os.Environ()) // the last value wins
	address, err := output(start)
	if err != nil {
		_ = stop() // there may be nothing to stop
		return server{}, err
	}
	return server{address, stop}, nil
}

func startFake(ctx context.Context) (server, error) {
	cmd, err := childCommand(context.WithoutCancel(ctx), job{Peer: fakeBroker})
	if err != nil {
		return server{}, err
	}
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return server{}, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return server{}, err
	}
	if err := cmd.Start(); err != nil {
		return server{}, err
	}
	stop := func() error { return errors.Join(in.Close(), cmd.Wait()) }
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return server{}, fmt.Errorf("starting kfake: %w", errors.Join(err, stop()))
	}
	return server{strings.TrimSpace(strings.TrimPrefix(line, readyPrefix)), stop}, nil
}

// startKafka also says what kind of broker it is, for the report.
func startKafka(ctx context.Context, o options) (s server, kind string, err error) {
	switch {
	case o.brokers != "":
		return given(o.brokers), "a cluster given with -brokers", nil
	case o.fake:
		s, err = startFake(ctx)
		return s, "kfake", err
	}
	s, err = startScripted(ctx, o.root, "kafka", "HARKEN_KAFKA_JAVA_OPTS=-Xmx1g -XX:TieredStopAtLevel=4")
	return s, "one Apache Kafka broker on the same machine", err
}

func buildSpring(ctx context.Context, root string) error {
	_, err := output(exec.CommandContext(ctx, "mvn", "-q", "-B", "-f", filepath.Join(root, "bench", "spring", "pom.xml"), "compile"))
	if err != nil {
		return fmt.Errorf("building the Spring peer (-spring=false leaves it out): %w", err)
	}
	return nil
}

func output(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
