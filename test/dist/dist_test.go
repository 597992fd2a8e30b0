//go:build dist

// Package dist uses a release as a stranger would: from outside the checkout.
package dist

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
)

const module = "github.com/upgrade/upgrade"

var plane testenv.Shared

func TestMain(m *testing.M) { os.Exit(plane.Run(m)) }

func run(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	command := exec.Command(args[0], args[1:]...)
	command.Dir, command.Env = dir, append(os.Environ(), env...)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

func root(t *testing.T) string {
	t.Helper()
	dir, err := testenv.Root()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// migrates runs the main job with a program, and judges it by etcd.
func migrates(t *testing.T, program string, args func(*testenv.Set) []string) {
	t.Helper()
	env := plane.Env(t)
	w := env.Widgets(testenv.WidgetOptions{})
	w.Fill(20)
	w.AddV2()
	set := w.Set(map[string]string{"0001_v2.yaml": `steps:
  - storage: {crd: $CRD, renamed: {.spec.size: .spec.replicas}}
  - match: {apiVersion: $GROUP/v2, kind: Widget}
    edit: [{rename: {from: .spec.colour, to: .spec.color}}]
`})
	command := set.Command("run")
	if command.Path = program; args != nil {
		command.Args = args(set)
	}
	env.Run(command).Want(t, 0)
	w.WantSpec(20, "color", "red")
	if at := w.StoredAt(); at["v2"] != 20 {
		t.Errorf("stored at %v", at)
	}
}

func wantVersion(t *testing.T, program, version string) {
	t.Helper()
	if got := run(t, "", nil, program, "version"); !strings.HasPrefix(got, "upgrade "+version+" ") {
		t.Errorf("want version %s, got %q", version, got)
	}
}

// holds reports whether a zip or a tar has a file that matches. It looks into archives within, as an image's layers are.
func holds(archive []byte, match func(name string, content []byte) bool) bool {
	matches := func(name string, file io.Reader) bool {
		content, err := io.ReadAll(file)
		return err == nil && (match(name, content) || holds(content, match))
	}
	if zipped, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive))); err == nil {
		return slices.ContainsFunc(zipped.File, func(entry *zip.File) bool {
			file, err := entry.Open()
			return err == nil && matches(entry.Name, file)
		})
	}
	files := tar.NewReader(bytes.NewReader(archive))
	if unpacked, err := gzip.NewReader(bytes.NewReader(archive)); err == nil {
		files = tar.NewReader(unpacked)
	}
	for header, err := files.Next(); err == nil; header, err = files.Next() {
		if matches(header.Name, files) {
			return true
		}
	}
	return false
}

func TestTheArchivesHoldTheirVersionAndThisMachinesRuns(t *testing.T) {
	dist := filepath.Join(root(t), "dist")
	sums, err := os.ReadFile(filepath.Join(dist, "checksums.txt"))
	if err != nil {
		t.Fatalf("run `make dist` first: %v", err)
	}
	ran, version := false, "v"+regexp.MustCompile(`upgrade_([^_]+)_`).FindStringSubmatch(string(sums))[1]
	for line := range strings.Lines(string(sums)) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		data, err := os.ReadFile(filepath.Join(dist, name))
		if err != nil || fmt.Sprintf("%x", sha256.Sum256(data)) != sum {
			t.Errorf("%s does not have its checksum (%v)", name, err)
		}
		if !holds(data, func(file string, content []byte) bool {
			return slices.Contains([]string{"upgrade", "upgrade.exe", "Chart.yaml"}, path.Base(file)) && bytes.Contains(content, []byte(version))
		}) {
			t.Errorf("%s has no program or chart of version %s", name, version)
		}
		if !strings.HasSuffix(name, ".tgz") && !holds(data, func(file string, content []byte) bool {
			return path.Base(file) == "THIRD_PARTY_LICENSES" && bytes.Contains(content, []byte("k8s.io/client-go")) &&
				bytes.Contains(content, []byte("Apache License")) && bytes.Contains(content, []byte(": NOTICE"))
		}) {
			t.Errorf("%s lacks the licences and notices of its dependencies", name)
		}
		if strings.Contains(name, runtime.GOOS+"_"+runtime.GOARCH) {
			dir := t.TempDir()
			run(t, dir, nil, "tar", "-xzf", filepath.Join(dist, name))
			program := filepath.Join(dir, "upgrade")
			ran = true
			wantVersion(t, program, version)
			migrates(t, program, nil)
		}
	}
	if !ran {
		t.Error("no archive is for this machine")
	}
}

// published clones the commit, tags it, and returns the tag and an environment in which Go fetches the module
// from that clone. The tag is the commit's own, as Go keeps what it has fetched.
func published(t *testing.T) (tag string, env []string) {
	t.Helper()
	clone := filepath.Join(t.TempDir(), "upgrade")
	run(t, "", nil, "git", "clone", "--quiet", root(t), clone)
	tag = "v0.0.1-test.g" + run(t, clone, nil, "git", "rev-parse", "--short=12", "HEAD")
	run(t, clone, nil, "git", "tag", tag)
	return tag, []string{
		"GOPRIVATE=" + module, "GIT_ALLOW_PROTOCOL=file", "GOFLAGS=-mod=mod",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + clone + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
}

func TestGoInstallGivesAProgramThatRuns(t *testing.T) {
	tag, env := published(t)
	bin := t.TempDir()
	run(t, bin, append(env, "GOBIN="+bin), "go", "install", module+"/cmd/upgrade@"+tag)
	wantVersion(t, filepath.Join(bin, "upgrade"), tag)
	migrates(t, filepath.Join(bin, "upgrade"), nil)
}

func TestAnotherModuleCanImportTheLibrary(t *testing.T) {
	tag, env := published(t)
	dir := plane.Env(t).Files(map[string]string{"go.mod": "module example.com/operator\n\ngo 1.26.0\n", "main.go": `package main

import (
	"context"
	"log"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"` + module + `/pkg/upgrade"
)

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err == nil {
		_, err = upgrade.Run(context.Background(), config, os.DirFS(os.Args[1]), upgrade.Options{Name: "app", Namespace: os.Args[2], Settle: -1})
	}
	if err != nil {
		log.Fatal(err)
	}
}
`})
	run(t, dir, env, "go", "get", module+"/pkg/upgrade@"+tag)
	run(t, dir, env, "go", "build", "-o", "operator", ".")
	migrates(t, filepath.Join(dir, "operator"), func(set *testenv.Set) []string { return []string{set.Dir, set.Namespace} })
}
