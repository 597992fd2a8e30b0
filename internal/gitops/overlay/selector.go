package overlay

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
)

func hasLabels(selector string, content object.Object) bool {
	set := labels.Set{}
	for key := range content {
		set[key] = content.Text(key)
	}
	parsed, err := labels.Parse(selector)
	return err == nil && parsed.Matches(set)
}

// identity returns what the keys of a selector are compared with.
func identity(obj object.Object) map[string]string {
	return map[string]string{
		"apiVersion": obj.APIVersion(), "group": object.Group(obj.APIVersion()), "version": object.Version(obj.APIVersion()),
		"kind": obj.Kind(), "name": obj.Name(), "namespace": obj.Namespace(),
	}
}

// selects is kustomize's test. An object answers to its first name and to its present one, which for the later
// transformers of a kustomization has that one's prefix already.
func selects(k *kustomize.Kustomization, selector object.Object, f *followed) bool {
	is := identity(f.old)
	for _, key := range []string{"apiVersion", "group", "version", "kind"} {
		if !kustomize.Matches(selector.Text(key), is[key]) {
			return false
		}
	}
	return kustomize.Matches(selector.Text("name"), is["name"], f.source.Key.Name, k.Prefix+is["name"]+k.Suffix) &&
		kustomize.Matches(selector.Text("namespace"), cmp.Or(is["namespace"], "default"), cmp.Or(f.source.Key.Namespace, "default"), k.Namespace) &&
		hasLabels(selector.Text("labelSelector"), f.old.Map("metadata", "labels")) &&
		hasLabels(selector.Text("annotationSelector"), f.old.Map("metadata", "annotations"))
}

// targetsOf returns the objects that a document of a patch applies to.
func targetsOf(k *kustomize.Kustomization, patch *kustomize.Patch, document any, objects []*followed) []*followed {
	only := func(objects []*followed, keep func(*followed) bool) []*followed {
		return slices.DeleteFunc(slices.Clone(objects), func(f *followed) bool { return f.old == nil || !keep(f) })
	}
	if patch.Target != nil {
		return only(objects, func(f *followed) bool { return selects(k, patch.Target.Old, f) })
	}
	// With no target, it names its one object by any name that this has had. Those in between are not known here.
	content, _ := document.(map[string]any)
	header := object.Object(content)
	objects = only(objects, func(f *followed) bool {
		return f.old.APIVersion() == header.APIVersion() && f.old.Kind() == header.Kind() &&
			strings.Contains(f.old.Name(), header.Name()) && strings.Contains(header.Name(), f.source.Key.Name)
	})
	for _, narrowing := range []object.Object{{"name": header.Name()}, {"namespace": cmp.Or(header.Namespace(), "default")}} {
		if fewer := only(objects, func(f *followed) bool { return selects(k, narrowing, f) }); len(fewer) > 0 {
			objects = fewer
		}
	}
	return objects
}

// retargeted returns a selector that names the migrated object wherever it named the old one.
func retargeted(selector object.Object, s state) object.Object {
	was, is := identity(s.old), identity(s.new)
	for key, value := range is {
		switch pattern := selector.Text(key); {
		case value == was[key] || kustomize.Matches(pattern, value):
		case pattern == was[key]:
			selector = selector.With(object.Keys(key), value)
		case kustomize.Matches(pattern, was[key]):
			selector = selector.With(object.Keys(key), pattern+"|"+value)
		}
	}
	return selector
}
