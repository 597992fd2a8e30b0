package storage

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

// A server that lags still writes the old version for a while. --settle is there to outlast that.
func TestStorageOutwaitsAnAPIServerThatLags(t *testing.T) {
	t.Parallel()
	const lag = 3 * time.Second
	r := kit.OldReleaseOn(t, testenv.Private(t, testenv.Options{Lag: lag}), kit.PlainConversion, 20)
	r.AddV2()
	r.Update(func(crd *testenv.CRD) { crd.Spec.Versions[0].Storage, crd.Spec.Versions[1].Storage = true, false })
	r.FlushCache()

	// This change is not awaited, and every second write of the operator goes to the server that has yet to hear of it.
	_, err := r.Env.Do(t.Context(), http.MethodPatch, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/"+r.CRDName, "application/json-patch+json",
		[]byte(`[{"op":"replace","path":"/spec/versions/0/storage","value":false},{"op":"replace","path":"/spec/versions/1/storage","value":true}]`))
	r.NoError(nil, err)
	process := r.Env.Start(r.Command("storage", r.CRDName, "--settle=10s"))
	operator := r.Env.Proxy()
	for i := range 20 {
		address := fmt.Sprintf("%s/apis/%s/namespaces/%s/widgets/%s", operator.Config.Host, r.V2, r.Namespace, testenv.WidgetName(i))
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPatch, address, strings.NewReader(fmt.Sprintf(`{"spec":{"note":"write %d"}}`, i)))
		request.Header.Set("Content-Type", "application/merge-patch+json")
		if response, err := http.DefaultClient.Do(request); err == nil {
			_ = response.Body.Close()
		}
	}
	late := 0
	for _, stored := range r.Stored() {
		if stored.APIVersion() == r.V1 && strings.HasPrefix(stored.Text("spec", "note"), "write") {
			late++
		}
	}
	if late == 0 {
		t.Error("no write was stored at v1 after the change, so no server lags")
	}
	process.Wait().Want(t, 0)
	r.WantStoredAt(map[string]int{"v2": 20})
	r.WantStoredVersions("v2")
}
