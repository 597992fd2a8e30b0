package kube

import (
	"context"
	"net/http"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Now is the time by the Date header of the last answer. Any proxy may have set that, so it is only for times that
// are written down. To decide by one, use Age.
func (c *Client) Now() time.Time { return time.Now().Add(time.Duration(c.server.skew.Load())) }

// Age returns how long ago a time is for certain: by our clock and by the API server's own, whichever says less.
// A clock that is wrong can so lengthen a wait, but not shorten it. It is 0 if the server does not tell its time.
func (c *Client) Age(ctx context.Context, at time.Time) time.Duration {
	if !time.Now().After(at) {
		return 0
	}
	// The server dates the managedFields of whatever is created, and anyone may create this, which is not stored.
	body, err := c.Do(ctx, Request{
		Method: http.MethodPost, Path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Bulk: true, Review: true,
		Body: []byte(`{"spec":{"nonResourceAttributes":{"verb":"get","path":"` + readyPath + `"}}}`),
	})
	if err != nil {
		return 0
	}
	review, _ := object.Decode(body)
	now := LastWritten(review)
	if now.IsZero() {
		return 0
	}
	return max(min(time.Since(at), now.Sub(at)), 0)
}

// LastWritten returns the latest time in an object's managedFields, which the server cuts to a whole second.
func LastWritten(obj object.Object) (latest time.Time) {
	for _, value := range obj.ManagedFields() {
		entry, _ := value.(map[string]any)
		if at, _ := time.Parse(time.RFC3339, object.Object(entry).Text("time")); at.After(latest) {
			latest = at
		}
	}
	return latest
}
