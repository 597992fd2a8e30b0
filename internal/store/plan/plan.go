// Package plan is the store in which every write is a dry-run, and later steps see what earlier ones would have written.
package plan

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/gate"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/store"
	"github.com/upgrade/upgrade/internal/store/cluster"
	"github.com/upgrade/upgrade/pkg/report"
)

// Mode says who checks each write.
type Mode string

// The modes.
const (
	// Auto asks the server, and checks locally where that cannot be done.
	Auto   Mode = "auto"
	Server Mode = "server"
	Client Mode = "client"
)

// Plan is what the steps of one plan share. They run one after another.
type Plan struct {
	Mode Mode
	// MaxChanges is how many distinct differences to keep for each step.
	MaxChanges int

	overlay overlay
	// trimmed holds the CRDs that would have one stored version by now, and for each whether it has more.
	trimmed map[string]bool
	// isBlind says that steps see other objects than a run would, and hasOldRules that their writes meet other rules.
	// changesReads and changesRules say the same of the next step.
	isBlind, hasOldRules, changesReads, changesRules atomic.Bool
}

// IsBlind reports that a refusal of the latest step may not be one in a run, for what earlier steps do that a plan
// cannot show: they change what the server admits, or objects in a way that only the server could work out.
func (p *Plan) IsBlind(stepWrites bool) bool {
	return p.isBlind.Load() || stepWrites && p.hasOldRules.Load()
}

// definesKinds reports a kind whose objects decide how others are read, as a CRD's defaults do.
func definesKinds(kind schema.GroupKind) bool {
	return kind.Group == "apiextensions.k8s.io" || kind.Group == "apiregistration.k8s.io"
}

// setsRules reports a kind whose objects decide which other writes the server takes.
func setsRules(kind schema.GroupKind) bool {
	groups := []string{"admissionregistration.k8s.io", "rbac.authorization.k8s.io"}
	return slices.Contains(groups, kind.Group) || kind.Group == "" && slices.Contains([]string{"LimitRange", "Namespace", "ResourceQuota"}, kind.Kind)
}

// Trims reports whether the storedVersions of any CRD would be trimmed.
func (p *Plan) Trims() bool { return slices.Contains(slices.Collect(maps.Values(p.trimmed)), true) }

// Store is a store.Cluster for one step of a plan.
type Store struct {
	plan *Plan
	// live is over a client that cannot send a real write.
	live      *cluster.Store
	diff      diff
	unchecked atomic.Bool
}

// Over returns the store for a step that a run would give live. masked hides every value in its diff.
func (p *Plan) Over(live cluster.Store, masked bool) *Store {
	s := &Store{plan: p, live: &live, diff: diff{most: p.MaxChanges, masked: masked}}
	p.isBlind.CompareAndSwap(false, p.changesReads.Load())
	p.hasOldRules.Store(p.changesRules.Load())
	env := *live.Writes
	env.Client, env.DryRunEach, env.DryRunPolicy = env.Client.DryRunOnly(), true, s.dryRun
	// A run would have stored those at the storage version by now.
	live.Writes, live.Proven = &env, p.overlay.has
	if p.trimmed == nil {
		p.trimmed = map[string]bool{}
	}
	return s
}

// Describe turns the result of the step into that of a plan.
func (s *Store) Describe(result *report.Step) {
	result.Changes, result.Removed = s.diff.list(s.Env().Findings.Hidden.Scrub)
	switch {
	case result.State != report.Applied:
	case s.unchecked.Load():
		result.State = report.Unchecked
	default:
		result.State = report.Planned
	}
}

func (s *Store) leaveUnchecked(name, why string) {
	s.unchecked.Store(true)
	s.Env().Findings.Info("unchecked", name, "", why)
}

func (s *Store) dryRun(name string, send func() error) (ran bool, err error) {
	why := "the server's validation and admission had no say"
	if s.plan.Mode != Client {
		switch err := send(); {
		case kube.IsForbidden(err) && s.plan.Mode == Auto:
			why = "a dry-run takes the permission to write, which this user lacks"
		case !kube.IsDryRunUnsupported(err):
			return true, err
		case s.plan.Mode == Server:
			return false, fault.Fatalf("%s. Use --dry-run-mode client for a local check", gate.NoDryRun(err))
		default:
			why = gate.NoDryRun(err)
		}
	}
	s.leaveUnchecked(name, "checked locally only: "+why)
	return false, nil
}

