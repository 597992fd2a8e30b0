package compare_test

import (
	"testing"

	"github.com/upgrade/upgrade/internal/api/compare"
	"github.com/upgrade/upgrade/internal/api/object"
)

func TestAValueInItsCanonicalSpellingIsNotLost(t *testing.T) {
	for _, c := range []struct {
		path          object.Path
		before, after any
		lost          bool
	}{
		{object.Keys("spec", "every"), "1m", "1m0s", false},
		{object.Keys("spec", "cpu"), 0.5, "500m", false},
		{object.Keys("spec", "cpu"), int64(2), "2", false},
		{object.Keys("spec", "memory"), "1024Mi", "1Gi", false},
		{object.Keys("spec", "at"), "2021-02-03T05:05:06+01:00", "2021-02-03T04:05:06Z", false},
		{object.Keys("spec", "at"), "2021-02-03T04:05:06.5Z", "2021-02-03T04:05:06Z", true},
		{object.Keys("spec", "every"), "1m", "2m0s", true},
		{object.Keys("spec", "version"), "1.10", "1.1", true},
		{object.Keys("spec", "version"), "1.0", "1", true},
		{object.Keys("spec", "id"), "007", "7", true},
		{object.Keys("spec", "quota"), int64(1<<53 + 1), int64(1 << 53), true},
		{compare.Labels.Key("every"), "1m", "1m0s", true},
	} {
		lost := compare.Tolerance{}.Lost(object.Object{}.With(c.path, c.before), object.Object{}.With(c.path, c.after))
		if len(lost) > 0 != c.lost {
			t.Errorf("%s from %#v to %#v: lost %v, want lost=%t", c.path, c.before, c.after, lost, c.lost)
		}
	}
}
