// Package upgrade runs migrations from inside an operator, for installs that have no Job, such as those of OLM.
//
// It keeps no global state, prints nothing and never exits. Several replicas may call Run at once:
// one takes the lock and the others wait for it.
package upgrade

import (
	"cmp"
	"context"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/internal/runner"
	"github.com/upgrade/upgrade/internal/state"
	"github.com/upgrade/upgrade/pkg/report"
)

// Func is an edit written in Go, which a migration calls with `func: name`.
//
// It gets a copy of the object, in the form of an unstructured one, and changes that in place. The rules of any
// edit hold: called on its own result it must change nothing. It is called concurrently, and more than once
// for each object. An error refuses that object.
type Func = func(ctx context.Context, object map[string]any) error

// Options are the main ones of `upgrade run`, whose flags of the same names the manual explains.
type Options struct {
	// Name names the set and its ledger. It is required, and must never change.
	Name string
	// Namespace holds the ledger and the lock. In a pod it defaults to the pod's.
	Namespace string
	Params    map[string]string
	Funcs     map[string]Func

	// Phase is "pre" or "post", the default.
	Phase string
	// To and Baseline are versions, or 0 for none.
	To, Baseline     uint64
	ObjectNamespaces []string
	// Verify and Storage are names or globs of CRDs.
	Verify, Storage []string
	// Ignore holds paths, such as ".spec.legacy", that conversion may drop in Verify and Storage.
	Ignore []string
	Strict bool

	// WaitTimeout bounds any one wait or outage, and defaults to 4 minutes. The context bounds the whole run.
	WaitTimeout time.Duration
	// Settle defaults to 40 seconds. A negative value means no wait.
	Settle      time.Duration
	Concurrency int
	// QPS caps requests a second. With 0 there is no cap, whatever the rest.Config says.
	QPS float64

	// Logger gets progress. If it is nil, nothing is logged.
	Logger *slog.Logger
}

// Run waits for the cluster and applies the migrations that are pending.
//
// The migrations are the files at the top of fsys or, if it has one, in its folder "migrations". So an embed.FS can
// be passed as it is. fsys may be nil if Verify or Storage is set.
//
// The report is never nil. Its ExitCode tells a failure that may pass (1) from one that needs a person (3 or 4).
func Run(ctx context.Context, config *rest.Config, fsys fs.FS, options Options) (*report.Report, error) {
	r := &runner.Runner{Findings: &fault.Findings{}, Report: &report.Report{}}
	err := prepare(r, config, fsys, options)
	if err == nil {
		r.Begin("", config.Impersonate.UserName)
		err = r.Run(ctx)
		r.End(ctx, true, err)
	}
	return r.Report, runner.Conclude(r.Report, r.Findings, options.Strict, err)
}

func prepare(r *runner.Runner, config *rest.Config, fsys fs.FS, o Options) (err error) {
	if config == nil {
		return fault.Usagef("the rest.Config is nil")
	}
	if o.WaitTimeout < 0 || o.Concurrency < 0 || o.QPS < 0 {
		return fault.Usagef("WaitTimeout, Concurrency and QPS cannot be negative")
	}
	for _, pattern := range slices.Concat(o.Verify, o.Storage) {
		if err := spec.CheckCRDArgument(pattern); err != nil {
			return fault.Usagef("Verify or Storage: %w", err)
		}
	}
	r.Options = runner.Options{
		Home: state.Home{Name: o.Name, Namespace: cmp.Or(o.Namespace, kube.PodNamespace(config))}, Dir: "migrations",
		Params: o.Params, Phase: spec.Phase(o.Phase), To: o.To, Baseline: o.Baseline, ObjectNamespaces: o.ObjectNamespaces,
		Verify: o.Verify, Storage: o.Storage, StorageOptions: storageversion.Options{Settle: cmp.Or(o.Settle, storageversion.DefaultSettle)},
		Strict: o.Strict, InPod: kube.PodNamespace(config) != "",
	}
	for _, text := range o.Ignore {
		path, err := object.ParsePattern(text)
		if err != nil {
			return fault.Usagef("Ignore: %w", err)
		}
		r.StorageOptions.Ignore = append(r.StorageOptions.Ignore, path)
	}
	r.VerifyOptions.Ignore = r.StorageOptions.Ignore
	if fsys != nil {
		if r.Set, err = spec.Load(runner.Embedded(fsys), r.Dir, runner.LoadOptions(o.Funcs)); err != nil {
			return err
		}
	}
	if r.Client, err = kube.New(config, kube.Options{WaitTimeout: o.WaitTimeout, Concurrency: o.Concurrency, QPS: o.QPS, Log: o.Logger}); err != nil {
		return err
	}
	r.Progress = runner.LogProgress(r.Client.Log)
	return nil
}
