package neighbours

import (
	"fmt"
	"slices"
)

// operation is what a migration does to each object.
type operation string

const (
	unedited        operation = ""
	setField        operation = "set a field"
	renameField     operation = "rename a field"
	removeField     operation = "remove a field"
	removeDefaulted operation = "remove a field that has a default"
	appendItem      operation = "append an item"
	removeItem      operation = "remove an item"
	setInItem       operation = "set a field of an item"
	removeFromItem  operation = "remove a field of an item"
	defaultInItems  operation = "default a field of each item"
)

// operations returns those that suit the verb, the kind and the neighbours.
func (s scenario) operations() []operation {
	switch {
	case s.verb == create || s.verb == deletion || s.verb == storage:
		return []operation{unedited}
	case s.has(schemaDefaults):
		return []operation{removeDefaulted}
	case s.has(userChangesItem):
		return []operation{setInItem, removeFromItem, defaultInItems}
	}
	suited := []operation{setField, renameField, removeField}
	if s.edited.list != nil {
		suited = append(suited, appendItem, removeItem, removeItem)
	}
	if s.kind.field != "" {
		suited = append(suited, setInItem, removeFromItem, defaultInItems, defaultInItems)
	}
	if s.has(readds) {
		return slices.DeleteFunc(suited, func(o operation) bool { return o == appendItem || o == defaultInItems })
	}
	if s.verb == move {
		suited = append(suited, unedited, unedited)
	}
	return suited
}

// migration returns the file, in JSON.
func (s scenario) migration(namespace string) string {
	k := s.kind
	named := k.resource
	named.version = s.version
	typeOf := func(r resource) content { return content{"apiVersion": r.apiVersion(), "kind": r.kind} }
	match := typeOf(named)
	match["namespace"], match["labelSelector"] = namespace, "role=subject"

	step := content{"match": match}
	switch s.verb {
	case edit, undo:
		step["edit"] = []any{s.editInFile()}
	case recreate:
		step["recreate"] = content{"edit": []any{s.editInFile()}}
	case move:
		to := typeOf(k.destination())
		to["children"] = []any{typeOf(configMaps)}
		if s.operation != unedited {
			to["edit"] = []any{s.editInFile()}
		}
		step["move"] = to
	case create:
		step["create"] = content{"kinds": []any{typeOf(named)}, "jq": `del(.status, .spec.clusterIP, .spec.clusterIPs)
			| .metadata |= {name: (.name | sub("subject"; "created")), namespace, annotations, labels}
			| .metadata.labels.role = "created"`}
	case deletion:
		step["delete"] = content{"propagation": map[bool]string{true: "Orphan", false: "Background"}[s.orphan]}
	case storage:
		via := map[bool]string{true: "status", false: "main"}[s.admission().on == onStatus]
		step = content{"storage": content{"crd": k.plural + "." + k.group, "version": "v2", "via": via}}
	}
	return toJSON(content{"undo": s.verb == undo, "steps": []any{step}})
}

func (s scenario) editInFile() content {
	list, mode := s.edited.list.jq(), s.edited.settings.child("mode").jq()
	item := fmt.Sprintf("%s[] | select(tojson | contains(%q))", list, namedPrefix)
	value := s.kind.fieldValue(migrationValue)
	switch s.operation {
	case setField:
		return content{"set": content{"path": mode, "value": migrationValue}}
	case renameField:
		return content{"rename": content{"from": mode, "to": s.edited.settings.child("style").jq()}}
	case removeField:
		return content{"remove": mode}
	case removeDefaulted:
		return content{"remove": defaultedPath.jq()}
	case appendItem:
		return content{"jq": fmt.Sprintf("if %s | tojson | contains(%q) then . else %[1]s += [%[3]s] end",
			list, migrationItem, toJSON(s.kind.item(migrationItem, migrationItem)))}
	case removeItem:
		return content{"remove": item}
	case setInItem:
		return content{"set": content{"path": item + " | ." + s.kind.field, "value": value}}
	case removeFromItem:
		return content{"remove": item + " | ." + s.kind.field}
	default:
		return content{"default": content{"path": list + "[]." + s.kind.field, "value": value}}
	}
}

// applyEdit does in Go what editInFile asks of the program.
func (s scenario) applyEdit(o content) {
	list, mode := s.edited.list, s.edited.settings.child("mode")
	switch s.operation {
	case setField:
		mode.set(o, migrationValue)
	case renameField:
		if value := mode.get(o); value != nil {
			s.edited.settings.child("style").set(o, value)
			mode.remove(o)
		}
	case removeField:
		mode.remove(o)
	case removeDefaulted:
		defaultedPath.remove(o)
	case appendItem:
		if list.find(o, migrationItem) == nil {
			list.insert(o, len(list.items(o)), s.kind.item(migrationItem, migrationItem))
		}
	case removeItem:
		list.removeItems(o, namedPrefix)
	case setInItem:
		list.find(o, namedPrefix)[s.kind.field] = s.kind.fieldValue(migrationValue)
	case removeFromItem:
		delete(list.find(o, namedPrefix), s.kind.field)
	case defaultInItems:
		for _, item := range list.items(o) {
			if item := item.(content); item[s.kind.field] == nil {
				item[s.kind.field] = s.kind.fieldValue(migrationValue)
			}
		}
	}
}

// migrated returns what a subject should become. For `create`, that is the new object.
func (s scenario) migrated(subject content) content {
	o := clone(subject)
	s.applyEdit(o)
	if s.verb == create {
		delete(o, "status")
		finalizersPath.remove(o)
	}
	return o
}
