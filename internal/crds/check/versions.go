package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

// This file is about the versions that the next CRD drops, or stops serving.

func (u *upgrade) droppedStored() []string {
	return slices.DeleteFunc(slices.Clone(u.live.Status.StoredVersions), u.manifest.Lists)
}

// going returns the versions that are served now, and will not be.
func (u *upgrade) going() []string { return slices.DeleteFunc(u.live.Served(), u.next.Serves) }

// successor returns a version that clients can move to now, or "".
func (u *upgrade) successor() string {
	for _, version := range append([]string{u.next.Storage()}, u.next.Served()...) {
		if u.live.Serves(version) && u.next.Serves(version) {
			return version
		}
	}
	return ""
}

// setVersions is the command that sets a flag of some versions of the live CRD.
func (u *upgrade) setVersions(settings ...setting) string {
	var patch []string
	for _, s := range settings {
		for i, version := range u.live.Spec.Versions {
			if version.Name == s.version {
				patch = append(patch, fmt.Sprintf(`{"op":"replace","path":"/spec/versions/%d/%s","value":%t}`, i, s.flag, s.value))
			}
		}
	}
	return fmt.Sprintf("kubectl patch crd %s --type=json -p '[%s]'", u.live.Name, strings.Join(patch, ","))
}

type setting struct {
	version, flag string
	value         bool
}

// retiring says how to stop storing a version, and how to take it out of managedFields.
func (u *upgrade) retiring(version string) string {
	storage, now, next := "upgrade storage "+u.live.Name, u.live.Storage(), u.next.Storage()
	switch {
	case u.next.Lists(now) && (u.live.Superseded(version) || slices.Contains(u.live.Status.StoredVersions, version)):
		return "run first: " + storage
	case u.next.Lists(now):
		return fmt.Sprintf("stop serving %s: %s\nthen run: %s", version, u.setVersions(setting{version, "served", false}), storage)
	case u.live.Lists(next):
		settings := []setting{{now, "storage", false}, {next, "storage", true}}
		if !u.live.Serves(next) {
			settings = append(settings, setting{next, "served", true})
		}
		return fmt.Sprintf("store %s, while the CRD still converts both: %s\nthen run: %s", next, u.setVersions(settings...), storage)
	}
	return fmt.Sprintf("apply a release in between: the new CRD, with %s from the live one added as `served: true, storage: false`\nafter it, run: %s", now, storage)
}

func (u *upgrade) checkStoredVersions() {
	if u.route != nil {
		return
	}
	for _, version := range u.droppedStored() {
		u.add(report.Error, "stored-version-dropped", u.name(), ".status.storedVersions", fault.Advice{
			What: fmt.Sprintf("objects may be stored in %s, which the new CRD drops, so the API server will refuse it", version),
			Fix:  u.retiring(version) + "\n`upgrade apply` does all that, and applies the CRD"})
	}
}

// use is some objects whose managers write at one version.
type use struct {
	objects  []string
	managers map[string]bool
}

// uses has those of each version. It is safe for concurrent use.
type uses struct {
	mu               sync.Mutex
	applied, written map[string]*use
}

func (s *uses) note(applies bool, version, manager string, obj object.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.written
	if applies {
		all = s.applied
	}
	if all[version] == nil {
		all[version] = &use{managers: map[string]bool{}}
	}
	all[version].objects, all[version].managers[manager] = append(all[version].objects, obj.String()), true
}

// checkManagers finds who writes at a version that goes, and entries that name one which the CRD will not list.
func (u *upgrade) checkManagers(ctx context.Context, walker kube.Walker) error {
	found, sawOne := uses{applied: map[string]*use{}, written: map[string]*use{}}, sync.OnceFunc(func() { u.hasObjects = true })
	u.hasObjects = false
	query := kube.Query{Resource: kube.ResourceOf(u.live, u.live.Readable()), MetadataOnly: true}
	err := walker.Walk(ctx, "checking managers of "+query.Resource.Plural, query, func(_ context.Context, item kube.Item) error {
		sawOne()
		for _, user := range managedfields.Users(item.Object) {
			// The release's own manifest for the object comes along with the CRD.
			applies := user.Applies && u.live.Serves(user.Version) && u.declaring(item.Object) == nil
			if !u.next.Lists(user.Version) || slices.Contains(u.going(), user.Version) {
				found.note(applies, user.Version, user.Manager, item.Object)
			}
		}
		return nil
	})
	if err != nil {
		u.hasObjects = true
		return err
	}
	if u.route != nil {
		for version, use := range found.applied {
			u.reportUse(report.Warning, "version-in-use", use, fault.Advice{What: fmt.Sprintf("applied at %s, which the next CRD does not serve", version),
				Why: "The objects and their managedFields are taken along, but the next apply of those manifests fails",
				Fix: "move those manifests to " + u.next.Readable()})
		}
		return nil
	}
	for version, use := range found.applied {
		code, fate, then := "version-in-use", "stops serving", ""
		if !u.next.Lists(version) {
			code, fate, then = "stale-managed-fields", "removes", "\n"+u.retiring(version)
		}
		fix := "apply a release in between, which serves " + version + " beside its successor, and move those manifests to that"
		if successor := u.successor(); successor != "" {
			fix = "move those manifests to " + successor + ", and apply them"
		}
		u.reportUse(report.Error, code, use, fault.Advice{What: fmt.Sprintf("still applied at %s, which the next CRD %s", version, fate), Fix: fix + then})
	}
	for version, use := range found.written {
		if u.next.Lists(version) {
			u.reportUse(report.Info, "version-in-use", use, fault.Advice{What: fmt.Sprintf("last written at %s, which the next CRD stops serving", version),
				Why: "That is harmless if those clients are gone, or are upgraded with the CRD " + u.live.Name})
			continue
		}
		u.reportUse(report.Error, "stale-managed-fields", use, fault.Advice{What: fmt.Sprintf("managedFields name %s, which the next CRD removes", version),
			Why: "Server-side apply would then fail, and other writes could erase all entries", Fix: u.retiring(version)})
	}
	return nil
}

func (u *upgrade) reportUse(severity report.Severity, code string, use *use, advice fault.Advice) {
	const most = 10
	managers := slices.Sorted(maps.Keys(use.managers))
	if advice.By = strings.Join(managers[:min(len(managers), most)], ", "); len(managers) > most {
		advice.By += fmt.Sprintf(" and %d more", len(managers)-most)
	}
	for _, name := range use.objects {
		u.add(severity, code, name, managedfields.Path.String(), advice)
	}
}
