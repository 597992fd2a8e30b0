package helm

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// manifest is that of a release or a hook. The texts of its documents, joined, are all of it.
type manifest []document

type document struct {
	text string
	// file is parsed from the text, or from what Helm makes of that.
	file *yamlfile.File
}

var (
	separator = regexp.MustCompile(`(?m)^---\s*?$`)
	// head matches the separator of a document, and the comment that names its template.
	head = regexp.MustCompile(`^(?:---.*\n)?(?:#.*\n)*`)
)

// parseManifest takes what Helm takes. That is more than passes in a user's files: a duplicate key, for one.
func parseManifest(text string) (documents manifest, err error) {
	start := 0
	for _, at := range append(separator.FindAllStringIndex(text, -1), []int{len(text)}) {
		d := document{text: text[start:at[0]]}
		start = at[0]
		if d.file, err = yamlfile.Parse(yamlfile.Stdin, []byte(d.text)); err != nil || d.file.Skipped != nil {
			var plain []byte
			if plain, err = yaml.YAMLToJSON([]byte(d.text)); err == nil {
				d.file, err = yamlfile.Parse(yamlfile.Stdin, []byte(head.FindString(d.text)+string(plain)+"\n"))
			}
		}
		if err != nil {
			return nil, ErrUnreadable
		}
		documents = append(documents, d)
	}
	return documents, nil
}

func (m manifest) objects() (objects []object.Object) {
	for _, d := range m {
		for _, found := range d.file.Objects {
			objects = append(objects, found.Object)
		}
	}
	return objects
}

// rewriteManifest also returns the new kind of the last object that changes, which a hook's record repeats.
func rewriteManifest(text, namespace string, change func(object.Object) (object.Object, error)) (_, kind string, err error) {
	documents, err := parseManifest(text)
	if err != nil {
		return "", "", err
	}
	var out strings.Builder
	all := documents.objects()
	for _, d := range documents {
		changes := map[int]yamlfile.Change{}
		for i, found := range d.file.Objects {
			after, err := change(found.Object)
			if err != nil {
				return "", "", err
			}
			if object.Equal(after, found.Object) {
				continue
			}
			// A chart in the middle of a move may have an object under both groups. Helm would create it twice.
			isTwin := func(other object.Object) bool {
				return other.GroupKind() == after.GroupKind() && other.Name() == after.Name() &&
					cmp.Or(other.Namespace(), namespace) == cmp.Or(after.Namespace(), namespace)
			}
			if kind = after.Kind(); after.GroupKind() != found.Object.GroupKind() && slices.ContainsFunc(all, isTwin) {
				after = nil
			}
			changes[i] = yamlfile.Change{Object: after}
		}
		if len(changes) == 0 {
			out.WriteString(d.text)
			continue
		}
		rewritten, err := d.file.Rewrite(changes, yamlfile.Hints{})
		if err != nil {
			return "", "", fault.Refusedf("its manifest cannot be rewritten so that it reads back as it should")
		}
		out.Write(rewritten.Data)
	}
	return out.String(), kind, nil
}
