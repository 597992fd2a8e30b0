package neighbours

import (
	"fmt"
	"slices"
	"strings"
)

type verb string

const (
	edit     verb = "edit"
	undo     verb = "undo" // an edit, and then the command
	create   verb = "create"
	deletion verb = "delete"
	move     verb = "move"
	recreate verb = "recreate"
	storage  verb = "storage"
)

var (
	allVerbs  = []verb{edit, undo, create, deletion, move, recreate, storage}
	replacing = []verb{move, recreate}
)

func (v verb) replaces() bool { return slices.Contains(replacing, v) }

// A write is what admission can be set to act on.
type write string

const (
	onCreate write = "create"
	onUpdate write = "update"
	onStatus write = "status"
	onDelete write = "delete"
)

// A behaviour is what a neighbour does.
type behaviour string

const (
	nobody            behaviour = "no neighbour"
	drops             behaviour = "admission drops"
	reorders          behaviour = "admission reorders"
	adds              behaviour = "admission adds"
	readds            behaviour = "admission re-adds"
	dropsFromChild    behaviour = "admission drops from a child"
	deniesObject      behaviour = "policy denies an object"
	deniesChild       behaviour = "policy denies a child"
	operatorAdopts    behaviour = "operator adopts and writes status"
	operatorInsists   behaviour = "operator adopts for a terminating owner"
	userInserts       behaviour = "user inserts items"
	userEditsFirst    behaviour = "user makes the same edit first"
	userChangesItem   behaviour = "user changes the migrated item"
	quotaFull         behaviour = "quota is full"
	quotaExceeded     behaviour = "quota is exceeded"
	targetStatus      behaviour = "target exists with another status"
	targetOrder       behaviour = "target exists in another order"
	handMadeEndpoints behaviour = "hand-made Endpoints"
	handMadeToken     behaviour = "hand-made token Secret"
	schemaDefaults    behaviour = "schema has a default"
	versionLacksField behaviour = "preferred version lacks a field"
)

type neighbour struct {
	does behaviour
	// on is set for admission that changes the migrated objects.
	on write
}

func (n neighbour) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s on %s", n.does, n.on), " on ")
}

// pairing is a neighbour with the verbs and the kinds that it can matter to.
type pairing struct {
	neighbour
	verbs []verb
	kinds []*kind
}

var (
	creating  = []verb{move, recreate, create}
	updating  = []verb{edit, undo, move, recreate, storage}
	listKinds = slices.DeleteFunc(slices.Clone(usualKinds), func(k *kind) bool { return k.main.list == nil })
)

// Seeds take the pairings in turn, so that any run of this many meets every neighbour.
// The first few are quick, and each has another verb: they are all that runs by default.
var pairings = []pairing{
	{neighbour{does: nobody}, allVerbs, usualKinds},
	{neighbour{does: userInserts}, allVerbs, listKinds},
	{neighbour{drops, onCreate}, creating, usualKinds},
	{neighbour{does: deniesObject}, allVerbs, usualKinds},
	{neighbour{does: operatorAdopts}, allVerbs, customKinds},
	{neighbour{drops, onUpdate}, updating, usualKinds},
	{neighbour{does: quotaFull}, []verb{recreate, move, recreate, create, edit, deletion}, usualKinds},
	{neighbour{reorders, onUpdate}, []verb{edit, undo, storage, move, recreate}, listKinds},
	{neighbour{drops, onStatus}, updating, customKinds},
	{neighbour{reorders, onCreate}, creating, listKinds},
	{neighbour{reorders, onStatus}, updating, customKinds},
	{neighbour{adds, onCreate}, creating, usualKinds},
	{neighbour{adds, onUpdate}, updating, usualKinds},
	{neighbour{adds, onStatus}, updating, customKinds},
	{neighbour{readds, onCreate}, replacing, usualKinds},
	{neighbour{readds, onUpdate}, []verb{edit, undo, move, recreate}, usualKinds},
	{neighbour{readds, onStatus}, []verb{edit, undo, move}, customKinds},
	{neighbour{does: dropsFromChild}, replacing, usualKinds},
	{neighbour{does: deniesChild}, replacing, usualKinds},
	{neighbour{does: operatorInsists}, replacing, customKinds},
	{neighbour{does: userEditsFirst}, []verb{undo}, usualKinds},
	{neighbour{does: userChangesItem}, []verb{undo}, customKinds},
	{neighbour{does: quotaExceeded}, []verb{recreate, move, recreate, create, edit, deletion}, usualKinds},
	{neighbour{does: targetStatus}, []verb{move}, customKinds},
	{neighbour{does: targetOrder}, []verb{move}, customKinds},
	{neighbour{does: handMadeEndpoints}, []verb{move, recreate, edit}, []*kind{service}},
	{neighbour{does: handMadeToken}, []verb{edit, move, recreate}, []*kind{serviceAccount}},
	{neighbour{does: schemaDefaults}, []verb{recreate, move, edit}, []*kind{keyed, atomicList, versioned}},
	{neighbour{does: versionLacksField}, []verb{recreate, move, storage, edit}, []*kind{narrowed}},
	// These have the most ways to go wrong, so they get a second turn.
	{neighbour{drops, onUpdate}, []verb{edit, storage}, listKinds},
	{neighbour{drops, onCreate}, replacing, []*kind{configMap, configMap, deployment, networkPolicy}},
	{neighbour{does: userInserts}, []verb{undo}, listKinds},
	{neighbour{does: operatorAdopts}, replacing, usualKinds},
}
