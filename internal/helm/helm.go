// Package helm reads what Helm keeps in a cluster: the marks on the objects that it owns, and its records of releases.
// A record also holds the release's values, which this package never decodes.
package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// The marks.
const (
	NameAnnotation      = "meta.helm.sh/release-name"
	NamespaceAnnotation = "meta.helm.sh/release-namespace"
	ManagedByLabel      = "app.kubernetes.io/managed-by"
	// KeepAnnotation with the value "keep" stops Helm from deleting an object.
	KeepAnnotation = "helm.sh/resource-policy"
	// HookAnnotation takes an object out of the release's manifest.
	HookAnnotation = "helm.sh/hook"
)

// ID names a release. The zero value is none.
type ID struct{ Namespace, Name string }

func (id ID) String() string {
	if id.Namespace == "" {
		return id.Name
	}
	return id.Namespace + "/" + id.Name
}

// OwnerOf returns the release that has an object among its templates, or had.
func OwnerOf(obj object.Object) ID {
	return ID{obj.Text("metadata", "annotations", NamespaceAnnotation), obj.Text("metadata", "annotations", NameAnnotation)}
}

// Release is one revision of a release.
type Release struct {
	ID
	Chart string
	// ServerSide says that Helm applies it on the server, as Helm 4 does for a new release.
	ServerSide bool
	// Objects are those of its manifest. One with no namespace is in that of the release, if its kind has any.
	Objects []object.Object
}

// Find returns the object of the manifest that has a kind and a name, or nil.
func (r Release) Find(kind, name string) object.Object {
	if i := slices.IndexFunc(r.Objects, func(obj object.Object) bool { return obj.Kind() == kind && obj.Name() == name }); i >= 0 {
		return r.Objects[i]
	}
	return nil
}

// Each visits the revisions that Helm's next command would read: of each release the deployed one, and then the latest
// if that is another. With an id, it reads only that release. A record that cannot be read is an error at the end.
func Each(ctx context.Context, client *kube.Client, id ID, visit func(Release)) error {
	selector := "owner=helm,status notin (superseded,uninstalled)"
	if id.Name != "" {
		selector += ",name=" + id.Name
	}
	var unread error
	for _, resource := range []kube.Resource{kube.Secrets, kube.ConfigMaps} {
		var records []object.Object
		err := kube.Each(ctx, client, kube.Query{Resource: resource, Namespace: id.Namespace, Labels: selector, MetadataOnly: true}, func(item kube.Item) error {
			records = append(records, item.Object)
			return nil
		})
		if resource == kube.ConfigMaps && kube.IsForbidden(err) { // Few installs keep their records there.
			break
		} else if err != nil {
			return err
		}
		for _, record := range current(records) {
			item, err := client.Get(ctx, resource, record.Namespace(), record.Name())
			if err != nil {
				return err
			}
			if !item.Exists() {
				continue
			}
			if release, ok := decode(item.Object); ok {
				visit(release)
			} else {
				unread = fmt.Errorf("%s is not a record that Helm 3 or 4 wrote", item.Object)
			}
		}
	}
	return unread
}

func idOf(record object.Object) ID { return ID{record.Namespace(), record.Labels()["name"]} }

func current(records []object.Object) (kept []object.Object) {
	revision := func(record object.Object) int {
		number, _ := strconv.Atoi(record.Labels()["version"])
		return number
	}
	slices.SortFunc(records, func(a, b object.Object) int {
		return cmp.Or(cmp.Compare(idOf(a).String(), idOf(b).String()), revision(a)-revision(b))
	})
	for i, record := range records {
		if record.Labels()["status"] == "deployed" || i == len(records)-1 || idOf(records[i+1]) != idOf(record) {
			kept = append(kept, record)
		}
	}
	return kept
}

// decode gives no cause, as that could quote a value.
func decode(record object.Object) (_ Release, ok bool) {
	const longest = 256 << 20
	text := io.Reader(bytes.NewReader([]byte(record.Text("data", "release"))))
	if record.IsSecret() {
		text = base64.NewDecoder(base64.StdEncoding, text)
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, text))
	if err != nil {
		return Release{}, false
	}
	var stored struct {
		Manifest    string
		ApplyMethod string `json:"apply_method"`
		Chart       struct{ Metadata struct{ Name string } }
	}
	if json.NewDecoder(io.LimitReader(unzipped, longest)).Decode(&stored) != nil {
		return Release{}, false
	}
	file, err := yamlfile.Parse(yamlfile.Stdin, []byte(stored.Manifest))
	if err != nil {
		return Release{}, false
	}
	release := Release{ID: idOf(record), Chart: stored.Chart.Metadata.Name, ServerSide: stored.ApplyMethod == "ssa"}
	for _, found := range file.Objects {
		release.Objects = append(release.Objects, found.Object)
	}
	return release, true
}
