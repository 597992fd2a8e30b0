package testenv

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/upgrade/upgrade/pkg/report"
)

// Binary returns the path of cmd/upgrade, which it builds on first use: with the race detector if this
// program has it. TESTENV_BINARY names a ready-made one instead, such as a release.
func (c *Cluster) Binary() (string, error) { return c.binary() }

func (c *Cluster) build() (string, error) { return build(c.Dir) }

// BuildOnce builds the program for all the control planes of this process, before any test's deadline runs.
func BuildOnce() (remove func(), err error) {
	dir, err := os.MkdirTemp("", "upgrade-testenv-")
	if err != nil {
		return nil, err
	}
	path, err := build(dir)
	return func() { _ = os.RemoveAll(dir) }, cmp.Or(err, os.Setenv("TESTENV_BINARY", path))
}

func build(dir string) (string, error) {
	if path := os.Getenv("TESTENV_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "upgrade")
	args := []string{"build", "-o", path}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	command := exec.Command("go", append(args, "./cmd/upgrade")...)
	command.Dir = root
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building cmd/upgrade: %w\n%s", err, output)
	}
	return path, nil
}

// Command is a program to run. It inherits no environment variable but PATH and GOCOVERDIR.
type Command struct {
	// Path is the program. The default is cmd/upgrade.
	Path string
	Args []string
	// Kubeconfig becomes KUBECONFIG. The default is the administrator's.
	Kubeconfig string
	// Env has more variables, each "NAME=value".
	Env []string
	// Dir is the working directory. The default is an empty one, which is also HOME.
	Dir   string
	Stdin string
	// Echo, if set, also gets stdout and stderr as they come, from two goroutines.
	Echo io.Writer
}

// Process is a started Command.
type Process struct {
	args           []string
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
	done           chan struct{}
}

// StartProcess starts a command, which ends with the cluster at the latest.
func (c *Cluster) StartProcess(command Command) (*Process, error) {
	home, err := os.MkdirTemp(c.Dir, "home-")
	if err != nil {
		return nil, err
	}
	if command.Path == "" {
		if command.Path, err = c.Binary(); err != nil {
			return nil, err
		}
	}
	if command.Kubeconfig == "" {
		command.Kubeconfig = c.Kubeconfig
	}
	if command.Dir == "" {
		command.Dir = home
	}
	p := &Process{args: append([]string{filepath.Base(command.Path)}, command.Args...), done: make(chan struct{})}
	p.stdout.echo, p.stderr.echo = command.Echo, command.Echo
	p.cmd = exec.Command(c.leash.script(), append([]string{command.Path}, command.Args...)...)
	p.cmd.Dir = command.Dir
	p.cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "KUBECONFIG=" + command.Kubeconfig,
		"GORACE=atexit_sleep_ms=0 halt_on_error=1", "GOCOVERDIR=" + os.Getenv("GOCOVERDIR"),
	}, command.Env...)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(command.Stdin), &p.stdout, &p.stderr
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait()                                      // the exit code is in ProcessState
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // the leash's watcher
		close(p.done)
	}()
	return p, nil
}

// Signal sends a signal. A process that has ended ignores it.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process as the kernel would, and waits for that.
func (p *Process) Kill() Result {
	p.Signal(syscall.SIGKILL)
	return p.Wait()
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Stderr returns what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// WaitForLog returns once stderr holds text.
func (p *Process) WaitForLog(ctx context.Context, text string) error {
	return Poll(ctx, fmt.Sprintf("%s to log %q", p.args[0], text), func() error {
		ended := false
		select {
		case <-p.done:
			ended = true
		default:
		}
		switch logged := p.Stderr(); {
		case strings.Contains(logged, text):
			return nil
		case ended:
			return finalError{fmt.Errorf("it ended: %s", p.Wait())}
		default:
			return errors.New("it logged:\n" + logged)
		}
	})
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	<-p.done
	result := Result{
		Args: p.args, Stdout: p.stdout.String(), Stderr: p.stderr.String(),
		Code: p.cmd.ProcessState.ExitCode(), State: p.cmd.ProcessState,
	}
	result.ReportErr = json.Unmarshal([]byte(result.Stdout), &result.Report)
	return result
}

// Result is how a process ended.
type Result struct {
	Args           []string
	Stdout, Stderr string
	// Code is the exit code, or -1 after a fatal signal.
	Code  int
	State *os.ProcessState
	// Report is stdout parsed, under `-o json`. ReportErr is nil if stdout is one JSON object.
	Report    report.Report
	ReportErr error
}

// Output returns stdout and stderr together.
func (r Result) Output() string { return r.Stdout + r.Stderr }

// String shows the whole run, for a test's failure message.
func (r Result) String() string {
	cut := func(text string) string {
		if len(text) > 8000 {
			return text[:4000] + "\n[...]\n" + text[len(text)-4000:]
		}
		return text
	}
	return fmt.Sprintf("%s: exit %d\n--- stdout\n%s--- stderr\n%s", strings.Join(r.Args, " "), r.Code, cut(r.Stdout), cut(r.Stderr))
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
	echo   io.Writer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.echo != nil {
		_, _ = b.echo.Write(data)
	}
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
