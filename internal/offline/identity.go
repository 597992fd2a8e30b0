package offline

import (
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

// identity is what an object is known by once it is rendered. Steps see the object of a file with that in the place of
// its own, as they would on a cluster. The zero value changes nothing.
type identity struct {
	name, namespace string
	// labels has only those that a labelSelector names. Another may be one that an overlay adds, and a step renames.
	labels map[string]string
	// rank says how much this render tells, among others of the same object.
	rank int
}

var (
	namePath      = object.Keys("metadata", "name")
	namespacePath = object.Keys("metadata", "namespace")
	labelsPath    = object.Keys("metadata", "labels")
)

func identityOf(rendered object.Object, source object.Key, steps []*spec.Step) identity {
	id := identity{name: rendered.Name(), namespace: rendered.Namespace()}
	for _, s := range steps {
		if s.Match.Labels != nil {
			requirements, _ := s.Match.Labels.Requirements()
			for _, requirement := range requirements {
				if value, has := rendered.Labels()[requirement.Key()]; has {
					if id.labels == nil {
						id.labels = map[string]string{}
					}
					id.labels[requirement.Key()] = value
				}
			}
		}
	}
	isSelected := slices.ContainsFunc(steps, func(s *spec.Step) bool {
		return (s.Match.Name != "" || s.Match.Namespace != "" || s.Match.Labels != nil) && selects(s, rendered)
	})
	for _, holds := range []bool{isSelected, id.namespace != source.Namespace, id.name != source.Name, id.labels != nil} {
		if id.rank *= 2; holds {
			id.rank++
		}
	}
	return id
}

// on returns an object under the identity.
func (id identity) on(obj object.Object) object.Object {
	if id.name != "" && id.name != obj.Name() {
		obj = obj.With(namePath, id.name)
	}
	if id.namespace != "" && id.namespace != obj.Namespace() {
		obj = obj.With(namespacePath, id.namespace)
	}
	for key, value := range id.labels {
		obj = obj.With(labelsPath.Key(key), value)
	}
	return obj
}

// off takes the identity off what has become of own, or was made from it, wherever no step has changed that.
func (id identity) off(obj, own object.Object) object.Object {
	if obj == nil {
		return nil
	}
	restore := func(path object.Path, given string) {
		now, _ := obj.Get(path)
		if was, had := own.Get(path); now == given && had {
			obj = obj.With(path, was)
		} else if now == given {
			obj = obj.Without(path)
		}
	}
	// The name of a new object gets the same prefix and suffix when it is rendered.
	if prefix, suffix, found := strings.Cut(id.name, own.Name()); found && id.name != own.Name() && len(obj.Name()) > len(prefix+suffix) {
		obj = obj.With(namePath, strings.TrimSuffix(strings.TrimPrefix(obj.Name(), prefix), suffix))
	} else if id.name != "" {
		restore(namePath, id.name)
	}
	if id.namespace != "" && id.namespace != own.Namespace() {
		restore(namespacePath, id.namespace)
	}
	for key, value := range id.labels {
		restore(labelsPath.Key(key), value)
	}
	if _, had := own.Get(labelsPath); id.labels != nil && !had && len(obj.Labels()) == 0 {
		obj = obj.Without(labelsPath)
	}
	return obj
}
