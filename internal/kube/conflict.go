package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// What can come between a read and the write that is based on it.
var (
	ErrConflict = errors.New("the object changed since it was read")
	ErrGone     = errors.New("the object was deleted")
	ErrExists   = errors.New("an object of that name exists")
)

// SameRevision reports whether two items are views of one object at one resourceVersion.
func SameRevision(a, b Item) bool {
	return a.Exists() && b.Exists() && a.UID() == b.UID() && a.ResourceVersion() == b.ResourceVersion()
}

// RetryOnConflict calls work on an object, and after each conflict on what reread gives, until it succeeds.
// An object that is deleted meanwhile is no error.
func RetryOnConflict(ctx context.Context, item Item, reread func() (Item, error), work func(Item) error) error {
	// The first tries come at once. After them the object is busy, or the conflict is not about its version.
	const quick, most = 4, 40
	for tries := 1; ; tries++ {
		err := work(item)
		if errors.Is(err, ErrGone) {
			return nil
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
		if tries == most {
			return fault.Busyf("it kept changing through %d tries (%s). "+
				"Run again when its writers are quieter", most, err.Error())
		}
		if tries > quick {
			if err := Pause(ctx); err != nil {
				return err
			}
		}
		if item, err = reread(); err != nil || !item.Exists() {
			return err
		}
	}
}

// Explain finds out whether a write of base failed because the object has changed or gone, which the server's
// answer does not settle. It returns ErrConflict, ErrGone, or the error that stands.
func (c *Client) Explain(ctx context.Context, r Resource, base object.Object, err error) error {
	if IsConflict(err) {
		return fmt.Errorf("%w: %w", ErrConflict, err)
	}
	if !IsNotFound(err) && Code(err) != http.StatusUnprocessableEntity {
		return err
	}
	now, readErr := c.Get(ctx, r, base.Namespace(), base.Name())
	switch {
	case readErr != nil:
		return readErr
	case !now.Exists():
		return fmt.Errorf("%w: %w", ErrGone, err)
	case now.ResourceVersion() != base.ResourceVersion():
		return fmt.Errorf("%w: %w", ErrConflict, err)
	case IsNotFound(err):
		return fault.Refusedf("it can be read but not written: %w. If its namespace was removed by force, create the namespace again", err)
	}
	return err
}

// GetRevision reads the same revision of an object again, maybe at another version. It fails with ErrConflict if the
// object has moved on.
func (c *Client) GetRevision(ctx context.Context, r Resource, read Item) (Item, error) {
	view, err := c.Get(ctx, r, read.Namespace(), read.Name())
	if err == nil && !SameRevision(view, read) {
		return Item{}, ErrConflict
	}
	return view, err
}

// Reread calls work on the object that read gives, and after each conflict on what it gives then.
// An object that is absent, or is deleted meanwhile, is no error.
func Reread(ctx context.Context, read func() (Item, error), work func(Item) error) error {
	item, err := read()
	if err != nil || !item.Exists() {
		return err
	}
	return RetryOnConflict(ctx, item, read, work)
}
