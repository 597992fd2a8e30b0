package apply

import (
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
)

// This file works out the route of one CRD. It is pure. A route depends only on what the cluster shows, so a run that
// was killed is followed by the rest of the same route.

// action is what a stage does. Where several CRDs are under way, the stages are taken in the order of actions.
type action string

const (
	// prove shows that the webhook converts every object to a version with no loss.
	prove action = "prove"
	// dropWebhook and serve store nothing anew, and so can be taken back.
	dropWebhook action = "drop-webhook"
	serve       action = "serve"
	// recheck checks the objects that could not be listed before.
	recheck       action = "check"
	switchStorage action = "switch"
	// unserve ends writes at the versions that go, and relabel deals with those that came until then.
	unserve  action = "unserve"
	finish   action = "apply"
	relabel  action = "relabel"
	rewrite  action = "storage"
	releases action = "helm-releases"
)

var actions = []action{prove, dropWebhook, serve, recheck, switchStorage, unserve, finish, relabel, rewrite, releases}

func (a action) writesCRD() bool {
	return slices.Contains([]action{dropWebhook, serve, switchStorage, unserve, finish}, a)
}

func (a action) isReversible() bool {
	return slices.Index(actions, a) < slices.Index(actions, switchStorage)
}

// Phase is a part of an upgrade. A route can be taken up to the end of any.
type Phase int

// The phases.
const (
	// BeforeRelease needs nothing that the release brings, and leaves served what the old operator uses if it can.
	BeforeRelease Phase = iota
	// BeforeMigrations ends with the wanted storage version.
	BeforeMigrations
	// Whole ends at the wanted CRDs.
	Whole
)

type stage struct {
	action action
	phase  Phase
	// def is the CRD to write, or that under which the stage works. For prove it has the storage version to come.
	def *crd.Definition
	// versions are those that the stage serves, or retires.
	versions []string
	// isOptional says that the wanted CRD can be had without it.
	isOptional bool
}

func (s stage) String() string {
	versions := strings.Join(s.versions, ", ")
	switch s.action {
	case prove:
		return fmt.Sprintf("convert every object from %s to %s, and compare", versions, s.def.Storage())
	case dropWebhook:
		return "do without the conversion webhook, which does not answer"
	case serve:
		return fmt.Sprintf("serve %s, and still store %s", strings.Join(s.def.Served(), ", "), s.def.Storage())
	case recheck:
		return "check the objects, which can be read now"
	case switchStorage:
		return fmt.Sprintf("serve %s, and store %s", strings.Join(s.def.Served(), ", "), s.def.Storage())
	case rewrite:
		return fmt.Sprintf("take objects and their managedFields from %s to %s", versions, s.def.Storage())
	case releases:
		return "take Helm's stored manifests to " + s.def.Storage()
	case unserve:
		return "stop serving " + versions
	case relabel:
		return "relabel what was written at " + versions + " meanwhile"
	case finish:
	}
	return "write the wanted CRD"
}

// facts is what a route depends on, besides the two CRDs.
type facts struct {
	hasObjects bool
	// named has the versions that managedFields name.
	named []string
	// isDown says that the live CRD's webhook does not answer.
	isDown bool
	// provesFirst says that the release's webhook may run already, so that it is worth asking before it is relied on.
	provesFirst  bool
	helmReleases bool
}

type planner struct {
	facts
	wanted *crd.Definition
	// now is the CRD after the stages so far, and used has the versions on which its objects then depend.
	now    *crd.Definition
	used   []string
	phase  Phase
	stages []stage
}

// plan returns the stages from a live CRD, which may be nil, to the wanted one. With no route it says why.
//
// It has up to two legs. The live webhook converts what the wanted one does not know, or all if there will be none.
// Then the wanted CRD, with the versions that are still in use beside its own, converts the rest.
func plan(live, wanted *crd.Definition, f facts) (stages []stage, whyNot string) {
	if live == nil {
		return []stage{{action: finish, def: wanted}}, ""
	}
	p := &planner{facts: f, wanted: wanted, now: live}
	p.used = union(live.Status.StoredVersions, only(f.named, p.goes))
	switch {
	case !live.HasWebhook() || !f.hasObjects:
	case !f.isDown:
		p.byLiveWebhook()
	case !wanted.HasWebhook():
		if whyNot = p.withoutWebhook(); whyNot != "" {
			return nil, whyNot
		}
	}
	p.byWantedCRD()
	return p.stages, ""
}

