package verify

import (
	"errors"
	"strings"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
)

// roundTrip is one object converted to another version and back.
// converted or back is nil where the route does not show it.
type roundTrip struct {
	direction
	original, converted, back object.Object

	// sent is converted as the webhook sent it, with the metadata that the API server then replaces.
	sent object.Object
	// unpruned is what comes back if no schema prunes. It is set where one did, and prunedBy names its version.
	unpruned object.Object
	prunedBy string
	// control repeats a dry-run at the storage version, where nothing is converted, to show what admission changes.
	control func() (before, after object.Object, err error)
	// directBack makes the same round trip by the direct route, which admission has no part in.
	directBack func() object.Object

	// probe converts variants of the original straight to the other version, and dryRuns has the API server
	// take them there and back. Either is nil where its route is not open.
	probe, dryRuns compare.Probe
}

// failure is a conversion that failed, and its direction where that is known.
type failure struct {
	cause *webhook.Error
	direction
}

func (f failure) Error() string { return f.cause.Error() }
func (f failure) Unwrap() error { return f.cause }

func asFailure(err error) (failure, bool) { return errors.AsType[failure](err) }

// forGenerated turns into a rejection what is no fault in a generated object: a refusal, and a stash
// that overflows on an object with every field set.
func forGenerated(err error) error {
	if kind := webhook.KindOf(err); kind == webhook.Refused || kind == webhook.TooLarge {
		return rejection{err}
	}
	return err
}

// down says that the webhook gave no answer, on either route.
type down struct{ error }

func (d down) untrusted() bool {
	// The API server passes its own failure on as text.
	return errors.Is(d.error, webhook.ErrUntrusted) || strings.Contains(d.Error(), "x509: ") || strings.Contains(d.Error(), "caBundle")
}
