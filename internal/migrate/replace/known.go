package replace

import (
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/write"
)

// known is an object as the server last gave it. It stands in for one read that comes before a write,
// whose precondition notices if the object has changed since.
type known struct{ item kube.Item }

// or returns the known object once, and after that what read gives.
func (k *known) or(read func() (kube.Item, error)) (kube.Item, error) {
	if item := k.item; item.Exists() {
		k.item = kube.Item{}
		return item, nil
	}
	return read()
}

// wrote takes the answer to a write. What a webhook converts must be proven when it is read, so that is read again.
func (k *known) wrote(w *write.Writer, answer kube.Item, err error) {
	if k.item = answer; err != nil || w.ByWebhook {
		k.item = kube.Item{}
	}
}