// goes reports a version that must not be in use at the end.
func (p *planner) goes(version string) bool {
	return version != p.wanted.Storage() && (!p.wanted.Lists(version) || p.now.Serves(version) && !p.wanted.Serves(version))
}

func (p *planner) add(a action, def *crd.Definition, versions ...string) {
	if a.writesCRD() && a != finish && sameSpec(def, p.now) {
		return
	}
	if p.stages = append(p.stages, stage{action: a, phase: p.phase, def: def, versions: versions}); a.writesCRD() {
		p.now = def
	}
}

// meeting returns the version in which the live webhook is to leave the objects.
func (p *planner) meeting() string {
	candidates := []string{p.wanted.Storage(), p.now.Storage()}
	for _, version := range slices.Backward(slices.SortedFunc(slices.Values(p.wanted.Served()), byAge)) {
		candidates = append(candidates, version)
	}
	for _, version := range candidates {
		if p.now.Lists(version) && (version == p.wanted.Storage() || p.wanted.Serves(version)) {
			return version
		}
	}
	return p.now.Storage()
}

func (p *planner) byLiveWebhook() {
	to := p.meeting()
	leaving := without(p.used, to)
	if !slices.ContainsFunc(leaving, func(version string) bool { return !p.wanted.HasWebhook() || !p.wanted.Lists(version) }) {
		return
	}
	both := serving(p.now, append(slices.Clone(leaving), to), true)
	if !p.now.Serves(to) { // Until it is served, nothing shows what the objects would be there.
		p.add(serve, storing(both, p.now.Storage()))
		p.add(recheck, p.now)
	}
	p.migrate(both, to, p.phase, p.phase)
}

// withoutWebhook reads each object as it is stored. While objects may be stored in several versions, a write at any
// of them would prune what the others have, so they must all fit.
func (p *planner) withoutWebhook() (whyNot string) {
	stored, to := p.now.Status.StoredVersions, p.wanted.Storage()
	if len(without(p.used, to)) == 0 {
		return ""
	}
	for _, version := range stored {
		for _, schema := range []*crd.Schema{p.now.Schema(p.now.Storage()), p.wanted.Schema(to)} {
			if lacking := p.now.Schema(version).Dropped(schema); len(stored) > 1 && len(lacking) > 0 {
				return fmt.Sprintf("objects may be stored in %s, and with no webhook %s of %s would be pruned", strings.Join(stored, " or "), lacking[0], version)
			}
		}
	}
	p.add(dropWebhook, changed(p.now, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) { spec.Conversion = nil }))
	if len(stored) > 1 {
		p.add(recheck, p.now)
	}
	return ""
}

func (p *planner) byWantedCRD() {
	to, extra := p.wanted.Storage(), only(p.used, p.goes)
	if len(extra) > 0 {
		bridge := changed(p.wanted, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) {
			for _, version := range extra {
				if !p.wanted.Lists(version) && p.now.Lists(version) {
					spec.Versions = append(spec.Versions, *p.now.Version(version))
				}
			}
			// Another order would be a change, and a change takes a wait.
			slices.SortStableFunc(spec.Versions, func(a, b apiextensionsv1.CustomResourceDefinitionVersion) int {
				return placeOf(a.Name, p.now) - placeOf(b.Name, p.now)
			})
		})
		p.migrate(serving(bridge, append(without(p.used, to), to), true), to, BeforeMigrations, Whole)
		p.add(finish, p.wanted)
		return
	}

	// The wanted CRD can hold the objects as they are. They are stored anew all the same, so that the next one can too.
	old := without(p.used, to)
	rewrites := len(old) > 0 && p.wanted.Serves(to) && len(only(old, p.wanted.Serves)) == len(old)
	if p.helmReleases && !slices.ContainsFunc(p.stages, func(s stage) bool { return s.action == releases }) {
		p.add(releases, p.now)
	}
	if rewrites && p.provesFirst && p.needsProof(p.wanted, to) {
		if !p.now.HasWebhook() || !p.now.Serves(to) || p.now.Webhook() != p.wanted.Webhook() {
			p.add(serve, storing(p.wanted, p.now.Storage()))
		}
		p.add(prove, storing(p.now, to), old...)
		p.stages[len(p.stages)-1].isOptional = true
	}
	p.add(finish, p.wanted)
	if rewrites {
		p.stages = append(p.stages, stage{action: rewrite, phase: Whole, def: p.wanted, versions: old, isOptional: true})
	}
}

