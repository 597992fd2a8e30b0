package offline

import (
	"context"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
	"github.com/upgrade/upgrade/pkg/upgrade"
)

func TestTheLibraryRefusesBadOptionsBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	env := testenv.Offline(t)
	files := fstest.MapFS{"migrations/0001_func.yaml": {Data: []byte(inGroup(kit.Editing("func: edit")))}}
	edit := func(context.Context, map[string]any) error { return nil }
	for cause, spoil := range map[string]func(*upgrade.Options){
		"name":      func(o *upgrade.Options) { o.Name = "" },
		"namespace": func(o *upgrade.Options) { o.Namespace = "" },
		"edit":      func(o *upgrade.Options) { o.Funcs["edit"] = nil },
		"sideways":  func(o *upgrade.Options) { o.Phase = "sideways" },
		"unknown":   func(o *upgrade.Options) { o.Params = map[string]string{"unknown": "x"} },
		"Ignore":    func(o *upgrade.Options) { o.Ignore = []string{"spec["} },
		"negative":  func(o *upgrade.Options) { o.QPS = -1 },
	} {
		options := upgrade.Options{Name: "app", Namespace: "shop", Funcs: map[string]upgrade.Func{"edit": edit}}
		spoil(&options)
		result, err := upgrade.Run(t.Context(), env.Config, files, options)
		if result.ExitCode != 4 || !strings.Contains(result.Error, cause) {
			t.Errorf("got %d and %v, want 4 and %q", result.ExitCode, err, cause)
		}
	}
}
