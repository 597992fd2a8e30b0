// Package write is the one guarded write of a user's object. It proves beforehand that conversion loses nothing,
// writes only what it proved, and checks what the server stored.
package write

import (
	"context"
	"sync/atomic"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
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
	kube.Walker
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
	return fault.Fatalf("%s. Either %s, or accept the risk with `unverified: true` (--unverified)", why, wayOut)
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
		return false, fault.Fatalf("%s. Use --dry-run-mode client for a local check", why)
	default:
		return false, e.unverifiable(safety, name, why, "make the server and its webhooks support dry-run")
	}
}
