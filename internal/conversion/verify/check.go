package verify

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
	"github.com/upgrade/upgrade/pkg/report"
)

var (
	metadataPath  = object.Keys("metadata")
	namePath      = metadataPath.Key("name")
	namespacePath = metadataPath.Key("namespace")
	specPath      = object.Keys("spec")
	statusPath    = object.Keys("status")
)

func versionOf(obj object.Object) string { return object.Version(obj.APIVersion()) }

// route takes one object to a version and back. The error is a failure, a rejection, or one that ends the check.
type route func(ctx context.Context, obj object.Object, to string) (roundTrip, error)

// checker holds one check of one CRD. It is not safe for concurrent use.
type checker struct {
	causes
	def  *crd.Definition
	opts Options
	// Either route is nil while it cannot be used.
	direct *direct
	server *server

	fix       string
	namespace string
	sources   map[string]*source
	// shrinks is how many more objects may be sent to make examples smaller.
	shrinks  int
	judged   judged
	culprits culprits
	// kept has, for each round trip, the fields that it has ever kept.
	kept  map[direction]map[string]bool
	tally tally
}

func newChecker(def *crd.Definition, opts Options, fix, namespace string) *checker {
	return &checker{
		def: def, opts: opts, fix: fix, namespace: namespaceFor(def, namespace),
		sources: map[string]*source{}, shrinks: 800, judged: judged{}, kept: map[direction]map[string]bool{},
		tally: tally{passed: map[direction]int{}, samples: map[string]bool{}, liveDirect: map[object.Key]bool{}},
	}
}

func (c *checker) kind() string { return c.def.Spec.Names.Kind }

// a puts the article before the name of a kind.
func a(kind string) string {
	if strings.IndexAny(kind, "AEIO") == 0 {
		return "an " + kind
	}
	return "a " + kind
}

func (c *checker) tolerance(version string) compare.Tolerance {
	return compare.Tolerance{Ignore: c.opts.Ignore, Schema: c.def.Schema(version)}
}

func (c *checker) source(version string) *source {
	if c.sources[version] == nil {
		c.sources[version] = newSource(generate.New(c.def, version, c.opts.Seed), c.namespace)
	}
	return c.sources[version]
}

// pairs lists the conversions that can happen: from each version that is served or stored, to each that is served or written.
func (c *checker) pairs() []direction {
	var pairs []direction
	for _, from := range c.def.Spec.Versions {
		for _, to := range c.def.Spec.Versions {
			if from.Name != to.Name && (to.Served || to.Storage) &&
				(from.Served || from.Storage || slices.Contains(c.def.Status.StoredVersions, from.Name)) {
				pairs = append(pairs, direction{from.Name, to.Name})
			}
		}
	}
	return pairs
}

func (c *checker) judge(t roundTrip, from origin) judge {
	// Whoever reads or writes the object next has it defaulted.
	for _, obj := range []*object.Object{&t.back, &t.unpruned} {
		if *obj != nil {
			*obj = c.def.Schema(t.from).Default(*obj)
		}
	}
	return judge{roundTrip: t, def: c.def, origin: from, rules: c.tolerance(t.from), fix: c.fix, accepted: c.opts.Accept}
}

// recordRoundTrip records the problems of a round trip, and returns the causes that are new.
func (c *checker) recordRoundTrip(t roundTrip, from origin) ([]*cause, error) {
	j := c.judge(t, from)
	problems, verdicts, err := j.losses(func(leaf object.Leaf) bool { return !c.judged.knows(j, leaf) })
	if err != nil {
		return nil, err
	}
	if c.judged.add(j, verdicts); t.back != nil {
		c.tally.passed[t.direction]++
		c.noteKept(j, verdicts.Moved)
		if from > fromSchema && c.sources[t.from] != nil {
			c.sources[t.from].Mark(c.sources[t.from].sampled, t.original)
		}
	}
	if problems = append(problems, j.others()...); len(problems) == 0 {
		return nil, nil
	}
	who := subjectOf(from, t.original)
	who.size = len(object.JSON(t.original))
	var fresh []*cause
	for _, p := range problems {
		if found, isNew := c.record(p, who); isNew {
			fresh = append(fresh, found)
		}
	}
	return fresh, nil
}

// errRecorded says that an object failed, and that this is recorded.
var errRecorded = errors.New("the webhook failed")

// send checks a generated object or a sample on a route, and gives each new cause its smallest example.
// Live objects never come here: their values must stay out of reports.
func (c *checker) send(ctx context.Context, via route, from origin, obj object.Object, to string) (roundTrip, error) {
	t, err := via(ctx, obj, to)
	if from == fromSchema {
		err = forGenerated(err)
	}
	if f, failed := asFailure(err); failed && !rejected(err) {
		c.recordFailure(f, subjectOf(from, obj), c.blame(ctx, via, f, obj, to))
		return roundTrip{}, errRecorded
	}
	if err != nil {
		return roundTrip{}, err
	}
	fresh, err := c.recordRoundTrip(t, from)
	for _, found := range fresh {
		if found.severity != report.Info && found.code != metadataChanged {
			found.example = c.example(ctx, via, from, found, obj, to)
		}
	}
	return t, err
}

// example returns the smallest part of an object that it finds to show a cause.
func (c *checker) example(ctx context.Context, via route, from origin, found *cause, obj object.Object, to string) object.Object {
	way := direction{versionOf(obj), to}
	shows := func(part object.Object) bool {
		if c.shrinks--; c.shrinks < 0 {
			return false
		}
		t, err := via(ctx, c.culprits.mend(part, way), to)
		if err != nil {
			return false
		}
		j := c.judge(t, from)
		problems, _, _ := j.losses(func(leaf object.Leaf) bool { return leaf.Path.HasPrefix(found.path) })
		return slices.ContainsFunc(append(problems, j.others()...), func(p problem) bool { return found.explains(p) || p.explains(found.problem) })
	}
	if c.shrinks <= 0 {
		return obj
	}
	example, _ := c.source(way.from).shrink(obj, []object.Path{found.place}, shows)
	if bare := withoutCanaries(example); shows(bare) {
		example = bare
	}
	return c.culprits.mend(example, way)
}

// generated sends objects from the schema along a route, and returns those that it accepted.
func (c *checker) generated(ctx context.Context, via route, way direction, tries int) ([]object.Object, error) {
	walk := explorer{source: c.source(way.from), tries: tries}
	walk.mend = func(obj object.Object) object.Object { return c.culprits.mend(obj, way) }
	walk.try = func(obj object.Object) error {
		t, err := c.send(ctx, via, fromSchema, obj, way.to)
		switch {
		case errors.Is(err, errRecorded):
			// The rest of the object is still worth checking, but not at the price of hundreds of crashes.
			walk.tries -= tries / 20
			return rejection{err}
		case err == nil:
			c.tally.generated++
			walk.Mark(walk.exercised, t.original)
		}
		return err
	}
	err := walk.explore()
	return walk.accepted, err
}
