package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/upgrade/upgrade/internal/api/object"
)

// WritesAfter returns the revisions of an object that followed the one seen, up to the resourceVersion until or to
// its deletion. It returns none if the server no longer knows them, as after its restart.
func (c *Client) WritesAfter(ctx context.Context, r Resource, seen object.Object, until string) ([]Item, error) {
	var revisions []Item
	_, err := c.Do(ctx, Request{
		Method: http.MethodGet, Path: r.Path(seen.Namespace(), ""), Bulk: true,
		Query: url.Values{
			"watch": {"true"}, "resourceVersion": {seen.ResourceVersion()}, "timeoutSeconds": {"3"},
			"fieldSelector": {fields.OneTermEqualSelector("metadata.name", seen.Name()).String()},
		},
		Stream: func(body io.Reader) error {
			revisions = nil
			for events := json.NewDecoder(body); ; {
				var event struct {
					Type   watch.EventType
					Object json.RawMessage
				}
				if err := events.Decode(&event); err != nil && !errors.Is(err, io.EOF) {
					return err
				}
				if event.Type != watch.Modified {
					return nil
				}
				item, err := r.Item(event.Object)
				if revisions = append(revisions, item); err != nil || item.ResourceVersion() == until {
					return err
				}
			}
		},
	})
	if code := Code(err); code == http.StatusNotFound || code == http.StatusMethodNotAllowed || code == http.StatusGone {
		return nil, nil
	}
	return revisions, err
}
