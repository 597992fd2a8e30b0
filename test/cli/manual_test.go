package cli

import (
	"flag"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/examples/widget"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

var update = flag.Bool("update", false, "write the output in the walkthrough again")

var (
	header = regexp.MustCompile(`^Cluster: .*\nupgrade .*\n\n`)
	varies = regexp.MustCompile(`\d+\.\ds|127\.0\.0\.1:\d+`)
)

// steady leaves out what varies: times, ports and the widths of columns.
func steady(text string) string {
	return varies.ReplaceAllString(strings.Join(strings.Fields(text), " "), "*")
}

func readPage(t *testing.T, path string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func firstBlock(page, language string) string {
	return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(page)[1]
}

func TestTheReadmesMigrationGivesTheOutputThatItShows(t *testing.T) {
	const count = 200
	env, w := kit.WithWidgets(t, count)
	w.AddV2()
	readme := strings.ReplaceAll(readPage(t, "../../README.md"), "example.com", w.Group)
	dir, namespace := env.Files(map[string]string{"migrations/0001_v2.yaml": firstBlock(readme, "yaml")}), env.Namespace()
	for _, shown := range strings.Split(firstBlock(readme, "console"), "$ upgrade ")[1:] {
		line, want, _ := strings.Cut(shown, "\n")
		args := strings.Fields(strings.Replace(line, "-n widgets", "-n "+namespace, 1))
		result := env.Run(testenv.Command{Args: args, Dir: dir, Env: []string{"UPGRADE_SETTLE=0s"}}).Want(t, 0)
		if steady(header.ReplaceAllString(result.Stdout, "")) != steady(want) {
			t.Errorf("the README shows\n%s\nbut got %s", want, result)
		}
	}
	w.WantSpec(count, "color", "red")
}

func TestTheWalkthroughGivesTheOutputThatItShows(t *testing.T) {
	t.Parallel()
	const path = "../../docs/walkthrough.md"
	page, env := readPage(t, path), testenv.Private(t, testenv.Options{})
	w := env.Widgets(testenv.WidgetOptions{Group: widget.Group})
	env.Create(testenv.Ref("v1", "Namespace", "", "shop"))
	const manifest = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: cart, namespace: shop}\nspec:\n  size: 2\n"
	env.Apply("argocd-controller", env.Object(manifest))
	byHand := env.Files(map[string]string{"blog.yaml": strings.NewReplacer("cart", "blog", "size: 2", "size: 1").Replace(manifest) + "  note: keep warm\n"})
	env.Run(testenv.Command{Path: env.Tool("kubectl"), Args: []string{"create", "-f", byHand + "/blog.yaml"}}).Want(t, 0)
	w.Break(widget.DropNote)
	w.AddV2()
	next := w.CRD()
	next.Spec.Versions, next.Spec.Conversion = next.Spec.Versions[1:], nil
	dir := env.Files(map[string]string{"deploy/cart.yaml": manifest, "migrations/0001_v2.yaml": firstBlock(page, "yaml"), "next/widgets.json": string(object.JSON(
		object.Object{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": map[string]any{"name": next.Name}, "spec": next.Spec}))})

	// Each command of the page, in order: its exit code, and what the page says that others do after it.
	steps := []struct {
		code int
		then func()
	}{
		{code: 0},
		{code: 3},
		{code: 0, then: func() { env.Apply("argocd-controller", env.Object(readPage(t, dir+"/deploy/cart.yaml"))) }},
		{code: 3, then: func() { w.Mend(); w.FlushCache() }},
		{code: 0},
		{code: 0},
		{code: 0},
		{code: 0},
	}
	blocks := regexp.MustCompile("(?s)```console\n\\$ upgrade ([^\n]*)\n(.*?)```").FindAllStringSubmatch(page, -1)
	if len(blocks) != len(steps) {
		t.Fatalf("the page has %d commands, and the test %d", len(blocks), len(steps))
	}
	for i, block := range blocks {
		result := env.Run(testenv.Command{Args: strings.Fields(block[1]), Dir: dir, Env: []string{"UPGRADE_SETTLE=0s"}}).Want(t, steps[i].code)
		got := header.ReplaceAllString(result.Stdout, "")
		if _, failure, failed := strings.Cut(result.Stderr, "Error: "); failed {
			got += "Error: " + failure
		}
		if page = strings.Replace(page, block[0], "```console\n$ upgrade "+block[1]+"\n"+got+"```", 1); !*update && steady(got) != steady(block[2]) {
			t.Errorf("the page shows\n%s\nbut got %s", block[2], result)
		}
		if steps[i].then != nil {
			steps[i].then()
		}
	}
	kit.WantOnlyV2(t, w, 2)
	kit.WantJSON(t, "spec", w.Stored()[0]["spec"], `{"note":"keep warm","replicas":1}`)
	if versions := w.CRD().Spec.Versions; len(versions) != 1 {
		t.Errorf("the CRD has %d versions", len(versions))
	}
	if *update {
		if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
