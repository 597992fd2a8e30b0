package verify

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/pkg/report"
)

const (
	// The API server goes through an object's versions in the order of a Go map, and fails in some orders:
	// about one time in five. With this many applies, one check in 40,000 misses it.
	applyRepeats = 48
	// maxProbes bounds the applies that are repeated, each as one manager at one version.
	maxProbes = 8
)

// entry is one of an object's managedFields.
type entry struct {
	manager, version string
	// applies is true of server-side apply on the object itself, and not on a subresource.
	applies bool
	fields  object.Object
}

func entriesOf(obj object.Object) []entry {
	var entries []entry
	for _, e := range managedfields.Entries(obj) {
		entries = append(entries, entry{manager: e.Text("manager"), version: versionOf(e),
			applies: e.Text("operation") == "Apply" && e.Text("subresource") == "", fields: e.Map("fieldsV1")})
	}
	return entries
}

// curable is the severity of what `storage` cures.
func (c *checker) curable() report.Severity {
	if c.opts.StorageFollows {
		return report.Warning
	}
	return report.Error
}

// probeApply looks for objects on which server-side apply fails. Only an existing manager's apply makes
// the server take an object apart by version, so the dry-runs are sent under those managers' names.
func (c *checker) probeApply(ctx context.Context, seen *population) error {
	for _, version := range slices.Sorted(maps.Keys(seen.removed)) {
		for _, ref := range seen.removed[version] {
			c.record(problem{severity: c.curable(), code: applyRemoved, direction: direction{version, version}, message: fmt.Sprintf(
				"managedFields name %s, which the CRD no longer lists. Every server-side apply fails, and other writes can erase managedFields. Run `upgrade storage %s`",
				version, c.def.Name)}, subjectOf(fromCluster, ref))
		}
	}
	// The more versions and managers an object has, the likelier it is to fail.
	groups := slices.Sorted(maps.Keys(seen.mixed))
	slices.SortStableFunc(groups, func(a, b string) int { return strings.Count(b, ",") - strings.Count(a, ",") })
	for _, group := range groups {
		if c.tally.probes >= maxProbes {
			c.tally.unprobed += len(seen.mixed[group])
			continue
		}
		if err := c.probeGroup(ctx, seen.mixed[group]); err != nil {
			return fmt.Errorf("%s: %w", seen.mixed[group][0], err)
		}
	}
	return nil
}

// probeGroup applies the first of some objects that have the same managers: as each applier does today,
// and as it will once its manifests move to a newer version.
func (c *checker) probeGroup(ctx context.Context, refs []object.Object) error {
	for _, version := range c.def.Served() {
		view, err := c.server.get(ctx, version, refs[0])
		if _, failed := asFailure(err); failed || rejected(err) {
			continue // The other checks report it.
		} else if err != nil {
			return err
		} else if view == nil && len(refs) > 1 { // It has been deleted.
			return c.probeGroup(ctx, refs[1:])
		}
		for _, e := range entriesOf(view) {
			if !e.applies || crd.Older(version, e.version) && version != c.def.Storage() || c.tally.probes >= maxProbes {
				continue
			}
			c.tally.probes++
			err := c.server.repeatApply(ctx, applied(view, e), e.manager)
			p, found := c.applyProblem(err, e, version)
			switch {
			case found:
				for _, ref := range refs {
					c.record(p, subjectOf(fromCluster, ref))
				}
			case rejected(err):
				c.tally.probesRefused++
			case err != nil:
				return err
			}
		}
	}
	return nil
}

// repeatApply returns the first error of many dry-run applies.
func (s *server) repeatApply(ctx context.Context, config object.Object, manager string) error {
	version, body := versionOf(config), object.JSON(config)
	how := kube.Write{DryRun: true, Manager: manager, Force: true}
	for range applyRepeats / workers {
		errs := inParallel(workers, func(int) error {
			_, err := s.ask(ctx, version, func(client *kube.Client, r kube.Resource) (kube.Item, error) {
				return client.Patch(ctx, r, config, types.ApplyPatchType, body, how)
			})
			return err
		})
		if err := cmp.Or(errs...); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) applyProblem(err error, e entry, version string) (problem, bool) {
	what := fmt.Sprintf("server-side apply of %s at %s by %q", a(c.kind()), version, e.manager)
	cure := fmt.Sprintf("run `upgrade storage %s`, then apply at %s only", c.def.Name, c.def.Storage())
	f, failed := asFailure(err)
	switch {
	case failed && strings.Contains(f.cause.Cause, "in input object"), !failed && kube.Says(err, "failed to prune fields"):
		return problem{severity: c.curable(), code: applyMixed, path: managedfields.Path, message: what +
			` fails now and then with "failed to prune fields". This is the API server's fault, not the webhook's: ` +
			"it mishandles managedFields that span versions. To cure it, " + cure}, true
	case !failed:
		return problem{}, false
	}
	p := problem{severity: c.curable(), code: applyFails, quoted: true, message: fmt.Sprintf(
		"%s fails on a partial object that it sends the webhook: %s. %s. To send fewer of them, %s", what, f.cause.Cause, c.fix, cure)}
	if version != e.version {
		p.severity = report.Warning // The manager does not apply at that version yet.
	}
	return p, true
}

// applied rebuilds what a manager applies from the fields that it owns. At another version than its own,
// those may have other paths, so it takes all that the object has outside metadata and status.
func applied(view object.Object, e entry) object.Object {
	content, _ := owned(map[string]any(view), e.fields).(map[string]any)
	config := object.Object(content)
	if versionOf(view) != e.version {
		for key, value := range view {
			if _, owns := e.fields["f:"+key]; owns && key != "metadata" && key != "status" {
				config[key] = value
			}
		}
	}
	config["apiVersion"], config["kind"] = view.APIVersion(), view.Kind()
	return config.With(namePath, view.Name()).With(namespacePath, view.Namespace())
}

// owned cuts a value down to a set of fields in the FieldsV1 form: "f:" and a key, "k:" and the keys
// of an item, or "v:" and an item.
func owned(value any, set object.Object) any {
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, below := range value {
			if _, owns := set["f:"+key]; owns {
				kept[key] = ownedBelow(below, set.Map("f:"+key))
			}
		}
		return kept
	case []any:
		kept := []any{}
		for _, item := range value {
			for name := range set {
				if name == "." {
					continue
				}
				wrapped, err := object.Decode([]byte(`{"item":` + name[min(len(name), 2):] + "}"))
				if err == nil && !strings.HasPrefix(name, "i:") && object.Holds(item, wrapped["item"]) {
					kept = append(kept, ownedBelow(item, set.Map(name)))
					break
				}
			}
		}
		return kept
	}
	return value
}

// ownedBelow is owned for a field that is in the set. One with nothing listed below it is owned whole.
func ownedBelow(value any, set object.Object) any {
	if len(set) == 0 {
		return value
	}
	return owned(value, set)
}
