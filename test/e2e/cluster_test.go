//go:build e2e

// Package e2e runs the image in real pods, through kubectl and helm as a user would. `make e2e` runs it.
package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/upgrade/upgrade/internal/api/object"
)

var (
	kubeconfig = flag.String("cluster", "", "the kubeconfig of a cluster to throw away")
	root       = flag.String("root", "", "the top folder of the repository")
	kubectl    = flag.String("kubectl", "", "the path of kubectl")
	helm3      = flag.String("helm3", "", "the path of Helm 3")
	helm4      = flag.String("helm4", "", "the path of Helm 4")
)

const (
	upgradeImage = "localhost/upgrade:e2e"
	webhookImage = "localhost/widget-webhook:e2e"
	standinImage = "localhost/standin:e2e"
)

func TestMain(m *testing.M) {
	if flag.Parse(); *kubeconfig == "" {
		fmt.Fprintln(os.Stderr, "These tests never use your own kubeconfig. Run them with `make e2e`.")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// space is a namespace for one test. It enforces the restricted Pod Security Standard.
type space struct {
	*testing.T
	name, home string
}

func newSpace(t *testing.T) space {
	s := space{t, "e2e-" + rand.String(6), t.TempDir()}
	s.kubectl("create", "namespace", s.name)
	s.kubectl("label", "namespace", s.name, "pod-security.kubernetes.io/enforce=restricted")
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := s.try("", *kubectl, "get", "jobs,pods,events")
			logs, _ := s.try("", *kubectl, "logs", "--selector=app.kubernetes.io/name", "--all-containers", "--prefix", "--tail=40")
			t.Log(state, logs)
		}
		s.kubectl("delete", "clusterroles,clusterrolebindings", "--selector=app.kubernetes.io/name="+s.name+"-upgrade")
		s.kubectl("delete", "namespace", s.name, "--wait=false")
	})
	return s
}

// try runs a program in the namespace. It returns stdout, or on failure all of the output.
func (s space) try(stdin, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 6*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, append(args, "--namespace", s.name)...)
	command.Env = []string{"KUBECONFIG=" + *kubeconfig, "HOME=" + s.home, "PATH=" + os.Getenv("PATH")}
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := command.Run(); err != nil {
		return stdout.String() + stderr.String(), fmt.Errorf("%s %s: %w", filepath.Base(program), strings.Join(args, " "), err)
	}
	return stdout.String(), nil
}

func (s space) run(stdin, program string, args ...string) string {
	s.Helper()
	out, err := s.try(stdin, program, args...)
	if err != nil {
		s.Fatalf("%v\n%s", err, out)
	}
	return out
}

func (s space) kubectl(args ...string) string {
	s.Helper()
	return s.run("", *kubectl, args...)
}

func (s space) apply(manifests string) {
	s.Helper()
	s.run(manifests, *kubectl, "apply", "--filename=-")
}

func (s space) decode(text string) object.Object {
	s.Helper()
	o, err := object.Decode([]byte(text))
	if err != nil {
		s.Fatalf("%v in %s", err, text)
	}
	return o
}

func (s space) get(args ...string) object.Object {
	s.Helper()
	return s.decode(s.kubectl(append([]string{"get", "--output=json"}, args...)...))
}

func (s space) list(args ...string) []object.Object {
	s.Helper()
	return objects(s.get(args...).List("items"))
}

func objects(items []any) []object.Object {
	list := make([]object.Object, len(items))
	for i, item := range items {
		list[i] = item.(map[string]any)
	}
	return list
}

func (s space) eventually(what string, holds func() bool) {
	s.Helper()
	for end := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(time.Second) {
		if time.Now().After(end) {
			s.Fatal("gave up waiting for ", what)
		}
	}
}

// files writes files into a new folder, and returns that.
func (s space) files(files map[string]string) string {
	dir := s.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			s.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			s.Fatal(err)
		}
	}
	return dir
}

func (s space) want(what string, got any, json string) {
	s.Helper()
	if text := string(object.JSON(got)); text != json {
		s.Errorf("%s is %s, want %s", what, text, json)
	}
}

func (s space) wantText(what, text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

// ended waits for a Job to end. It returns the condition, as "Complete" or "Failed: REASON", and the Job's one pod.
func (s space) ended(job string) (outcome string, pod object.Object) {
	s.Helper()
	s.eventually("the end of Job "+job, func() bool {
		for _, condition := range objects(s.get("job", job).List("status", "conditions")) {
			switch condition.Text("type") {
			case "Complete":
				outcome = "Complete"
			case "Failed":
				outcome = "Failed: " + condition.Text("reason")
			}
		}
		return outcome != ""
	})
	pods := s.list("pods", "--selector=job-name="+job)
	if len(pods) != 1 {
		s.Fatalf("Job %s has the pods %v, want one", job, pods)
	}
	return outcome, pods[0]
}

// terminated returns the end of our container in the pod, or nil.
func terminated(pod object.Object) object.Object {
	for _, status := range objects(pod.List("status", "containerStatuses")) {
		if status.Text("name") == "upgrade" {
			return status.Map("state", "terminated")
		}
	}
	return nil
}
