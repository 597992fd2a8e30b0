package neighbours

import (
	"strconv"
	"strings"
)

const (
	oldGroup = "old.neighbours.test"
	newGroup = "new.neighbours.test"
)

// resource says where the API server and etcd keep a kind.
type resource struct {
	group, version, kind, plural string
	// folder is below /registry in etcd.
	folder string
}

func (r resource) apiVersion() string { return strings.TrimPrefix(r.group+"/"+r.version, "/") }

func (r resource) quotaKey() string { return strings.TrimSuffix("count/"+r.plural+"."+r.group, ".") }

func customResource(group, kind string) resource {
	plural := strings.ToLower(kind) + "s"
	return resource{group, "v1", kind, plural, group + "/" + plural}
}

var (
	configMaps      = resource{"", "v1", "ConfigMap", "configmaps", "configmaps"}
	secrets         = resource{"", "v1", "Secret", "secrets", "secrets"}
	services        = resource{"", "v1", "Service", "services", "services/specs"}
	endpoints       = resource{"", "v1", "Endpoints", "endpoints", "services/endpoints"}
	serviceAccounts = resource{"", "v1", "ServiceAccount", "serviceaccounts", "serviceaccounts"}
	deployments     = resource{"apps", "v1", "Deployment", "deployments", "deployments"}
	replicaSets     = resource{"apps", "v1", "ReplicaSet", "replicasets", "replicasets"}
	networkPolicies = resource{"networking.k8s.io", "v1", "NetworkPolicy", "networkpolicies", "networkpolicies"}
)

// section is a list and a map of strings, which a migration and its neighbours work on. list may be nil.
type section struct{ list, settings path }

var (
	specSection   = section{path{"spec", "items"}, path{"spec", "settings"}}
	statusSection = section{path{"status", "items"}, path{"status", "settings"}}
)

// kind says how to build the objects of a kind.
type kind struct {
	resource
	main section
	// schema is nil for a built-in kind.
	schema *schema
	// base returns what an object has beside its metadata and its sections.
	base func(m *markers) content
	// item returns a list item with all of its defaults, so that the server stores it as it is.
	item func(name, value string) content
	// key is the field by which an item is known. Without one, it is known by its content.
	key string
	// field is an optional field of an item, if it has one, and wrap turns a marker into a value for it.
	field string
	wrap  func(marker string) any
}

func (k *kind) custom() bool { return k.schema != nil }

func (k *kind) fieldValue(marker string) any {
	if k.wrap == nil {
		return marker
	}
	return k.wrap(marker)
}

// itemWithField is item with the optional field too, where the kind has one.
func (k *kind) itemWithField(name, value, marker string) content {
	item := k.item(name, value)
	if k.field != "" {
		item[k.field] = k.fieldValue(marker)
	}
	return item
}

// destination is the kind that `move` makes of this one.
func (k *kind) destination() resource {
	if k.custom() {
		return customResource(newGroup, k.kind)
	}
	return customResource(newGroup, freeForm.kind)
}

func customKind(name, key string, s schema) *kind {
	nameField := key
	if key == "" {
		nameField = "host"
	}
	return &kind{
		resource: customResource(oldGroup, name), main: specSection, schema: &s, key: key, field: "class",
		base: func(m *markers) content { return content{"spec": content{"size": m.next(), "tier": m.next()}} },
		item: func(name, value string) content { return content{nameField: name, "value": value} },
	}
}

var (
	keyed      = customKind("Keyed", "host", schema{listType: "map"})
	atomicList = customKind("Atomic", "", schema{listType: "atomic"})
	freeForm   = customKind("FreeForm", "name", schema{})
	versioned  = customKind("Versioned", "host", schema{listType: "map", hasV2: true})
	narrowed   = customKind("Narrowed", "host", schema{listType: "map", hasV2: true, v2LacksSize: true})

	configMap = &kind{
		resource: configMaps, main: section{settings: path{"data"}},
		base: func(*markers) content { return content{} },
	}
	service = &kind{
		resource: services, main: section{path{"spec", "ports"}, annotationPath}, key: "port", field: "appProtocol",
		base: func(m *markers) content { return content{"spec": content{"selector": content{"app": m.next()}}} },
		item: func(name, value string) content {
			port, _ := strconv.Atoi(identity(name)[1:])
			return content{"name": name, "port": port, "targetPort": value, "protocol": "TCP"}
		},
	}
	serviceAccount = &kind{
		resource: serviceAccounts, main: section{path{"imagePullSecrets"}, annotationPath}, key: "name",
		base: func(*markers) content { return content{} },
		item: func(name, _ string) content { return content{"name": name} },
	}
	deployment = &kind{
		resource: deployments, main: section{path{"spec", "template", "spec", "containers"}, annotationPath},
		key: "name", field: "workingDir",
		base: func(m *markers) content {
			labels := content{"app": m.next()}
			return content{"spec": content{
				"replicas": 0, "selector": content{"matchLabels": labels},
				"template": content{"metadata": content{"labels": labels}},
			}}
		},
		item: func(name, value string) content {
			return content{
				"name": name, "image": value, "imagePullPolicy": "Always", "resources": content{},
				"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
			}
		},
	}
	networkPolicy = &kind{
		resource: networkPolicies, main: section{path{"spec", "ingress"}, annotationPath}, field: "from",
		base: func(m *markers) content { return content{"spec": podSelector(m.next())} },
		item: func(name, value string) content {
			return content{"ports": []any{
				content{"port": name, "protocol": "TCP"}, content{"port": value, "protocol": "UDP"},
			}}
		},
		wrap: func(marker string) any { return []any{podSelector(marker)} },
	}

	customKinds = []*kind{keyed, atomicList, freeForm, versioned}
	usualKinds  = []*kind{
		keyed, atomicList, freeForm, versioned, service, serviceAccount, configMap, deployment, networkPolicy,
	}
)

func podSelector(marker string) content {
	return content{"podSelector": content{"matchLabels": content{"app": marker}}}
}
