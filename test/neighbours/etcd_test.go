package neighbours

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/upgrade/upgrade/internal/testenv"
)

type objectKey struct{ folder, name string }

// snapshot is what etcd holds of one namespace.
type snapshot map[objectKey]content

func (s snapshot) get(r resource, name string) content { return s[objectKey{r.folder, name}] }

func (s snapshot) all(r resource) []content {
	var objects []content
	for key, o := range s {
		if key.folder == r.folder {
			objects = append(objects, o)
		}
	}
	return objects
}

func (s snapshot) hasUID(uid string) bool {
	for _, o := range s {
		if uidPath.text(o) == uid {
			return true
		}
	}
	return false
}

func readEtcd(ctx context.Context, c *testenv.Cluster, namespace string, resources ...resource) (snapshot, error) {
	found := snapshot{}
	for _, r := range resources {
		values, err := c.Stored(ctx, "", r.folder+"/"+namespace)
		if err != nil {
			return nil, err
		}
		for _, value := range values {
			o, err := decode(value.Raw)
			if err != nil {
				return nil, fmt.Errorf("%s/%s: %w", r.folder, value.Key, err)
			}
			found[objectKey{r.folder, namePath.text(o)}] = o
		}
	}
	return found, nil
}

func decode(raw []byte) (content, error) {
	if !json.Valid(raw) {
		typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(raw, nil, nil)
		if err != nil {
			return nil, err
		}
		raw = []byte(toJSON(typed))
	}
	var o content
	err := json.Unmarshal(raw, &o)
	return o, err
}
