package step

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/redact"
)

// KindsOf returns the kinds that a step matches or makes.
func KindsOf(s *spec.Step) []schema.GroupKind {
	var kinds []schema.GroupKind
	add := func(apiVersion, kind string) {
		kinds = append(kinds, schema.GroupKind{Group: object.Group(apiVersion), Kind: kind})
	}
	for _, apiVersion := range s.Match.APIVersions {
		add(apiVersion, s.Match.Kind)
	}
	if s.Create != nil {
		for _, kind := range s.Create.Kinds {
			add(kind.APIVersion, kind.Kind)
		}
	}
	if s.Move != nil {
		add(s.Move.To.APIVersion, s.Move.To.Kind)
	}
	return kinds
}

// kindsSeen adds those that its expressions read.
func kindsSeen(s *spec.Step) []schema.GroupKind {
	kinds := KindsOf(s)
	for _, read := range s.Reads {
		kinds = append(kinds, schema.GroupKind{Group: object.Group(read.APIVersion), Kind: read.Kind})
	}
	return kinds
}

// Concerns returns the kinds that a step matches, reads, makes or re-parents.
func Concerns(s *spec.Step) []schema.GroupKind {
	kinds := kindsSeen(s)
	if s.Move != nil {
		for _, child := range s.Move.Children {
			kinds = append(kinds, schema.GroupKind{Group: object.Group(child.APIVersion), Kind: child.Kind})
		}
	}
	return kinds
}

// FollowSecrets reports whether a step may handle a Secret's value. It is to be called for each step in order.
func FollowSecrets(flow *redact.Flow, m *spec.Migration, s *spec.Step) bool {
	var copied []schema.GroupKind
	if s.Wait == nil && s.Assert == nil && s.Delete == nil {
		copied = KindsOf(s)
	}
	return flow.Begin(kindsSeen(s), copied, m.Source)
}

// SeesOthers reports a step whose result for one object depends on other objects of the kinds that it Concerns.
func SeesOthers(s *spec.Step) bool { return len(s.Reads) > 0 || s.Create != nil || s.Move != nil }

// SeesAll reports one for which that may be objects of any kind.
func SeesAll(s *spec.Step) bool {
	return s.Delete != nil && !s.Delete.WithContents && (s.Match.Kind == namespaceKind.Kind || s.Match.Kind == kube.CRDs.Kind)
}
