package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
	"github.com/upgrade/upgrade/internal/conversion/webhook"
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
	shrinks int
	tally   tally
}

func newChecker(def *crd.Definition, opts Options, fix, namespace string) *checker {
	return &checker{
		def: def, opts: opts, fix: fix, namespace: namespaceFor(def, namespace),
		sources: map[string]*source{}, shrinks: 800,
		tally: tally{passed: map[direction]int{}, samples: map[string]bool{}, liveDirect: map[object.Key]bool{}},
	}
}

func (c *checker) kind() string { return c.def.Spec.Names.Kind }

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

func (c *checker) judge(t roundTrip, from origin) []problem {
	// The generator is made only if there is something to report: compiling a schema's rules takes time.
	pattern := func(path object.Path) object.Path { return c.source(t.from).Pattern(path) }
	j := judge{roundTrip: t, def: c.def, origin: from, rules: c.tolerance(t.from), pattern: pattern, fix: c.fix}
	return j.problems()
}

// recordRoundTrip records the problems of a round trip, and returns the causes that are new.
func (c *checker) recordRoundTrip(t roundTrip, from origin) []*cause {
	if t.back != nil {
		c.tally.passed[t.direction]++
	}
	problems := c.judge(t, from)
	if len(problems) == 0 {
		return nil
	}
	who := subjectOf(from, t.original)
	who.size = len(object.JSON(t.original))
	var fresh []*cause
	for _, p := range problems {
		if found, isNew := c.record(p, who); isNew {
			fresh = append(fresh, found)
		}
	}
	return fresh
}

// recordFailure records a conversion that failed.
func (c *checker) recordFailure(f failure, who subject) (*cause, bool) {
	way := "to or from " + f.to
	if f.from != "" {
		way = "from " + f.from + " to " + f.to
	}
	return c.record(problem{severity: report.Error, code: failureCodes[f.cause.Kind], direction: f.direction,
		path: f.cause.Path, quoted: true,
		message: fmt.Sprintf("the webhook fails to convert a %s %s: %s. %s", c.kind(), way, f.cause.Cause, c.fix)}, who)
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
	source := c.source(versionOf(obj))
	again := func(part object.Object) (roundTrip, error) {
		if c.shrinks--; c.shrinks < 0 {
			return roundTrip{}, errRecorded
		}
		return via(ctx, part, to)
	}
	if f, failed := asFailure(err); failed && !rejected(err) {
		if found, isNew := c.recordFailure(f, subjectOf(from, obj)); isNew {
			explain(found, source, obj, func(part object.Object) bool {
				_, err := again(part)
				return webhook.KindOf(err) == f.cause.Kind
			})
		}
		return roundTrip{}, errRecorded
	}
	if err != nil {
		return roundTrip{}, err
	}
	for _, found := range c.recordRoundTrip(t, from) {
		if found.severity == report.Info || found.code == metadataChanged {
			continue
		}
		shows := func(part object.Object) bool {
			t, err := again(part)
			return err == nil && slices.ContainsFunc(c.judge(t, from), func(p problem) bool { return found.explains(p) || p.explains(found.problem) })
		}
		found.example, _ = source.shrink(obj, []object.Path{found.place}, shows)
		if bare := withoutCanaries(found.example); shows(bare) {
			found.example = bare
		}
	}
	return t, nil
}

// explain shrinks an object that makes the webhook fail, and names the part of it that is at fault.
func explain(found *cause, source *source, obj object.Object, fails func(object.Object) bool) {
	example, places := source.shrink(obj, nil, fails)
	found.example = example
	if found.path != nil {
		return
	}
	for _, path := range []object.Path{compare.Annotations, compare.Labels} {
		if _, has := example.Get(path); !has && !fails(example.With(path.Key(canary), "x")) {
			found.path, found.message = path, fmt.Sprintf("with no %s, %s", path[1].Key, found.message)
			return
		}
	}
	if len(places) == 0 {
		return
	}
	shared := source.Pattern(places[0])
	for _, place := range places {
		for !place.HasPrefix(shared) {
			shared = shared[:len(shared)-1]
		}
	}
	found.path = shared
}

// generated sends objects from the schema along a route, and returns those that it accepted.
func (c *checker) generated(ctx context.Context, via route, way direction, tries int) ([]object.Object, error) {
	walk := explorer{source: c.source(way.from), tries: tries}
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
