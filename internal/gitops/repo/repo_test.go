package repo_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/format/index"

	"github.com/upgrade/upgrade/internal/gitops/repo"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(name), 0o755))
		must(t, os.WriteFile(name, []byte(content), 0o600))
	}
	return yamlfile.RealPath(".")
}

func TestWhatGitIgnores(t *testing.T) {
	var tracked bytes.Buffer
	must(t, index.NewEncoder(&tracked).Encode(&index.Index{Version: 2, Entries: []*index.Entry{{Name: "forced/a.yaml"}, {Name: "kept.gen.yaml"}}}))
	top := folder(t, map[string]string{
		".git/index": tracked.String(), ".git/info/exclude": "mine.yaml\n",
		".gitignore":     "\ufeffvendor/\r\n# a.yaml\r\n*.gen.yaml\r\n/top.yaml\r\nforced\r\n",
		"sub/.gitignore": "!own.gen.yaml\nlocal.yaml", "module/.git": "gitdir: ../.git/modules/module",
	})
	var ignored repo.Ignored
	for path, want := range map[string]bool{
		"a.yaml": false, "vendor/": true, "sub/vendor/": true, "sub/b.gen.yaml": true, "sub/own.gen.yaml": false, "top.yaml": true, "sub/top.yaml": false,
		"sub/local.yaml": true, "local.yaml": false, "mine.yaml": true, "module/b.gen.yaml": false,
		"forced/": false, "forced/a.yaml": false, "forced/b.yaml": true, "kept.gen.yaml": false,
	} {
		if got := ignored.Has(filepath.Join(top, path), strings.HasSuffix(path, "/")); got != want {
			t.Errorf("%s: got %v", path, got)
		}
	}
}

func TestASpoolGivesBackMoreThanItHoldsInMemory(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	var spool repo.Spool
	defer spool.Close()
	var blobs []repo.Blob
	for i := range byte(4) {
		blobs = append(blobs, spool.Put(bytes.Repeat([]byte{i}, 5<<20)))
	}
	for i, blob := range blobs {
		if !bytes.Equal(spool.Get(blob), bytes.Repeat([]byte{byte(i)}, 5<<20)) || spool.Err() != nil {
			t.Errorf("blob %d has changed: %v", i, spool.Err())
		}
	}
	if left, _ := os.ReadDir(os.TempDir()); len(left) > 0 {
		t.Errorf("a kill would leave %v", left)
	}
}

func TestNothingIsWrittenIfTheSpoolFails(t *testing.T) {
	folder(t, map[string]string{"a.yaml": "old"})
	t.Setenv("TMPDIR", "nowhere")
	drafts := repo.Drafts{Spool: &repo.Spool{}}
	drafts.Put("a.yaml", []byte("old"), make([]byte, 9<<20))
	err := drafts.Write()
	if data, _ := os.ReadFile("a.yaml"); err == nil || !strings.Contains(err.Error(), "TMPDIR") || string(data) != "old" {
		t.Errorf("got %v, and %d bytes", err, len(data))
	}
}

func draftsOf(names ...string) *repo.Drafts {
	drafts := &repo.Drafts{Spool: &repo.Spool{}}
	for _, name := range names {
		drafts.Put(name, []byte("old"), []byte("new"))
	}
	return drafts
}

func TestAWriteKeepsTheModeAndTheLink(t *testing.T) {
	folder(t, map[string]string{"real/a.yaml": "old"})
	must(t, os.Chmod("real/a.yaml", 0o640))
	must(t, os.Symlink("real/a.yaml", "link.yaml"))
	must(t, draftsOf("link.yaml").Write())
	data, err := os.ReadFile("real/a.yaml")
	must(t, err)
	info, err := os.Stat("real/a.yaml")
	must(t, err)
	if _, err := os.Readlink("link.yaml"); err != nil || info.Mode() != 0o640 || string(data) != "new" {
		t.Errorf("link: %v, mode %v, content %s", err, info.Mode(), data)
	}
}

func TestNothingIsWrittenIfOneFileChangedOrWent(t *testing.T) {
	for name, meddle := range map[string]func() error{
		"changed": func() error { return os.WriteFile("b.yaml", []byte("theirs"), 0o600) },
		"went":    func() error { return os.Remove("b.yaml") },
	} {
		folder(t, map[string]string{"a.yaml": "old", "b.yaml": "old"})
		drafts := draftsOf("a.yaml", "b.yaml")
		must(t, meddle())
		err := drafts.Write()
		data, _ := os.ReadFile("a.yaml")
		litter, _ := filepath.Glob(".upgrade*")
		if err == nil || !strings.HasPrefix(err.Error(), "b.yaml") || string(data) != "old" || len(litter) > 0 {
			t.Errorf("%s: error %v, a.yaml %q, left behind %v", name, err, data, litter)
		}
	}
}
