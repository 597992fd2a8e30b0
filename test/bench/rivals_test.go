package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/internal/testenv"
)

const (
	metadataPage = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	whole        = "application/json"
)

// floor is the least that can rewrite objects: pages of metadata, and one empty patch each, 32 at a time.
func floor(f *fixture) measured {
	return f.measure(f.storedAtV2(), func() { f.patchAll("v2", "{}", 32, metadataPage, metadataOnly) })
}

// baseline is the loop that operators write: list, and patch one at a time, with no throttle.
func baseline(f *fixture) measured {
	return f.measure(f.storedAtV2(), func() { f.patchAll("v2", "{}", 1, whole, whole) })
}

const edited = `"color":"red"`

// barePatches makes the edit's change without reading any object's content.
func barePatches(f *fixture) measured {
	return f.measure(edited, func() { f.patchAll("v1", `{"spec":{"colour":null,"color":"red"}}`, 32, metadataPage, metadataOnly) })
}

func (f *fixture) patchAll(version, patch string, atOnce int, pageType, answerType string) {
	client, err := rest.HTTPClientFor(f.config)
	f.check(err)
	send := func(method, path, accept, body string) ([]byte, error) {
		request, err := http.NewRequestWithContext(f.b.Context(), method, f.config.Host+path, strings.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.Header = http.Header{"Accept": {accept}, "Content-Type": {"application/merge-patch+json"}}
		response, err := client.Do(request)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s %s: %s", method, path, answer)
		}
		return answer, err
	}
	var group errgroup.Group
	group.SetLimit(atOnce)
	for token, first := "", true; first || token != ""; first = false {
		answer, err := send(http.MethodGet, f.path(version, "")+"?limit=500&continue="+url.QueryEscape(token), pageType, "")
		f.check(err)
		var page metav1.PartialObjectMetadataList
		f.check(json.Unmarshal(answer, &page))
		for _, item := range page.Items {
			group.Go(func() error {
				_, err := send(http.MethodPatch, f.path(version, item.Name), answerType, patch)
				return err
			})
		}
		token = page.Continue
	}
	f.check(group.Wait())
}

// kubernetesMigrator is kube-controller-manager's own, with its default flags. Its start-up is not timed.
func kubernetesMigrator(f *fixture) measured {
	manager := f.env.Start(testenv.Command{Path: f.env.Tool("kube-controller-manager"), Args: []string{
		"--kubeconfig=" + f.kubeconfig, "--leader-elect=false", "--secure-port=0", migratorGates,
		"--controllers=garbage-collector-controller,storage-version-migrator-controller",
	}})
	f.check(manager.WaitForLog(f.b.Context(), "Proceeding to collect garbage"))
	return f.measure(f.storedAtV2(), func() {
		migration := f.env.CreateYAML(f.w.Expand(`{apiVersion: storagemigration.k8s.io/v1alpha1, kind: StorageVersionMigration,
			metadata: {name: widgets}, spec: {resource: {group: $GROUP, version: v2, resource: widgets}}}`))[0]
		f.env.Eventually("the migration to succeed", func() error {
			time.Sleep(100 * time.Millisecond)
			conditions := f.env.Get(migration).List("status", "conditions")
			if !strings.Contains(fmt.Sprint(conditions), "type:Succeeded") {
				return fmt.Errorf("its conditions are %v", conditions)
			}
			return nil
		})
	})
}
