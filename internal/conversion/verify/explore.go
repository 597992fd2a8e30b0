package verify

import (
	"cmp"
	"errors"
	"slices"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/conversion/generate"
)

// canary is the key of the label and the annotation that generated objects carry.
const canary = "example.com/upgrade-canary"

func withCanaries(obj object.Object) object.Object {
	return obj.With(compare.Labels.Key(canary), "label").With(compare.Annotations.Key(canary), "annotation")
}

func withoutCanaries(obj object.Object) object.Object {
	return obj.Without(compare.Labels).Without(compare.Annotations)
}

// rejection is an orderly refusal of an object. For a generated object it is no fault,
// since a webhook or admission may require more than the schema says.
type rejection struct{ error }

func (r rejection) Unwrap() error { return r.error }

func rejected(err error) bool {
	_, ok := errors.AsType[rejection](err)
	return ok
}

// source is the generator of one version, and the objects that it made.
type source struct {
	*generate.Generator
	// objects have canaries. The first has the most fields.
	objects []object.Object
	// exercised has the fields of the objects that made a round trip, and rejection is the first that any met.
	exercised map[string]bool
	rejection error
	// sampled has the fields of the samples and live objects that did.
	sampled map[string]bool
}

func newSource(generator *generate.Generator, namespace string) *source {
	s := &source{Generator: generator, exercised: map[string]bool{}, sampled: map[string]bool{}}
	filled := generator.Objects()
	objects := append(slices.Clone(filled), generator.Edges())
	for _, obj := range slices.Concat(objects, generator.Switches(objects[0]), generator.Choices(filled)) {
		if obj == nil {
			continue
		}
		if namespace != "" {
			obj = obj.With(namespacePath, namespace)
		}
		s.objects = append(s.objects, withCanaries(obj))
	}
	return s
}

// explorer gets as much of the generated objects through a route as the route accepts.
type explorer struct {
	*source
	// try sends one object. Any error but a rejection ends the exploration.
	try func(object.Object) error
	// tries is how many more smaller objects may be tried after rejections.
	tries int
	// mend, if set, gives an object the fields without which the webhook is known to crash.
	mend func(object.Object) object.Object

	accepted []object.Object
	// hopeless has the fields that were rejected on their own.
	hopeless map[string]bool
}

func (e *explorer) explore() error {
	// A few objects are sent again with no labels or annotations, to find a webhook that writes to a nil map.
	const bare = 6
	e.hopeless = map[string]bool{}
	for i, obj := range e.objects {
		ok, err := e.offer(obj)
		if err != nil {
			return err
		}
		if i == 0 {
			least, err := e.offer(e.Keep(obj, nil))
			if err != nil {
				return err
			}
			if !ok && !least {
				e.tries /= 4 // Both were rejected, so most parts will be too.
			}
		}
		if !ok {
			if err := e.split(obj, slices.DeleteFunc(generate.Places(obj), e.isHopeless)); err != nil {
				return err
			}
		}
	}
	again := e.accepted[:min(len(e.accepted), bare)]
	// These are made from objects that passed, as those have the values that the webhook wants.
	for _, obj := range slices.Concat(e.Awkward(e.accepted), e.Sparse(e.accepted)) {
		if ok, err := e.offer(obj); err != nil {
			return err
		} else if !ok {
			if err := e.split(obj, generate.Places(obj)); err != nil {
				return err
			}
		}
	}
	if len(again) == 0 {
		again = e.objects[:min(len(e.objects), 1)]
	}
	for _, obj := range again {
		if _, err := e.offer(withoutCanaries(obj)); err != nil {
			return err
		}
	}
	return nil
}

func (e *explorer) offer(obj object.Object) (accepted bool, err error) {
	if e.mend != nil {
		obj = e.mend(obj)
	}
	switch err := e.try(obj); {
	case rejected(err) && e.mend != nil && !object.Equal(e.mend(obj), obj):
		return e.offer(obj) // It has just shown what it lacks.
	case rejected(err):
		e.rejection = cmp.Or(e.rejection, err)
		return false, nil
	case err != nil:
		return false, err
	}
	e.accepted = append(e.accepted, obj)
	return true, nil
}

func (e *explorer) isHopeless(place object.Path) bool { return e.hopeless[e.Pattern(place).String()] }

// split tries halves of a rejected object, and halves of those. It goes breadth first, so that the large
// parts that pass are found before the tries are spent on single fields.
func (e *explorer) split(obj object.Object, places []object.Path) error {
	for queue := [][]object.Path{places[:len(places)/2], places[len(places)/2:]}; len(queue) > 0 && e.tries > 0; queue = queue[1:] {
		part := queue[0]
		if len(part) == 0 || len(part) == 1 && e.isHopeless(part[0]) {
			continue
		}
		candidates := []object.Object{obj}
		if len(part) == 1 {
			candidates = append(candidates, e.Retyped(obj, part[0])...)
		}
		ok, err := e.offerAny(candidates, part)
		switch {
		case err != nil:
			return err
		case len(part) == 1:
			e.hopeless[e.Pattern(part[0]).String()] = true // Either it was rejected, or it passed with another value.
		case !ok:
			queue = append(queue, part[:len(part)/2], part[len(part)/2:])
		}
	}
	return nil
}

func (e *explorer) offerAny(candidates []object.Object, places []object.Path) (bool, error) {
	for _, obj := range candidates {
		e.tries--
		if ok, err := e.offer(e.Keep(obj, places)); ok || err != nil {
			return ok, err
		}
	}
	return false, nil
}

// shrink returns the smallest part of an object that it finds to fail still, and its places.
// The anchors stay in every part. If they alone fail, one call of fails is all it takes.
func (s *source) shrink(obj object.Object, anchors []object.Path, fails func(object.Object) bool) (object.Object, []object.Path) {
	if least := s.Keep(obj, anchors); fails(least) {
		return least, nil
	}
	smallest, places := obj, generate.Places(obj)
	tries := 80
	for size := (len(places) + 1) / 2; size > 0 && tries > 0; size = min(size/2+size%2, size-1) {
		for start := 0; start < len(places) && tries > 0; tries-- {
			rest := slices.Concat(places[:start], places[min(start+size, len(places)):])
			if part := s.Keep(obj, slices.Concat(rest, anchors)); fails(part) {
				smallest, places = part, rest
			} else {
				start += size
			}
		}
	}
	return smallest, places
}
