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

// LastWrite returns what a deleted object held at its end, if it was written after the revision seen.
// The item does not exist if it was not, or if the server no longer knows, as after its restart.
func (c *Client) LastWrite(ctx context.Context, r Resource, seen object.Object) (Item, error) {
	var last json.RawMessage
	_, err := c.Do(ctx, Request{
		Method: http.MethodGet, Path: r.Path(seen.Namespace(), ""), Bulk: true,
		Query: url.Values{
			"watch": {"true"}, "resourceVersion": {seen.ResourceVersion()}, "timeoutSeconds": {"3"},
			"fieldSelector": {fields.OneTermEqualSelector("metadata.name", seen.Name()).String()},
		},
		Stream: func(body io.Reader) error {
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
				last = event.Object
			}
		},
	})
	if code := Code(err); code == http.StatusNotFound || code == http.StatusMethodNotAllowed || code == http.StatusGone {
		return Item{}, nil
	}
	if err != nil || last == nil {
		return Item{}, err
	}
	return r.Item(last)
}
