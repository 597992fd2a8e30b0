package neighbours

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/upgrade/upgrade/internal/testenv"
)

// bystanderName is an object of the subjects' kind that no migration but `storage` matches.
const bystanderName = "bystander"

func subjectName(i int) string { return fmt.Sprintf("subject-%02d", i) }
func createdName(i int) string { return fmt.Sprintf("created-%02d", i) }
func childName(i int) string   { return fmt.Sprintf("child-%02d", i) }

var subjectPattern = regexp.MustCompile(`(?:subject|created)-(\d\d)`)

// subjectIndex finds the first subject that a text names, itself or by what `create` makes of it.
func subjectIndex(text string) (int, bool) {
	match := subjectPattern.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	i, err := strconv.Atoi(match[1])
	return i, err == nil
}

func newObject(r resource, namespace, name string) content {
	metadata := content{"namespace": namespace, "name": name}
	return content{"apiVersion": r.apiVersion(), "kind": r.kind, "metadata": metadata}
}

func setOwner(o, owner content) {
	ownersPath.set(o, []any{content{
		"apiVersion": owner["apiVersion"], "kind": owner["kind"],
		"name": namePath.text(owner), "uid": uidPath.text(owner), "controller": true, "blockOwnerDeletion": true,
	}})
}

// populate creates all that is there before the migration, and waits until the controllers are done with it.
func (t *trial) populate() {
	namespace := newObject(resource{version: "v1", kind: "Namespace"}, "", t.namespace)
	if t.admission().on != "" || t.has(dropsFromChild, deniesChild, deniesObject) {
		labelsPath.set(namespace, content{admissionLabel: "true"})
	}
	t.env.Create(namespace)
	if t.verb == storage {
		t.env.ApplyCRD(t.kind.schema.crd(t.kind.resource, "v1"))
	} else {
		t.createWithStatus(t.newSubject(bystanderName, "bystander"))
	}
	for i := range t.subjects {
		t.createSubject(i)
	}
	if t.verb == storage {
		t.env.ApplyCRD(t.kind.schema.crd(t.kind.resource, "v2"))
	}
	if t.has(quotaFull, quotaExceeded) {
		t.createQuota()
	}
	t.env.Eventually("the controllers", t.controllersDone)
}

func (t *trial) createSubject(i int) {
	o := t.newSubject(subjectName(i), "subject")
	victim := i == t.victim
	if victim && t.has(handMadeEndpoints) {
		path{"spec", "selector"}.remove(o)
	}
	stored := t.createWithStatus(o)
	// The garbage collector would not know a seed's own kind in time.
	if t.verb != storage {
		child := t.newMarkedObject(configMaps, childName(i), "child")
		child["data"] = content{"legacy": t.markers.next(), "mode": t.markers.next()}
		setOwner(child, stored)
		t.env.Create(child)
	}
	switch {
	case victim && t.has(handMadeEndpoints):
		t.createEndpoints(subjectName(i))
	case victim && t.has(handMadeToken):
		t.createToken(subjectName(i))
	case victim && t.has(targetStatus, targetOrder):
		t.createTarget(o)
	}
}

func (t *trial) newMarkedObject(r resource, name, role string) content {
	o := newObject(r, t.namespace, name)
	labelsPath.set(o, content{"role": role, "team": t.markers.next()})
	annotationPath.set(o, content{"contact": t.markers.next()})
	return o
}

func (t *trial) newSubject(name, role string) content {
	o := t.newMarkedObject(t.kind.resource, name, role)
	maps.Copy(o, t.kind.base(&t.markers))
	if t.random.IntN(3) > 0 {
		finalizersPath.set(o, []any{"neighbours.test/" + t.markers.next()})
	}
	t.fill(o, t.kind.main)
	if t.kind.custom() {
		t.fill(o, statusSection)
	}
	return o
}

