package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Root returns the top folder of the repository, which must hold the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "tool.sh")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("hack/tool.sh is not above the working directory; run this from inside the repository")
}

// Tool returns the path of kube-apiserver, kube-controller-manager, kubectl, etcd or helm,
// which hack/tool.sh installs on first use.
func Tool(ctx context.Context, name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	// Test packages run at once, and the script can only lock where there is a flock command.
	if err := os.MkdirAll(filepath.Join(root, ".cache"), 0o755); err != nil {
		return "", err
	}
	lock, err := os.OpenFile(filepath.Join(root, ".cache", "testenv.lock"), os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}

	var stderr bytes.Buffer
	script := exec.CommandContext(ctx, filepath.Join(root, "hack", "tool.sh"), name)
	script.Stderr = &stderr
	path, err := script.Output()
	if err != nil {
		return "", fmt.Errorf("finding %s: %w\n%s", name, err, &stderr)
	}
	return strings.TrimSpace(string(path)), nil
}

// A leash ends child processes when this process ends, even by SIGKILL or a test's timeout. envtest offers no
// way to ask for that, so each child starts through a script that leaves a watcher in its process group.
// The watcher reads a FIFO whose only writer is this process.
type leash struct {
	dir  string
	fifo *os.File
}

const leashScript = `#!/bin/sh
dir=$(dirname "$0")
(read -r _ <"$dir/leash"; kill -9 $$; rm -rf "$dir") >/dev/null 2>&1 </dev/null &
exec "$@"
`

// toolScript is what envtest runs in place of a server. It first asks for --help, to learn the flags.
const toolScript = `#!/bin/sh
[ "$1" != --help ] || exec "$0.real" --help
echo $$ >"$0.pid"
exec "$(dirname "$0")/leashed" "$0.real" "$@" >>"$0.log" 2>&1
`

func newLeash(dir string) (*leash, error) {
	path := filepath.Join(dir, "leash")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, err
	}
	l := &leash{dir: dir}
	if err := writeScript(l.script(), leashScript); err != nil {
		return nil, err
	}
	var err error
	l.fifo, err = os.OpenFile(path, os.O_RDWR, 0)
	return l, err
}

// script is a program that runs its arguments on the leash.
func (l *leash) script() string { return filepath.Join(l.dir, "leashed") }

// tool returns a program that runs a tool on the leash, under a name, and logs to a file.
func (l *leash) tool(ctx context.Context, tool, name string) (string, error) {
	target, err := Tool(ctx, tool)
	if err != nil {
		return "", err
	}
	if target, err = filepath.Abs(target); err != nil {
		return "", err
	}
	path := filepath.Join(l.dir, name)
	return path, errors.Join(os.Symlink(target, path+".real"), writeScript(path, toolScript))
}

// kill ends a tool and its watcher. The watcher keeps the group's id from being reused until then.
func (l *leash) kill(name string) {
	path := filepath.Join(l.dir, name+".pid")
	text, _ := os.ReadFile(path)
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && pid > 1 {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
		_ = os.Remove(path)
	}
}

func (l *leash) release() { _ = l.fifo.Close() }

func writeScript(path, text string) error {
	// A child forked while the file is open for writing would make running it fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(text), 0o700)
}
