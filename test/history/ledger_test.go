package history

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestTheLedgerAndTheOutputStaySmallAfterTenThousandFailures(t *testing.T) {
	const widgets, runs = 1000, 10
	env, w := kit.WithWidgets(t, widgets)
	// Each object fails with a long message of its own.
	set := w.Set(map[string]string{"0001_fail.yaml": kit.Editing("jq: error(.metadata.uid * 100)")})
	var sizes []int
	for range runs {
		result := set.Run("run").Want(t, 3).WantCounts(t, 1, widgets, 0, widgets)
		if size := len(result.Output()); size > 100<<10 {
			t.Fatalf("3.6 MB of refusals gave %d bytes of output", size)
		}
		sizes = append(sizes, len(object.JSON(env.Get(set.Ledger())["data"])))
	}
	// Times and counts may differ by a few digits.
	if sizes[0] > 4<<10 || sizes[runs-1] > sizes[0]+64 {
		t.Errorf("the ledger's size after each failed run: %v", sizes)
	}
}

func TestTheLedgerAndTheLogStaySmallAfterAThousandRetries(t *testing.T) {
	env, w := kit.WithWidgets(t, 250)
	set := kit.Recolor(w)
	var tries sync.Map
	proxy := kit.Proxied(env, set)
	proxy.Hook(func(r testenv.Request) testenv.Action {
		count, _ := tries.LoadOrStore(r.Path, new(atomic.Int32))
		if kit.WritesWidget(r) && count.(*atomic.Int32).Add(1) <= 4 {
			return testenv.Action{Status: http.StatusServiceUnavailable, Message: testenv.Unique("try again")}
		}
		return testenv.Action{}
	})
	result := set.Run("run").Want(t, 0).WantCounts(t, 1, 250, 250, 0)
	retries := kit.CountRequests(proxy, func(r testenv.Request) bool { return r.Status == http.StatusServiceUnavailable })
	size, lines := len(object.JSON(env.Get(set.Ledger())["data"])), strings.Count(result.Stderr, "\n")
	if retries != 1000 || size > 2<<10 || lines > 100 {
		t.Errorf("%d retries left a ledger of %d bytes and %d lines of log", retries, size, lines)
	}
}

func TestTheLedgerHasNothingThatHelmOrArgoCDPruneBy(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	set.Run("run").Want(t, 0)
	if ledger := env.Get(set.Ledger()); len(ledger.Labels()) > 0 || ledger.List("metadata", "ownerReferences") != nil {
		t.Errorf("the ledger is %s", object.JSON(ledger))
	}
}

func TestALedgerThatCannotBeReadIsRefusedAndKept(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	for data, says := range map[string]string{
		`{accounts: "someone else's"}`:     "--name",
		`{format: "2"}`:                    "newer",
		`{format: "1", migration.1: "{{"}`: "damaged",
	} {
		set := kit.Recolor(w)
		env.Create(set.Ledger().With(object.Keys("data"), map[string]any(env.Object(data))))
		before := set.Revisions()
		kit.WantError(t, set.Run("run").Want(t, 3), set.Ledger().Name(), says)
		before.WantSame(t, set.Revisions())
	}
}

func TestABroadDeleteSparesTheLedger(t *testing.T) {
	env, w := kit.WithWidgets(t, 1)
	set := kit.Recolor(w)
	other := env.Create(testenv.Ref("v1", "ConfigMap", set.Namespace, "other"))
	set.Write("0002_tidy.yaml", "steps: [{match: {apiVersion: v1, kind: ConfigMap, namespace: "+set.Namespace+"}, delete: {}}]")
	set.Run("run").Want(t, 0).WantCounts(t, 2, 1, 1, 0)
	set.Run("status").Want(t, 0).WantStates(t, "1:applied 2:applied")
	if env.Exists(other) {
		t.Errorf("%s is still there", other)
	}
}
