// Package servers starts, disturbs and reads the servers of a run.
package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/harken/harken/internal/await"
)

// Patience is how long anything may go without progress before the run fails.
const Patience = 2 * time.Minute

// script runs one of the repository's scripts to its end, even after an
// interrupt, so that what it starts can be stopped.
func script(name string, env []string, args ...string) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "scripts", name)); err == nil {
			break
		}
		if dir == filepath.Dir(dir) {
			return "", fmt.Errorf("scripts/%s not found: run this inside Harken's repository", name)
		}
		dir = filepath.Dir(dir)
	}
	var stderr bytes.Buffer
	cmd := exec.Command(filepath.Join(dir, "scripts", name), args...)
	cmd.Env, cmd.Stderr, cmd.SysProcAttr = append(os.Environ(), env...), &stderr, &syscall.SysProcAttr{Setsid: true}
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/%s %s: %w: %s", name, args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// retry calls try until it succeeds, since brokers come and go.
func retry(ctx context.Context, doing string, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		once, cancel := context.WithTimeout(ctx, Patience/4)
		err := try(once)
		cancel()
		if err == nil {
			return nil
		}
		if !await.Sleep(ctx, 200*time.Millisecond) {
			return fmt.Errorf("%s: %w", doing, errors.Join(err, ctx.Err()))
		}
	}
}
