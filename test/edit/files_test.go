package edit

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// randomSteps returns a migration over the ConfigMaps of a namespace that edits, creates and deletes.
func randomSteps(r *rand.Rand, namespace string) string {
	key := func() string { return string(rune('a' + r.IntN(4))) }
	text := "steps:\n"
	for i := range 8 {
		operation := []string{
			fmt.Sprintf("set: {path: .data.%s, value: %q}", key(), textsToMisread[r.IntN(len(textsToMisread))]),
			fmt.Sprintf("default: {path: .metadata.annotations.%s, value: 'no'}", key()),
			fmt.Sprintf("rename: {from: .data.%s, to: .data.new%d}", key(), i),
			fmt.Sprintf("remove: .data.%s", key()),
		}[r.IntN(4)]
		verb := []string{
			"edit:\n      - " + operation, "edit:\n      - " + operation, "edit:\n      - " + operation,
			fmt.Sprintf("create:\n      kinds: [{apiVersion: v1, kind: ConfigMap}]\n      jq: |\n"+
				"        {apiVersion, kind, data, metadata: {name: (.metadata.name + \"-%d\"), namespace: .metadata.namespace}}", i),
			"delete: {}",
		}[(i+r.IntN(2))%5]
		text += fmt.Sprintf("  - match: {apiVersion: v1, kind: ConfigMap, namespace: %s, labelSelector: group=%s, where: .data.%s != null}\n    %s\n",
			namespace, key(), key(), verb)
	}
	return text
}

var textsToMisread = []string{"on", "010", "1.10", "null", "12:30", "a: b # c", " lead\ntrail \n", "two\nlines", "é", "plain"}

func TestFilesAndRunGiveTheSameObjects(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	for seed := range uint64(4) {
		r, namespace, manifests := rand.New(rand.NewPCG(seed, 0)), env.Namespace(), ""
		for i := range 16 {
			o := testenv.Ref("v1", "ConfigMap", namespace, fmt.Sprint("c", i)).
				With(object.Keys("metadata", "labels", "group"), string(rune('a'+i%4))).With(object.Keys("data", "kept"), "yes")
			for range 4 {
				o = o.With(object.Keys("data", string(rune('a'+r.IntN(4)))), textsToMisread[r.IntN(len(textsToMisread))])
			}
			env.Create(o)
			manifests += "---\n" + yamlfile.Render(o)
		}
		dir := env.Files(map[string]string{"migrations/0001_random.yaml": randomSteps(r, namespace), "all.yaml": manifests})
		migrations := filepath.Join(dir, "migrations")
		env.Upgrade("run", "--dir", migrations, "--name", "random", "-n", env.Namespace()).Want(t, 0)
		env.Upgrade("files", "--dir", migrations, "--write", filepath.Join(dir, "all.yaml")).Want(t, 0, "1 file changed")

		data, err := os.ReadFile(filepath.Join(dir, "all.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		inFiles, err := testenv.Parse(string(data))
		if err != nil {
			t.Fatal(err)
		}
		onCluster := slices.DeleteFunc(env.List("v1", "ConfigMap", namespace), func(o object.Object) bool { return o.Name() == "kube-root-ca.crt" })
		for i, o := range onCluster {
			onCluster[i] = o.Unassigned().Without(object.Keys("metadata", "managedFields"))
		}
		if diff := yamlfile.DiffObjects("run", "files", onCluster, inFiles, nil); diff != "" {
			t.Errorf("seed %d:\n%s", seed, diff)
		}
	}
}
