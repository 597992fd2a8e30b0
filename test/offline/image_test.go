package offline

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestTheImageHoldsOneProgramAndRunsItWithoutRoot(t *testing.T) {
	t.Parallel()
	// Any static program will do, and the one that packs images is the quickest to build.
	dir := t.TempDir()
	program, image := filepath.Join(dir, "upgrade"), filepath.Join(dir, "image.tar")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../hack/image")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	for _, command := range []*exec.Cmd{build, exec.CommandContext(t.Context(), "go", "run", "../../hack/image", "-tag=upgrade:1", "-o", image, program)} {
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
	tar := func(args ...string) []byte {
		t.Helper()
		output, err := exec.CommandContext(t.Context(), "tar", append([]string{"-C", dir}, args...)...).Output()
		if err != nil {
			t.Fatalf("tar %v: %v", args, err)
		}
		return output
	}
	tar("-xf", image)
	var manifests []struct {
		Config string
		Layers []string
	}
	if err := json.Unmarshal(tar("-xOf", image, "manifest.json"), &manifests); err != nil || len(manifests) != 1 || len(manifests[0].Layers) != 1 {
		t.Fatalf("want one image of one layer, got %v, %v", manifests, err)
	}
	kit.WantJSON(t, "the files", strings.Fields(string(tar("-tzf", filepath.Join(dir, manifests[0].Layers[0])))), `["upgrade"]`)
	config, err := object.Decode(tar("-xOf", image, manifests[0].Config))
	if err != nil {
		t.Fatal(err)
	}
	kit.WantJSON(t, "user and entry point", []any{config.Text("config", "User"), config.List("config", "Entrypoint")}, `["65532:65532",["/upgrade"]]`)
}
