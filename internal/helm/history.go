package helm

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
)

// History is the records of one release.
type History struct {
	ID
	// Resource is Secrets or ConfigMaps.
	Resource kube.Resource
	// Records has only their metadata, the oldest first. It is never empty.
	Records []object.Object
}

// Revision returns the number of a record.
func Revision(record object.Object) int {
	number, _ := strconv.Atoi(record.Labels()["version"])
	return number
}

// Status returns that of a record, such as "deployed".
func Status(record object.Object) string { return record.Labels()["status"] }

// Latest returns the newest record.
func (h History) Latest() object.Object { return h.Records[len(h.Records)-1] }

// IsCurrent reports a record that Helm's next upgrade or uninstall would read: the deployed one, or the latest.
func (h History) IsCurrent(record object.Object) bool {
	status := Status(record)
	return status == "deployed" || record.Name() == h.Latest().Name() && status != "superseded" && status != "uninstalled"
}

// IsBusy reports that Helm is at work on the release, or was killed at it.
func (h History) IsBusy() bool {
	status := Status(h.Latest())
	return strings.HasPrefix(status, "pending-") || status == "uninstalling"
}

// Histories lists the releases that match an id, either part of which may be empty.
func Histories(ctx context.Context, client *kube.Client, id ID) (histories []History, err error) {
	selector := "owner=helm"
	if id.Name != "" {
		selector += ",name=" + id.Name
	}
	for _, resource := range []kube.Resource{kube.Secrets, kube.ConfigMaps} {
		var records []object.Object
		err := kube.Each(ctx, client, kube.Query{Resource: resource, Namespace: id.Namespace, Labels: selector, MetadataOnly: true}, func(item kube.Item) error {
			if Revision(item.Object) > 0 && idOf(item.Object).Name != "" {
				records = append(records, item.Object)
			}
			return nil
		})
		if resource == kube.ConfigMaps && kube.IsForbidden(err) { // Few installs keep their records there.
			break
		} else if err != nil {
			return nil, err
		}
		slices.SortFunc(records, func(a, b object.Object) int {
			return cmp.Or(cmp.Compare(idOf(a).String(), idOf(b).String()), Revision(a)-Revision(b))
		})
		for i, record := range records {
			if i == 0 || idOf(records[i-1]) != idOf(record) {
				histories = append(histories, History{ID: idOf(record), Resource: resource})
			}
			last := &histories[len(histories)-1]
			last.Records = append(last.Records, record)
		}
	}
	return histories, nil
}

func idOf(record object.Object) ID { return ID{record.Namespace(), record.Labels()["name"]} }

// Each visits the current revisions of the releases that match an id, the oldest first. A record that cannot be read
// is an error at the end.
func Each(ctx context.Context, client *kube.Client, id ID, visit func(Release)) error {
	histories, err := Histories(ctx, client, id)
	var unread error
	for _, history := range histories {
		for _, record := range history.Records {
			if !history.IsCurrent(record) {
				continue
			}
			item, err := client.Get(ctx, history.Resource, record.Namespace(), record.Name())
			if err != nil {
				return err
			}
			if !item.Exists() {
				continue
			}
			if release, err := Decode(item.Object); err == nil {
				visit(release)
			} else {
				unread = err
			}
		}
	}
	return cmp.Or(err, unread)
}