// needsProof reports that every write would go through a webhook which nothing has tried yet.
func (p *planner) needsProof(def *crd.Definition, to string) bool {
	return def.HasWebhook() && p.hasObjects && p.now.Storage() != to
}

// migrate takes the objects to one version, under a CRD that serves it beside those in use. Its webhook can be relied on
// from the phase converting on, and the old versions go in the phase retiring.
func (p *planner) migrate(both *crd.Definition, to string, converting, retiring Phase) {
	leaving := without(p.used, to)
	going := only(leaving, func(version string) bool { return !p.wanted.Serves(version) })
	if p.needsProof(both, to) {
		p.add(serve, storing(both, p.now.Storage()))
		p.phase = converting
		p.add(prove, storing(both, to), only(leaving, both.Lists)...)
	}
	p.add(switchStorage, storing(both, to))
	p.phase = retiring
	p.add(rewrite, p.now, leaving...)
	if p.helmReleases {
		p.add(releases, p.now)
	}
	if going = only(going, p.now.Serves); len(going) > 0 && p.hasObjects {
		p.add(unserve, serving(p.now, going, false), going...)
		p.add(relabel, p.now, going...)
	}
	p.used = []string{to}
}

// changed returns a CRD with another spec, and with the API server's defaults.
func changed(def *crd.Definition, change func(*apiextensionsv1.CustomResourceDefinitionSpec)) *crd.Definition {
	next := def.DeepCopy()
	change(&next.Spec)
	apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(&next.Spec)
	if hook := next.Spec.Conversion.Webhook; hook != nil && hook.ClientConfig != nil && hook.ClientConfig.Service != nil {
		apiextensionsv1.SetDefaults_ServiceReference(hook.ClientConfig.Service)
	}
	return crd.New(next)
}

func storing(def *crd.Definition, version string) *crd.Definition {
	return changed(def, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) {
		for i := range spec.Versions {
			spec.Versions[i].Storage = spec.Versions[i].Name == version
		}
	})
}

func serving(def *crd.Definition, versions []string, served bool) *crd.Definition {
	return changed(def, func(spec *apiextensionsv1.CustomResourceDefinitionSpec) {
		for i := range spec.Versions {
			if slices.Contains(versions, spec.Versions[i].Name) {
				spec.Versions[i].Served = served
			}
		}
	})
}

func specOf(def *crd.Definition) object.Object {
	spec, _ := object.Decode(object.JSON(def.Spec)) // It was JSON a moment ago.
	return spec
}

func sameSpec(a, b *crd.Definition) bool { return object.Equal(specOf(a), specOf(b)) }

// placeOf returns the index of a version, or one past the last.
func placeOf(name string, def *crd.Definition) int {
	for i, version := range def.Spec.Versions {
		if version.Name == name {
			return i
		}
	}
	return len(def.Spec.Versions)
}

func byAge(a, b string) int {
	if crd.Older(a, b) {
		return -1
	}
	return 1
}

func only(versions []string, wanted func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(versions), func(version string) bool { return !wanted(version) })
}

func without(versions []string, one string) []string {
	return only(versions, func(version string) bool { return version != one })
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
