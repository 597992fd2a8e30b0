package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/verdict"
	"github.com/upgrade/upgrade/internal/conversion/verify"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
	"github.com/upgrade/upgrade/internal/kube"
)

// checkUnserved deals with old versions that can no longer be read. What is stored in them cannot be seen,
// so the proof is of the schemas and of the webhook, with objects generated to fill every field.
func (g *Gate) checkUnserved(ctx context.Context, query kube.Query) error {
	if len(g.unserved) == 0 {
		return nil
	}
	first, err := kube.First(ctx, g.env.Client, query)
	if err != nil || !first.Exists() {
		return err
	}
	for _, version := range g.unserved {
		doubt, err := g.doubtAbout(ctx, version, first)
		if err == nil && doubt != "" {
			err = g.env.Unverifiable(g.safety, g.def.Name,
				fmt.Sprintf("objects of %s may be stored in %s, which is not served, and %s", g.def.Name, version, doubt),
				fmt.Sprintf("serve %s again (served: true) so that each object can be checked", version))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// doubtAbout says why converting from a version is not known to be safe, or nothing if it is.
func (g *Gate) doubtAbout(ctx context.Context, version string, live kube.Item) (string, error) {
	storage := g.def.Storage()
	if !g.def.HasWebhook() {
		var leaves []object.Leaf
		for _, path := range g.pruned[version] {
			if change := g.trip(version).Pruned(path); !g.accepted.Covers(change) {
				g.env.Draft.Add(change)
				leaves = append(leaves, object.Leaf{Path: path})
			}
		}
		if len(leaves) == 0 {
			return "", nil
		}
		return fmt.Sprintf("the schema of %s has no room for %s", storage, compare.Paths(leaves)), nil
	}
	var lost []verdict.Change
	failure, err := g.direct.Do(ctx, ViaServer(ctx, g.env.Client, g.def, live.Object), func(hook *webhook.Client) (err error) {
		lost, err = verify.Unserved(ctx, hook, g.def, version, storage, g.tolerance(version), g.accepted)
		return err
	})
	switch {
	case err != nil:
		return "", err
	case errors.Is(failure, webhook.ErrUnreachable):
		return "the webhook cannot be asked directly: " + failure.Error(), nil
	case failure != nil:
		return "asking the webhook proved nothing: " + failure.Error(), nil //nolint:nilerr // The error is the doubt.
	case len(lost) > 0:
		found := &losses{env: g.env}
		sample := object.Object{"kind": g.storage.Kind, "metadata": map[string]any{"name": "(generated)"}}
		return "", found.err(found.absorb("", g.lossError(sample, lost)))
	}
	g.env.Findings.Info("unserved-version", g.def.Name, "", fmt.Sprintf(
		"%s is not served, so the webhook was checked with generated objects. A loss that depends on a stored value would not show", version))
	return "", nil
}

// ownedButAbsent uses the one trace that an unserved version leaves: managedFields, which conversion does not change,
// name the fields that the stored object has.
func (g *Gate) ownedButAbsent(converted object.Object) error {
	for _, entry := range managedfields.Entries(converted) {
		version := object.Version(entry.APIVersion())
		if !slices.Contains(g.unserved, version) {
			continue
		}
		for _, path := range g.vouchedFor(entry, version) {
			if _, there := converted.Get(path); there || path.Under(g.safety.Ignore) {
				continue
			}
			change := g.trip(version).Pruned(path)
			if path.HasPrefix(compare.Labels) {
				change = g.trip(version).Change(verdict.Dropped, path, nil, nil)
			}
			if !g.accepted.Covers(change) {
				return g.lossError(converted, []verdict.Change{change})
			}
		}
	}
	return nil
}

// vouchedFor lists the paths of an entry that conversion cannot have put elsewhere. A webhook can do so with any field,
// and with an annotation, which may stand for a field of the new version.
func (g *Gate) vouchedFor(entry object.Object, version string) (paths []object.Path) {
	if !g.def.HasWebhook() {
		return slices.DeleteFunc(slices.Clone(g.pruned[version]), func(path object.Path) bool { return !managedfields.Names(entry, path) })
	}
	for field := range entry.Map("fieldsV1", "f:metadata", "f:labels") {
		if key, named := strings.CutPrefix(field, "f:"); named {
			paths = append(paths, compare.Labels.Key(key))
		}
	}
	return paths
}
