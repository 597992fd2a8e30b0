package rbac

import (
	"reflect"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestRulesGrantExactlyThePermissions(t *testing.T) {
	secrets, widgets := schema.GroupResource{Resource: "secrets"}, schema.GroupResource{Group: "example.com", Resource: "widgets"}
	got := Rules(slices.Concat(
		On(secrets, "ns", "a", "get", "create"), On(secrets, "ns", "b", "get"), On(secrets, "ns", "c", "get", "delete"),
		On(widgets, "", "", "list"), On(widgets, "ns", "one", "list", "patch"),
	))
	want := []Rule{
		{APIGroups: []string{"example.com"}, Resources: []string{"widgets"}, Verbs: []string{"list"}},
		{Namespace: "ns", APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"create"}},
		{Namespace: "ns", APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"a", "b"}, Verbs: []string{"get"}},
		{Namespace: "ns", APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"c"}, Verbs: []string{"delete", "get"}},
		{Namespace: "ns", APIGroups: []string{"example.com"}, Resources: []string{"widgets"}, ResourceNames: []string{"one"}, Verbs: []string{"patch"}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestAnOptionalPermissionDoesNotStandInForARequiredOne(t *testing.T) {
	events := schema.GroupResource{Resource: "events"}
	required, optional := On(events, "ns", "", "create"), Optional(On(events, "", "", "create"))
	if got := Minimal(slices.Concat(optional, required, Optional(required))); !slices.Equal(got, slices.Concat(optional, required)) {
		t.Errorf("got %+v", got)
	}
}
