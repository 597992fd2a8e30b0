package neighbours

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// scenario is all that a seed decides, but for the order of list items.
type scenario struct {
	seed int
	verb verb
	kind *kind
	// neighbours has the one that the seed is about, and then harmless others.
	neighbours []neighbour
	// hidden keeps the admission configuration out of the program's lists.
	hidden bool

	// subjects counts the objects that the migration matches. A harmful neighbour picks on the victim.
	subjects, victim int
	// version is the one that the migration names.
	version   string
	operation operation
	// edited is the section that the operation works on.
	edited section
	orphan bool

	denied  write
	dropped loss
	// position is where neighbours insert items.
	position int
	// userTurn is how many of the program's writes to an object the user lets pass.
	userTurn int
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// stream gives each of the default seeds another kind.
const stream = 2464

func newScenario(seed int) scenario {
	random := rand.New(rand.NewPCG(uint64(seed), stream))
	round, turn := seed/len(pairings), seed%len(pairings)
	p := pairings[turn]
	s := scenario{
		seed: seed, verb: p.verbs[(round+turn)%len(p.verbs)], kind: pick(random, p.kinds...),
		neighbours: []neighbour{p.neighbour}, hidden: random.IntN(3) == 0,
		subjects: 3, version: "v1", orphan: random.IntN(3) > 0, position: pick(random, 0, 0, 1, 2, 3, 4),
	}
	if s.verb == storage {
		s.ownKind(random)
	} else if s.kind == versioned {
		s.version = pick(random, "v1", "v2")
	}
	s.victim = random.IntN(s.subjects)
	s.addHarmlessNeighbours(random)
	if s.has(quotaFull) {
		// A create cannot be previewed under a full quota, so only the lists tell whether admission will change it.
		s.hidden = s.admission().on == ""
	}
	s.edited = s.pickSection(random)
	s.operation = pick(random, s.operations()...)
	s.denied = pick(random, s.writes()...)
	s.dropped = pick(random, s.losses()...)
	if s.verb.replaces() {
		s.userTurn = random.IntN(4)
	}
	return s
}

// ownKind gives the seed a CRD of its own, since `storage` is cluster-wide.
func (s *scenario) ownKind(random *rand.Rand) {
	if !s.kind.custom() {
		s.kind = pick(random, customKinds...)
	}
	own, schema := *s.kind, *s.kind.schema
	schema.hasV2 = true
	own.resource, own.schema = customResource(oldGroup, fmt.Sprint(own.kind, s.seed)), &schema
	s.kind = &own
	if s.has(drops) && random.IntN(2) == 0 {
		// Enough that a sample is likely to miss the victim, and no list to say that a sample will not do.
		s.subjects, s.hidden = 30, true
	}
}

func (s *scenario) addHarmlessNeighbours(random *rand.Rand) {
	if s.has(nobody, targetStatus, targetOrder, operatorInsists, userEditsFirst) {
		return
	}
	if !s.has(userInserts) && random.IntN(4) == 0 {
		s.neighbours = append(s.neighbours, neighbour{does: userInserts})
	}
	if !s.has(operatorAdopts) && random.IntN(5) == 0 {
		s.neighbours = append(s.neighbours, neighbour{does: operatorAdopts})
	}
	if s.admission().on == "" && s.kind.main.list != nil && random.IntN(5) == 0 {
		s.neighbours = append(s.neighbours, neighbour{pick(random, adds, reorders), pick(random, onCreate, onUpdate)})
	}
}

func (s scenario) pickSection(random *rand.Rand) section {
	admission := s.admission()
	switch {
	case admission.on == onStatus && (s.verb == edit || s.verb == undo || admission.does == readds):
		return statusSection
	case admission.on != "" || !s.kind.custom() || s.has(schemaDefaults):
		return s.kind.main
	case slices.Contains([]verb{edit, undo, move}, s.verb) && random.IntN(5) == 0:
		return statusSection
	}
	return s.kind.main
}

// writes returns those that the verb cannot do without.
func (s scenario) writes() []write {
	switch s.verb {
	case create:
		return []write{onCreate}
	case deletion:
		return []write{onDelete}
	case move, recreate:
		return []write{onCreate, onUpdate, onDelete}
	}
	if s.editsStatus() {
		return []write{onStatus}
	}
	return []write{onUpdate}
}

func (s scenario) editsStatus() bool { return s.edited.settings[0] == "status" }

func (s scenario) has(behaviours ...behaviour) bool {
	return slices.ContainsFunc(s.neighbours, func(n neighbour) bool { return slices.Contains(behaviours, n.does) })
}

// admission returns the neighbour that changes the migrated objects as they are written, or the zero value.
func (s scenario) admission() neighbour {
	for _, n := range s.neighbours {
		if n.on != "" {
			return n
		}
	}
	return neighbour{}
}

// mayRefuse reports whether the program has a reason to leave a subject as it is.
func (s scenario) mayRefuse(subject int) bool {
	switch {
	case s.has(schemaDefaults),
		s.has(quotaExceeded) && slices.Contains(creating, s.verb),
		s.has(quotaFull) && s.verb == recreate && !s.hidden,
		s.has(versionLacksField) && s.verb != edit,
		s.has(drops) && s.verb == storage:
		return true
	case s.has(handMadeEndpoints, handMadeToken):
		return subject == s.victim && s.verb.replaces()
	}
	return subject == s.victim &&
		s.has(drops, readds, dropsFromChild, deniesObject, deniesChild, targetStatus, targetOrder)
}

// kindName leaves out the seed's number, which a kind of its own has.
func (s scenario) kindName() string { return strings.TrimRight(s.kind.kind, "0123456789") }

func (s scenario) String() string {
	words := []string{fmt.Sprintf("%s of %s at %s", s.verb, s.kindName(), s.version)}
	if s.operation != unedited {
		words = append(words, string(s.operation))
	}
	if s.operation != unedited && s.editsStatus() {
		words = append(words, "in its status")
	}
	for _, n := range s.neighbours {
		words = append(words, n.String())
	}
	if s.has(drops) {
		words = append(words, "it drops "+string(s.dropped))
	}
	if s.has(deniesObject) {
		words = append(words, "it denies "+string(s.denied))
	}
	if s.hidden {
		words = append(words, "admission is hidden")
	}
	return strings.Join(append(words, "the victim is "+subjectName(s.victim)), "; ")
}

// finalResource is where the subjects are once they are migrated.
func (s scenario) finalResource() resource {
	if s.verb == move {
		return s.kind.destination()
	}
	return s.kind.resource
}