// Env implements store.Cluster.
func (s *Store) Env() *gate.Env { return s.live.Env() }

// NamespacedKinds implements store.Store.
func (s *Store) NamespacedKinds(ctx context.Context) ([]kube.Resource, error) {
	return s.live.NamespacedKinds(ctx)
}

// Open implements store.Store.
func (s *Store) Open(ctx context.Context, q store.Query) (store.Collection, error) {
	live, err := s.live.Collection(ctx, q)
	if _, unserved := errors.AsType[*store.Unserved](err); err != nil && !unserved && !errors.Is(err, store.ErrAbsent) {
		return nil, err
	}
	defined := func(def *crd.Definition, apiVersion string) *cluster.Collection {
		q.CRD, q.OldVersions, q.APIVersions = def, nil, []string{apiVersion}
		c, _ := s.live.Collection(ctx, q) // With a CRD it asks the server nothing.
		return c
	}
	if def, apiVersion := s.plannedCRD(q); def != nil && q.CRD == nil {
		return &Collection{Live: defined(def, apiVersion), store: s, local: true, unborn: err != nil}, nil
	}
	if err != nil {
		return nil, err
	}
	name := live.Resource().GroupResource().String()
	if entry, ok := s.plan.overlay.get(crdKey(name)); ok && entry.content == nil {
		return nil, store.ErrAbsent
	}
	if _, trimmed := s.plan.trimmed[name]; trimmed && q.Rewrite {
		def, err := s.Env().Client.CRD(ctx, name)
		if err != nil {
			return nil, err
		}
		if def != nil {
			live = defined(def, live.Resource().APIVersion)
		}
	}
	return &Collection{Live: live, store: s}, nil
}

func crdKey(name string) object.Key { return object.Key{GroupKind: kube.CRDs.GroupKind(), Name: name} }

// plannedCRD returns a CRD that an earlier step made or changed, if it serves a version of the query.
func (s *Store) plannedCRD(q store.Query) (*crd.Definition, string) {
	for _, key := range s.plan.overlay.keys(kube.CRDs.GroupKind(), func(entry overlaid) bool { return entry.content != nil }) {
		entry, _ := s.plan.overlay.get(key)
		def, err := crd.Parse(entry.content)
		if err != nil || def.Spec.Names.Kind != q.Kind {
			continue
		}
		for _, apiVersion := range q.APIVersions {
			if object.Group(apiVersion) == def.Spec.Group && def.Serves(object.Version(apiVersion)) {
				return def, apiVersion
			}
		}
	}
	return nil, ""
}

// Await implements store.Cluster. A plan does not wait.
func (s *Store) Await(ctx context.Context, position string, gone *store.Selection, poll func() error) error {
	if err := poll(); !kube.Passing(err) {
		return err
	}
	s.leaveUnchecked(position, "what this step waits for has not happened yet, and a plan does not wait")
	if gone == nil {
		return nil
	}
	// The later steps of a run do not begin until all is gone.
	return store.Each(ctx, *gone, func(_ context.Context, item kube.Item) error {
		s.plan.overlay.put(item.Key(), nil, false)
		return nil
	})
}

// Trimmed implements store.Cluster.
func (s *Store) Trimmed(name string, live *crd.Definition) (bool, error) {
	entry, written := s.plan.overlay.get(crdKey(name))
	if def, err := crd.Parse(entry.content); written && (err != nil || entry.created || live == nil || !equality.Semantic.DeepEqual(def.Spec, live.Spec)) {
		s.leaveUnchecked(name, "an earlier step makes or changes this CRD, so its objects can be checked and counted only after that")
		s.plan.trimmed[name] = true
		return false, store.ErrUnknown
	}
	_, trimmed := s.plan.trimmed[name]
	return trimmed, nil
}

// Trim implements store.Cluster.
func (s *Store) Trim(ctx context.Context, def *crd.Definition) error {
	_, already := s.plan.trimmed[def.Name]
	trims := len(def.OldStored()) > 0
	s.plan.trimmed[def.Name] = s.plan.trimmed[def.Name] || trims
	if already || !trims {
		return nil
	}
	return s.live.Writes.Record(ctx, object.Mutation{})
}
