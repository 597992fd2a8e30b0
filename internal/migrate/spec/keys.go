package spec

import "slices"

// The words of the format. A test holds the schemas in schema/ and the manual to them.
var (
	migrationKeys  = []string{"description", "phase", "params", "undo", "defs", "steps"}
	verbKeys       = []string{"edit", "create", "delete", "move", "recreate", "wait", "assert", "storage"}
	stepKeys       = slices.Concat([]string{"name", "match"}, verbKeys, []string{"ignore", "accept", "unverified", "retryDenied"})
	matchKeys      = []string{"apiVersion", "kind", "namespace", "name", "labelSelector", "where", "optional"}
	operationKeys  = []string{"set", "default", "rename", "remove", "jq", "func"}
	assignKeys     = []string{"path", "value"}
	renameKeys     = []string{"from", "to", "overwrite"}
	kindKeys       = []string{"apiVersion", "kind"}
	createKeys     = []string{"kinds", "jq", "keepExisting"}
	deleteKeys     = []string{"propagation", "withContents"}
	moveKeys       = []string{"apiVersion", "kind", "edit", "children", "helmReleases"}
	recreateKeys   = []string{"edit"}
	waitKeys       = []string{"until"}
	assertKeys     = []string{"that", "message"}
	storageKeys    = []string{"crd", "version", "renamed", "children", "via", "force", "optional", "helmReleases"}
	acceptKeys     = []string{"crd", "from", "to", "path", "change", "values", "reason"}
	acceptFileKeys = []string{"accepted"}
	testKeys       = []string{"cases"}
	caseKeys       = []string{"name", "params", "given", "want", "refused"}

	// The first of each is the default.
	phases       = []string{string(Post), string(Pre)}
	propagations = []string{"Background", "Foreground", "Orphan"}
	waits        = []string{"ready", "gone"}
)

// Vias are the choices of the key via, and of its flag. The first is the default.
var Vias = []string{"main", "status"}
