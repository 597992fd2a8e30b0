// Package guard is the one guarded write of a user's object. It proves beforehand that conversion loses nothing,
// writes only what it proved, and checks what the server stored.
// It may import verify, webhook, owners, loss, crd, sweep, rights, kube, object and fault.
package guard

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/object"
	"github.com/upgrade/upgrade/internal/sweep"
)

var (
	// ErrConflict says that the object changed since it was read. Read it again and start over.
	ErrConflict = errors.New("the object changed since it was read")
	// ErrGone says that the object was deleted since it was read.
	ErrGone = errors.New("the object was deleted")
)

// Mode says whether writes are real.
type Mode int

// The modes.
const (
	// Write really writes.
	Write Mode = iota
	// DryAuto is DryServer where the server supports dry-run, and DryClient where it does not.
	DryAuto
	// DryServer sends every write as a dry-run.
	DryServer
	// DryClient checks writes locally, and sends none.
	DryClient
)

// Env is what the writes of one step share.
type Env struct {
	sweep.Walker
	Findings *fault.Findings
	Mode     Mode
	// InPod says that Services can be reached.
	InPod bool
	// Before, if set, is called just before each real write, which its error stops.
	// before is nil for a create, after for a delete, and both for a write to what is not a user's object.
	// implied holds what the server will add to after.
	Before func(ctx context.Context, before, after object.Object, implied []object.Change) error
	// Backup, if set, gets the object before that.
	Backup Backup
	// Forbid, if set, is the error with which every write fails, in a plan too.
	Forbid error
	// Journalled says that Before must be told the values exactly as the server will store them.
	Journalled bool
	// Planned, if set, reports an object that an earlier step of a plan would have written.
	Planned func(object.Key) bool

	unchecked atomic.Bool
}

// Safety holds what a user allows a step to risk.
type Safety struct {
	Ignore  []object.Path
	Renamed []object.Rename
	// Unverified goes on where safety cannot be shown. A loss that is shown still stops the step.
	Unverified bool
	// WebhookURL is where to reach the conversion webhook, if not where the CRD says.
	WebhookURL string
}

// Unchecked records that a plan could not check something.
func (e *Env) Unchecked(name, why string) {
	e.unchecked.Store(true)
	e.Findings.Info("unchecked", name, "", why)
}

// AnyUnchecked reports whether Unchecked was called.
func (e *Env) AnyUnchecked() bool { return e.unchecked.Load() }

// unverifiable handles something whose safety cannot be shown: it refuses, unless the user accepts the risk.
func (e *Env) unverifiable(safety Safety, name, why, wayOut string) error {
	if safety.Unverified {
		e.Findings.Warn("unverified", name, "", why+". Going on, as the step is marked unverified")
		return nil
	}
	return fault.Fatal(fault.Refusedf("%s. Either %s, or accept the risk with `unverified: true` (--unverified)", why, wayOut))
}

// Rehearse runs a dry-run if it can, and reports whether it did. It never falls back to a real write.
func (e *Env) Rehearse(safety Safety, name string, dryRun func() error) (ran bool, err error) {
	if e.Mode == DryClient {
		e.Unchecked(name, "checked locally only: the server's validation and admission had no say")
		return false, nil
	}
	err = dryRun()
	if e.Mode == DryAuto && kube.IsForbidden(err) {
		e.Unchecked(name, "checked locally only: a dry-run takes the right to write, which this user lacks")
		return false, nil
	}
	if !kube.IsDryRunUnsupported(err) {
		return true, err
	}
	why := "the dry-run that proves the write safe is not supported (" + err.Error() + ")"
	switch e.Mode {
	case DryAuto:
		e.Unchecked(name, "checked locally only: "+why)
		return false, nil
	case DryServer:
		return false, fault.Fatal(fault.Refusedf("%s. Use --dry-run-mode client for a local check", why))
	default:
		return false, e.unverifiable(safety, name, why, "make the server and its webhooks support dry-run")
	}
}

// Retry calls work on an object, and after each conflict on what reread gives, until it succeeds.
// An object that is deleted meanwhile is no error.
func Retry(ctx context.Context, item kube.Item, reread func() (kube.Item, error), work func(kube.Item) error) error {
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
			return fault.Retryf("it kept changing through %d tries (%s). Run again when its writers are quieter", most, err.Error())
		}
		if tries > quick {
			if err := kube.Pause(ctx); err != nil {
				return err
			}
		}
		if item, err = reread(); err != nil || !item.Exists() {
			return err
		}
	}
}
