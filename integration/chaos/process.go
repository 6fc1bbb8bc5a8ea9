package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/harken/harken/integration/chaos/internal/service"
)

// roleVariable, when set, makes this program a consumer.
const roleVariable = "HARKEN_CHAOS_ROLE"

// A consumer's exit statuses when Run returns an error. A panic's is 2.
const (
	runFailed        = 3
	lastCommitFailed = 4
)

// A role tells a child what to be: one consumer, or a soak.
type role struct {
	Spec          service.Spec
	Process, Slot int
	Soak          []service.Spec
	Seed          uint64
}

func child(text string) (status int) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() { // the pipe closes with the parent, however that ends
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	var r role
	err := json.Unmarshal([]byte(text), &r)
	switch {
	case err != nil:
	case r.Soak != nil:
		err = service.Soak(ctx, r.Soak, r.Seed, os.Stdout)
	default:
		err = service.Run(ctx, r.Spec, r.Process, r.Slot)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "process %d ended with an error: %v\n", r.Process, err)
		if service.LastCommitFailed(err) {
			return lastCommitFailed
		}
		return runFailed
	}
	return 0
}

// A process is a child.
type process struct {
	id    int
	cmd   *exec.Cmd
	done  chan struct{}
	asked bool // to stop
}

func spawn(r role, stdout io.Writer, logPath string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	logFile, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = logFile.Close() }()
	cmd := exec.Command(self)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), roleVariable+"="+string(text)), stdout, logFile
	// In ours, a frozen child would be continued when our own shell exits.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{id: r.Process, cmd: cmd, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // its ProcessState says more
		close(p.done)
	}()
	return p, nil
}

// signal does nothing to a process that has ended.
func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

func (p *process) stop() {
	p.asked = true
	p.signal(syscall.SIGTERM)
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.done
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}
