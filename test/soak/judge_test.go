package soak

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/upgrade/upgrade/internal/api/object"
)

// verdict compares what etcd holds with what one clean run, and the rival, would have left.
type verdict struct {
	*scenario
	ctx  context.Context
	when string
}

func (s *scenario) judge(ctx context.Context, when string) {
	s.rival.turn.Lock()
	defer s.rival.turn.Unlock()
	v := verdict{s, ctx, when}
	v.widgets()
	configs, secrets := v.read("", "configmaps/"+s.w.Namespace), v.read("", "secrets/"+s.w.Namespace)
	v.gadgets(secrets["gadget-child"])
	v.configMaps(configs)
	v.want("the uid of the recreated ConfigMap's child", secrets["frozen-child"].UID(), s.uids["frozen-child"])
	for name := range v.read("", "secrets/"+s.set.Namespace) {
		if strings.Contains(name, "-intent-") {
			v.fail("the intent record %s was left", name)
		}
	}
	ledger := v.read("", "configmaps/"+s.set.Namespace)[s.set.Ledger().Name()]
	for version := 1; version <= 6; version++ {
		if entry := ledger.Text("data", fmt.Sprint("migration.", version)); !strings.Contains(entry, `"state":"applied"`) {
			v.fail("the ledger has migration %d as %s", version, entry)
		}
	}
}

func (v verdict) fail(format string, args ...any) {
	v.violate("%s: %s", v.when, fmt.Sprintf(format, args...))
}

func (v verdict) want(what string, got, want any) {
	if !object.Equal(got, want) {
		v.fail("%s is %s, not %s", what, object.JSON(got), object.JSON(want))
	}
}

// read returns the objects of a resource in etcd, by name.
func (v verdict) read(group, resource string) map[string]object.Object {
	stored, err := v.env.Cluster.Stored(v.ctx, group, resource)
	if err != nil {
		v.fail("reading etcd: %v", err)
	}
	objects := map[string]object.Object{}
	for _, value := range stored {
		obj := value.Object
		if obj == nil {
			typed, _, err := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Decode(value.Raw, nil, nil)
			if err == nil {
				obj, err = object.Decode(object.JSON(typed))
			}
			if err != nil {
				v.fail("decoding %s: %v", value.Key, err)
			}
		}
		objects[obj.Name()] = obj
	}
	return objects
}

// owns checks that a manager's entry is at the object's own version, and has a path.
func (v verdict) owns(obj object.Object, manager string, path ...string) {
	for i := range path {
		path[i] = "f:" + path[i]
	}
	if !slices.ContainsFunc(obj.ManagedFields(), func(value any) bool {
		entry := object.Object(value.(map[string]any))
		return entry.Text("manager") == manager && entry.APIVersion() == obj.APIVersion() && entry.Map("fieldsV1").Map(path...) != nil
	}) {
		v.fail("%s: %s does not own %v at %s: %s", obj, manager, path, obj.APIVersion(), object.JSON(obj.ManagedFields()))
	}
}

// kept checks what every surviving object must still have, and reports whether there is more to check.
func (v verdict) kept(name string, obj object.Object, finalizers any) bool {
	switch {
	case v.rival.deleted[name]:
		if obj != nil {
			v.fail("%s was deleted, and is back", obj)
		}
		return false
	case obj == nil:
		v.fail("%s is lost", name)
		return false
	}
	for _, note := range v.rival.notes[name] {
		v.want(name+"'s annotation "+note, obj.Text("metadata", "annotations", note), "x")
		v.owns(obj, note, "metadata", "annotations", note)
	}
	if uid, ok := v.rival.reborn[name]; ok {
		v.want(name+"'s uid", obj.UID(), uid)
		v.want(name+"'s spec", obj["spec"], map[string]any{"replicas": int64(1000), "color": "blue"})
		return false
	}
	v.want(name+"'s label", obj.Labels()["app"], "shop")
	v.want(name+"'s finalizers", obj.Map("metadata")["finalizers"], finalizers)
	v.want(name+" being deleted", obj.Terminating(), false)
	v.owns(obj, owner, "metadata", "labels", "app")
	return true
}

func keepIf(has bool) any {
	if has {
		return []any{"example.com/keep"}
	}
	return nil
}

func (v verdict) widgets() {
	stored := v.read(v.w.Group, "widgets")
	for i := range widgets {
		name := fmt.Sprint("widget-", i)
		if obj := stored[name]; v.kept(name, obj, keepIf(i < 2)) {
			v.want(name+"'s stored version", obj.APIVersion(), v.w.V2)
			v.want(name+"'s uid", obj.UID(), v.uids[name])
			v.want(name+"'s spec", obj["spec"], map[string]any{"replicas": int64(i + 1), "color": "red"})
			v.want(name+"'s status", obj["status"], map[string]any{"phase": "Migrated"})
			v.owns(obj, owner, "spec", "replicas")
		}
	}
	crd := v.read("apiextensions.k8s.io", "customresourcedefinitions")[v.w.CRDName]
	v.want("storedVersions", crd.List("status", "storedVersions"), []any{"v2"})
	v.childOf(v.read("", "serviceaccounts/"+v.w.Namespace)["widget-child"], "widget-child", stored["widget-0"])
}

func (v verdict) childOf(child object.Object, name string, parent object.Object) {
	v.want(name+"'s uid", child.UID(), v.uids[name])
	v.want(name+"'s owners", child.List("metadata", "ownerReferences"),
		[]any{map[string]any{"apiVersion": parent.APIVersion(), "kind": parent.Kind(), "name": parent.Name(), "uid": parent.UID()}})
}

func (v verdict) gadgets(child object.Object) {
	for _, obj := range v.read("old."+v.w.Group, "gadgets") {
		v.fail("%s was not moved", obj)
	}
	moved := v.read("new."+v.w.Group, "gadgets")
	for i := range gadgets {
		name := fmt.Sprint("gadget-", i)
		// If the original is deleted while its move lies interrupted, the copy is kept on purpose.
		if v.rival.deleted[name] && v.interrupted() {
			continue
		}
		if obj := moved[name]; v.kept(name, obj, keepIf(i == 0)) {
			v.want(name+"'s spec", obj["spec"], map[string]any{"after": int64(i)})
			v.owns(obj, owner, "spec", "after")
			v.want(name+"'s status", obj["status"], map[string]any{"ready": true})
		}
	}
	v.childOf(child, "gadget-child", moved["gadget-0"])
}

// interrupted reports whether a run had to take up another's move.
func (v verdict) interrupted() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	// The other runner may be the one that did, and its log is not in until it ends.
	return v.when != whenAllEnded || slices.ContainsFunc(v.runs, func(log string) bool {
		return strings.Contains(log, `interrupted replacement" object="Gadget`)
	})
}

const whenAllEnded = "when every runner had ended"

func (v verdict) configMaps(stored map[string]object.Object) {
	for i := range frozen {
		name := fmt.Sprint("frozen-", i)
		if obj := stored[name]; v.kept(name, obj, keepIf(i == 0)) {
			v.want(name+"'s data", obj["data"], map[string]any{"mode": "new"})
			v.want(name+" being immutable", obj["immutable"], true)
		}
	}
	for i := range 2 {
		name := fmt.Sprintf("widget-%d-config", i)
		v.want(name+"'s data", stored[name]["data"], map[string]any{"replicas": fmt.Sprint(i + 1)})
	}
	for i := range junk {
		if obj := stored[fmt.Sprint("junk-", i)]; obj != nil {
			v.fail("%s was not deleted", obj)
		}
	}
}