func (t *trial) fill(o content, in section) {
	for _, key := range []string{"mode", "legacy", "other"} {
		in.settings.child(key).set(o, t.markers.next())
	}
	if in.list == nil {
		return
	}
	prefixes := []string{namedPrefix, droppedPrefix, plainPrefix, plainPrefix}[:3+t.random.IntN(2)]
	// Among items with the same fields, one that takes a lost one's index looks like a change and not like a loss.
	alike := t.random.IntN(3) > 0
	var items []any
	for _, prefix := range prefixes {
		item := t.kind.itemWithField(prefix+t.markers.next(), t.markers.next(), t.markers.next())
		if prefix == plainPrefix && !alike || prefix == namedPrefix && t.operation == defaultInItems {
			delete(item, t.kind.field)
		}
		items = append(items, item)
	}
	t.random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	in.list.set(o, items)
}

func (t *trial) createWithStatus(o content) content {
	stored := t.env.Create(o)
	if o["status"] != nil {
		t.env.PatchStatus(o, toJSON(content{"status": o["status"]}))
	}
	return stored
}

func (t *trial) createEndpoints(service string) {
	o := t.newMarkedObject(endpoints, service, "hand-made")
	o["subsets"] = []any{content{
		// An address that is reserved for documentation.
		"addresses": []any{content{"ip": "192.0.2.1", "hostname": t.markers.next()}},
		"ports":     []any{content{"name": t.markers.next(), "port": 5432}},
	}}
	t.env.Create(o)
}

var tokenAccountUID = annotationPath.child("kubernetes.io/service-account.uid")

func (t *trial) createToken(account string) {
	o := t.newMarkedObject(secrets, "token", "hand-made")
	o["type"] = "kubernetes.io/service-account-token"
	annotationPath.child("kubernetes.io/service-account.name").set(o, account)
	t.env.Create(o)
}

// createTarget makes the object that `move` would make of a subject, but for one difference.
func (t *trial) createTarget(subject content) {
	o := t.migrated(subject)
	o["apiVersion"] = t.kind.destination().apiVersion()
	if t.has(targetStatus) {
		statusSection.settings.child("other").set(o, t.markers.next())
	} else {
		slices.Reverse(t.kind.main.list.items(o))
	}
	t.createWithStatus(o)
}

// createQuota leaves room for just the objects that there are after the migration, or for one fewer.
func (t *trial) createQuota() {
	counted := t.kind.resource
	if t.verb == move {
		counted = t.kind.destination()
	}
	used := len(t.readEtcd().all(counted))
	hard := used
	if t.verb == move || t.verb == create {
		hard += t.subjects
	}
	if t.has(quotaExceeded) {
		hard--
	}
	quota := newObject(resource{version: "v1", kind: "ResourceQuota"}, t.namespace, "objects")
	path{"spec", "hard", counted.quotaKey()}.set(quota, strconv.Itoa(hard))
	t.env.Create(quota)
	t.env.Eventually("the quota controller", func() error {
		if got := t.env.Get(quota).Text("status", "used", counted.quotaKey()); got != strconv.Itoa(used) {
			return fmt.Errorf("it counts %q of %d objects", got, used)
		}
		return nil
	})
}

func (t *trial) controllersDone() error {
	now := t.readEtcd()
	for _, o := range now.all(deployments) {
		if annotationPath.child(revisionAnnotation).get(o) == nil {
			return errors.New("a Deployment has no ReplicaSet")
		}
	}
	for _, o := range now.all(secrets) {
		if tokenAccountUID.get(o) == nil {
			return errors.New("the Secret has no token")
		}
	}
	return nil
}

// removeOwnCRD keeps discovery small for the seeds that follow.
func (t *trial) removeOwnCRD() {
	for _, o := range t.readEtcd().all(t.kind.resource) {
		if finalizersPath.get(o) != nil {
			t.env.Patch(o, `{"metadata": {"finalizers": null}}`)
		}
	}
	name := t.kind.plural + "." + t.kind.group
	t.env.Delete(testenv.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name))
}
