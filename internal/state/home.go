package state

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/upgrade/upgrade/internal/api/managedfields"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

// Home names a set of migrations, and the namespace that holds its records.
type Home struct{ Namespace, Name string }

// Validate checks that the names can be those of objects.
func (h Home) Validate() error {
	switch {
	case h.Name == "":
		return fault.Usagef("--name is required: it names the set's ledger, and a wrong ledger would replay history")
	case h.Namespace == "":
		return fault.Usagef("-n/--namespace is required outside a pod: it says where the ledger %s lives", h.LedgerName())
	case len(validation.IsDNS1123Subdomain(h.Name)) > 0 || len(h.Name) > 200:
		return fault.Usagef("--name %q must be at most 200 lower-case letters, digits, '-' and '.'", h.Name)
	case len(validation.IsDNS1123Label(h.Namespace)) > 0:
		return fault.Usagef("--namespace %q is not the name of a namespace", h.Namespace)
	}
	return nil
}

// LedgerName is the name of the ConfigMap.
func (h Home) LedgerName() string { return h.Name + "-ledger" }

// blank makes one of our own objects. It has no label or owner by which Helm or Argo CD would prune it.
func (h Home) blank(r kube.Resource, name string) object.Object {
	return object.Object{"apiVersion": r.APIVersion, "kind": r.Kind, "metadata": map[string]any{"name": name, "namespace": h.Namespace}}
}

// FindHomes returns the sets that have a ledger, in any namespace.
func FindHomes(ctx context.Context, client *kube.Client) (homes []Home, err error) {
	err = kube.Each(ctx, client, kube.Query{Resource: kube.ConfigMaps, MetadataOnly: true}, func(item kube.Item) error {
		name, isNamedSo := strings.CutSuffix(item.Name(), Home{}.LedgerName())
		if isNamedSo && slices.ContainsFunc(managedfields.Entries(item.Object), func(entry object.Object) bool {
			return managedfields.Names(entry, object.Keys("data", formatKey))
		}) {
			homes = append(homes, Home{Namespace: item.Namespace(), Name: name})
		}
		return nil
	})
	return homes, err
}

// Keeps reports whether an object is one of the set's records.
func (h Home) Keeps(obj object.Object) bool {
	if h.Name == "" || obj.Namespace() != h.Namespace {
		return false
	}
	switch name := obj.Name(); obj.GroupKind() {
	case kube.ConfigMaps.GroupKind():
		return name == h.LedgerName()
	case kube.Leases.GroupKind():
		return name == h.lockName()
	case kube.Secrets.GroupKind():
		suffix, ours := strings.CutPrefix(name, h.Name)
		return ours && recordSuffix.MatchString(suffix)
	}
	return false
}

var (
	recordSuffix  = regexp.MustCompile(`^-(intent|journal-\d+)-\d+$`)
	journalSuffix = regexp.MustCompile(`-journal-\d+-\d+$`)
)
