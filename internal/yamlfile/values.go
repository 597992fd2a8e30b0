package yamlfile

import (
	"errors"
	"strconv"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/yamlfile/text"
)

// This file is for documents that need not be objects, such as a kustomization or a JSON patch.

// Place is a value in a file.
type Place struct {
	// Document is an index into Values.
	Document int
	Path     object.Path
}

// Below returns the place of a field of the value.
func (p Place) Below(path object.Path) Place {
	return Place{p.Document, append(p.Path[:len(p.Path):len(p.Path)], path...)}
}

// ParseValues reads any YAML or JSON. The File has no Objects.
func ParseValues(name string, data []byte) (*File, error) {
	file, err := cut(name, data)
	for i := 0; err == nil && i < len(file.docs); i++ {
		err = file.docs[i].load(file.json)
	}
	if broken, ok := errors.AsType[*text.Error](file.explain(err)); ok {
		return nil, unparsable(name, broken)
	}
	return file, nil
}

// Values returns the value of each document, which is nil for an empty one.
func (f *File) Values() []any {
	values := make([]any, len(f.docs))
	for i, d := range f.docs {
		values[i] = d.value
	}
	return values
}

// Line returns the line of the key or the item at a place, or of the nearest above it that exists.
func (f *File) Line(at Place) int {
	d := f.docs[at.Document]
	if len(at.Path) == 0 {
		return d.start
	}
	if f.linesOf != d {
		if f.linesOf = d; f.json {
			root := treeOf(d.body, d.value, true)
			f.lines = func(path object.Path) int { return root.at(path).line }
		} else {
			f.lines = yamlLines(d.body)
		}
	}
	return d.line + f.lines(at.Path)
}

// Position returns "file:line".
func (f *File) Position(at Place) string { return f.Path + ":" + strconv.Itoa(f.Line(at)) }
