package diff

import (
	"fmt"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// draft holds the steps of each phase, as YAML, and comments on the changes that no step can deal with.
type draft struct{ pre, post, notes []string }

// Draft returns a migration for the changes, or "" if none needs a step. It guesses only renames. For every other
// change that an object can meet, it has an assert that refuses the object.
//
// A file has one phase. If there are steps for both, those of the later one follow as a comment.
func Draft(pairs []Pair) string {
	var d draft
	for _, p := range pairs {
		if p.Old != nil && len(p.Old.Served()) > 0 {
			d.add(p)
		}
	}
	const description = "description: A draft from `upgrade diff`. Decide on each assert, and check each guess\n"
	notes := strings.Join(slices.Compact(d.notes), "")
	post := description + "steps:\n" + strings.Join(d.post, "")
	switch {
	case len(d.pre)+len(d.post) == 0:
		return ""
	case len(d.pre) == 0:
		return notes + post
	}
	text := notes + "# This runs before the new CRDs are applied. Under those, the server hides the fields that they lack.\n" +
		description + "phase: pre\nsteps:\n" + strings.Join(d.pre, "")
	if len(d.post) > 0 {
		text += "\n# These steps need the new CRDs. Save them as the next migration.\n#\n"
		for line := range strings.Lines(post) {
			text += "# " + line
		}
	}
	return text
}

func (d *draft) add(p Pair) {
	changes := p.Changes()
	// Asserts come first, so that nothing is written while one fails.
	for _, version := range append([]string{""}, p.Old.Served()...) {
		d.assert(p, version, slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Version != version || c.assertion() == "" }))
	}
	for _, change := range changes {
		if change.Code == DefaultChanged && change.Impact == Breaking {
			d.notes = append(d.notes, "# "+strings.Join(strings.Fields(fault.Printable(p.Name()+" "+change.pathText()+": "+change.Detail)), " ")+
				". To keep the old value, set it in the manifests.\n")
		}
	}
	var across, seen []string
	for _, change := range changes {
		if !change.isRename() || !p.Old.Serves(change.Version) {
			continue
		}
		rename := fmt.Sprintf("      - rename: {from: %s, to: %s}  # a guess\n", quoted(change.Path.String()), quoted(change.renamedTo.String()))
		switch {
		case change.Version != change.To:
			across = append(across, rename)
		case !slices.Contains(seen, rename):
			seen = append(seen, rename)
			d.pre = append(d.pre, "  # On a cluster this needs a CRD that has both fields, so ship one in between.\n"+p.match(change.Version)+"    edit:\n"+rename)
		}
	}
	if p.New == nil {
		return
	}
	from, to := p.Old.Storage(), p.New.Storage()
	if len(across) > 0 {
		d.post = append(d.post, fmt.Sprintf("%s    edit:\n      - set: {path: .apiVersion, value: %s}\n%s", p.match(from), quoted(p.New.APIVersion(to)), strings.Join(across, "")))
	}
	if slices.ContainsFunc(changes, func(c Change) bool {
		return (c.Code == VersionRemoved || c.Code == ConversionChanged) && c.Version != from
	}) {
		d.pre = append(d.pre, fmt.Sprintf("  - storage: {crd: %s, optional: true}\n", quoted(p.Name())))
	}
	if !p.New.Lists(from) {
		d.notes = append(d.notes, "# "+fault.Printable(p.Name()+" drops its storage version, "+from+". No step can help: ship a release in between that has both versions.")+"\n")
	} else if from != to {
		d.post = append(d.post, fmt.Sprintf("  - storage: {crd: %s, version: %s}\n", quoted(p.Name()), quoted(to)))
	}
}

// assert adds a step for each of a few changes. Many share a step, as a migration may have only so many.
func (d *draft) assert(p Pair, version string, changes []Change) {
	const few, together = 20, 100
	size := 1
	if len(changes) > few {
		size = together
	}
	for part := range slices.Chunk(changes, size) {
		that, what := quoted(part[0].assertion()), strings.TrimPrefix(strings.TrimSpace(part[0].pathText()+" "+version)+": "+part[0].Detail, ": ")
		if len(part) > 1 {
			that, what = "|", "it meets one of the changes in this step, which `upgrade check` names"
			for i, change := range part {
				that += "\n        " + map[bool]string{true: "and "}[i > 0] + "(" + fault.Printable(change.assertion()) + ")"
			}
		}
		message := strings.ReplaceAll(what, "${", "$ {") + ". Decide what becomes of such objects"
		d.pre = append(d.pre, fmt.Sprintf("%s    assert:\n      that: %s\n      message: %s\n", p.match(version), that, quoted(message)))
	}
}

func (p Pair) match(version string) string {
	if version == "" {
		version = p.Old.Readable()
	}
	return fmt.Sprintf("  - match: {apiVersion: %s, kind: %s}\n", quoted(p.Old.APIVersion(version)), quoted(p.Old.Spec.Names.Kind))
}

// quoted writes text as a YAML string, in single quotes if it can, which leave jq readable.
func quoted(text string) string {
	if strings.ContainsAny(text, "\n\t") || fault.Printable(text) != text {
		return fault.Printable(string(object.Readable(text)))
	}
	return "'" + strings.ReplaceAll(text, "'", "''") + "'"
}

func (c Change) isRename() bool {
	return c.renamedTo != nil && !c.InStatus() && !slices.ContainsFunc(c.Path, func(s object.Segment) bool { return s.Is == object.IsAny })
}

// valuesAt is the jq that yields each value at a pattern, and nothing where it is unset.
func valuesAt(path object.Path) string {
	steps := []string{"."}
	for _, segment := range path {
		if last := len(steps) - 1; segment.Is == object.IsAny {
			steps = append(steps, ".[]?", ".")
		} else if steps[last] == "." {
			steps[last] = object.Path{segment}.String()
		} else {
			steps[last] += object.Path{segment}.String()
		}
	}
	return strings.Join(append(slices.DeleteFunc(steps, func(step string) bool { return step == "." }), "values"), " | ")
}

// assertion returns the jq that holds of the objects which the change spares, or "" if the draft has no assert for it.
func (c Change) assertion() string {
	switch {
	case c.Code == CRDRemoved, c.Code == ScopeChanged:
		return "false"
	case c.Path == nil || c.InStatus() || c.isRename():
		return ""
	case c.Code == FieldRequired:
		return fmt.Sprintf("all(%s; %s)", valuesAt(c.Path[:len(c.Path)-1]), c.holds)
	case c.holds != "" && !strings.Contains(c.holds, "${"): // That would be read as a param.
		return fmt.Sprintf("all(%s; %s)", valuesAt(c.Path), c.holds)
	case c.Code == DefaultChanged: // A cluster shows the default in every object, so no assert can tell which of them set it.
	case c.Impact == Breaking:
		return fmt.Sprintf("[%s] == []", valuesAt(c.Path))
	}
	return ""
}
