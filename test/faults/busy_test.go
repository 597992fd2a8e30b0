package faults

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestA401AfterRequestsHaveSucceededIsTriedAgain(t *testing.T) {
	env, w := kit.WithWidgets(t, 2)
	set := kit.Recolor(w)
	var writes atomic.Int32
	proxy := kit.Proxied(env, set)
	proxy.Hook(func(testenv.Request) testenv.Action { return testenv.Action{Status: http.StatusUnauthorized} })
	set.Run("run").Want(t, 3, "401")
	if sent := proxy.Requests(); len(sent) != 1 {
		t.Errorf("want credentials that never worked to be tried once, got %v", sent)
	}

	proxy.Hook(func(r testenv.Request) testenv.Action {
		if kit.WritesWidget(r) && writes.Add(1) <= 2 {
			return testenv.Action{Status: http.StatusUnauthorized}
		}
		return testenv.Action{}
	})
	set.Run("run").Want(t, 0).WantCounts(t, 1, 2, 2, 0)
}

func TestABusyObjectHoldsUpNoOther(t *testing.T) {
	r := kit.NewRelease(t, kit.TypedWebhook, 4)
	busy := r.Ref("v2", "w-0000")
	r.Env.PatchStatus(busy, "status: {phase: Stored}")
	// Its controller writes once for every so many requests that concern it.
	writeEvery := func(n int32) {
		var requests atomic.Int32
		r.Proxy.Hook(func(request testenv.Request) testenv.Action {
			if !strings.Contains(request.Path, "/w-0000") {
				return testenv.Action{}
			}
			if count := requests.Add(1); count%n == 0 {
				if _, err := r.Env.Cluster.PatchStatus(t.Context(), busy, fmt.Sprintf("status: {phase: p%d-%d}", n, count)); err != nil {
					t.Error(err)
				}
			}
			return testenv.Action{}
		})
	}
	writeEvery(1)
	r.Storage().Want(t, 1, "w-0000", "kept changing", "was left as it is")
	kit.WantJSON(t, "the stored versions", []any{r.StoredAt(), r.StoredVersions()}, `[{"v2":4},["v1","v2"]]`)
	writeEvery(8)
	r.Storage().Want(t, 0)
	kit.WantOnlyV2(t, r.Widgets, 4)
}
