package leftover

import (
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/gitops/kustomize"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

// This file looks through YAML that parses.

// lines maps a line of a text to that of the file which holds the text.
type lines func(line int) int

// document is one of a parsed text.
type document struct {
	*scan
	file  *yamlfile.File
	index int
	// source has the lines of that text.
	source func() []string
	toFile lines
}

func (d document) line(path object.Path) int {
	return d.file.Line(yamlfile.Place{Document: d.index, Path: path})
}

func (d document) report(path object.Path, cause Cause) { d.add(d.toFile(d.line(path)), cause) }

func (s *scan) file(subject Subject, toFile lines) {
	var source []string
	d := document{scan: s, file: subject.Parsed, toFile: toFile, source: func() []string {
		if source == nil {
			source = strings.Split(subject.Text, "\n")
		}
		return source
	}}
	found := subject.Parsed.Objects
	for i, value := range subject.Parsed.Values() {
		d.index = i
		switch {
		case len(found) > 0 && found[0].Place.Document == i:
			for ; len(found) > 0 && found[0].Place.Document == i; found = found[1:] {
				d.inside(map[string]any(found[0].Object), found[0].Place.Path)
			}
		case len(subject.Uses) > 0:
			for _, use := range subject.Uses {
				if !use.Applied[i] {
					d.patch(value, use.Target, nil)
				}
			}
			d.inside(value, nil)
		default:
			d.value(value, nil)
		}
	}
}

func (d document) value(value any, path object.Path) {
	obj := object.Of(value)
	isEncrypted := obj.IsEncrypted()
	switch kind := obj.Kind(); {
	case isEncrypted && (strings.HasPrefix(kind, "ENC[") || strings.HasPrefix(obj.APIVersion(), "ENC[") && slices.Contains(d.kinds, kind)):
		d.report(path.Key("kind"), Encrypted)
	// A reference has a type too, and nothing of its own.
	case obj.APIVersion() != "" && len(d.stepsFor(obj.APIVersion(), kind)) > 0 && (obj["metadata"] != nil || obj["spec"] != nil):
		places, err := d.changes(obj, false)
		if err != nil {
			places = []object.Path{object.Keys("kind")}
		}
		for _, place := range append(places, present(obj, d.vacatedAfterRetiring(obj))...) {
			d.report(slices.Concat(path, place), map[bool]Cause{true: Encrypted, false: Embedded}[isEncrypted])
		}
	}
	d.inside(value, path)
}

// vacatedAfterRetiring is for an object whose apiVersion has been changed by hand, and perhaps nothing else.
func (s *Scanner) vacatedAfterRetiring(obj object.Object) []object.Path {
	if !s.isTarget(obj.APIVersion(), obj.Kind()) {
		return nil
	}
	return s.vacated(obj.APIVersion(), obj.Kind(), undecided)
}

func present(obj object.Object, patterns []object.Path) (places []object.Path) {
	for _, pattern := range patterns {
		places = append(places, obj.Expand(pattern)...)
	}
	return places
}

// inside looks below a value.
func (d document) inside(value any, path object.Path) {
	switch value := value.(type) {
	case string:
		d.nested(value, path, Subject{})
	case []any:
		for i, item := range value {
			d.value(item, path.Index(i))
		}
	case map[string]any:
		if object.Object(value).Kind() == "CustomResourceDefinition" {
			return
		}
		for key, below := range value {
			switch items, isList := below.([]any); {
			case key == "patch":
				d.patchEntry(below, object.Object(value).Map("target"), path.Key(key))
			case key == "patchesStrategicMerge" && isList:
				for i, item := range items {
					d.patchEntry(item, nil, path.Key(key).Index(i))
				}
			case key == "fieldPaths" && isList:
				for i, item := range items {
					d.fieldPath(item, object.Object(value).Map("select"), path.Key(key).Index(i))
				}
			case key == "source" && object.Of(below).Kind() != "" && object.Of(below)["fieldPath"] != nil:
				d.fieldPath(object.Of(below)["fieldPath"], object.Of(below), path.Key(key).Key("fieldPath"))
			default:
				d.value(below, path.Key(key))
			}
		}
	}
}

// patchEntry takes a patch as a text, or as a value.
func (d document) patchEntry(value any, target object.Object, path object.Path) {
	text, isText := value.(string)
	if isText {
		d.nested(text, path, Subject{Uses: []kustomize.Use{d.Inline.Of(target, text)}})
		return
	}
	d.patch(value, target, path)
	d.inside(value, path)
}

// fieldPath takes one of a replacement.
func (d document) fieldPath(value any, selector object.Object, path object.Path) {
	if text, _ := value.(string); selector != nil && !d.Inline.Of(selector, text).Applied[0] {
		for _, stub := range d.stubsFor(selector, nil) {
			if d.changesAt(stub, kustomize.ParseFieldPath(text), nil) {
				d.report(path, InPatch)
			}
		}
	}
}

var blockHeader = regexp.MustCompile(`[|>][-+0-9]*\s*(#.*)?$`)

// nested looks into a text.
func (d document) nested(text string, path object.Path, subject Subject) {
	if len(subject.Uses) == 0 && (!strings.Contains(text, "kind") || !d.kindName.MatchString(text)) {
		return
	}
	at := d.line(path)
	toFile := func(int) int { return d.toFile(at) }
	if blockHeader.MatchString(d.source()[at-1]) {
		toFile = func(line int) int { return d.toFile(at + line) }
	}
	parsed, err := yamlfile.ParseValues("", []byte(text))
	isProse := err == nil && slices.ContainsFunc(parsed.Values(), func(value any) bool { _, isText := value.(string); return isText })
	if err != nil || isProse {
		d.text(text, toFile)
		return
	}
	subject.Text, subject.Parsed = text, parsed
	d.scan.file(subject, toFile)
}

// patch takes one that is not known to apply to anything here.
func (d document) patch(value any, target object.Object, path object.Path) {
	operations, _ := value.([]any)
	for _, stub := range d.stubsFor(target, object.Of(value)) {
		if part := object.Of(value); part != nil {
			for _, place := range d.changesOfPart(part.Without(object.Keys("apiVersion")).Union(stub).With(object.Keys("kind"), stub.Kind())) {
				d.report(slices.Concat(path, place), InPatch)
			}
		}
		for i, item := range operations {
			for _, key := range []string{"path", "from"} {
				if d.changesAt(stub, kustomize.ParsePointer(object.Of(item).Text(key)), object.Of(item)["value"]) {
					d.report(path.Index(i).Key(key), InPatch)
				}
			}
		}
	}
}

// stubsFor returns an object with nothing but its type for each kind that a patch may be for.
func (s *Scanner) stubsFor(target, header object.Object) (stubs []object.Object) {
	for _, kind := range s.kinds {
		if apiVersion, isMeant := s.typeOf(kind, target, header); isMeant && apiVersion != "" {
			stubs = append(stubs, object.Object{"apiVersion": apiVersion, "kind": kind})
		} else if isMeant {
			stubs = append(stubs, object.Object{"kind": kind})
		}
	}
	return stubs
}

// changesAt reports whether the migrations change a value at a place. If that is nil or not known, they must take it away.
func (s *Scanner) changesAt(stub object.Object, place object.Path, value any) bool {
	if len(place) == 0 || place[0].Is != object.IsKey || place[0].Key == "kind" || place[0].Key == "apiVersion" {
		return false
	}
	if place = kustomize.FirstItems(place); value != nil {
		return len(s.changesOfPart(stub.With(place, value))) > 0
	}
	part := stub.With(place, hole)
	after, _, err := s.Migrate(s.completed(part))
	_, stays := after.Get(place)
	return err == nil && after != nil && !stays || len(present(part, s.vacated(stub.APIVersion(), stub.Kind(), undecided))) > 0
}

// changesOfPart leaves out the type, which is for mentions to find.
func (s *Scanner) changesOfPart(part object.Object) []object.Path {
	places, _ := s.changes(part, true) // A migration may well refuse a part.
	places = slices.DeleteFunc(places, func(place object.Path) bool {
		value, _ := part.Get(place)
		return value == nil || place[0].Key == "apiVersion" || place[0].Key == "kind"
	})
	return append(places, present(part, s.vacated(part.APIVersion(), part.Kind(), undecided))...)
}

// typeOf reports whether a patch may be for a kind that a step matches, and the apiVersion if it names one.
func (s *Scanner) typeOf(kind string, target, header object.Object) (apiVersion string, isMeant bool) {
	if target == nil {
		return header.APIVersion(), header.Kind() == kind && len(s.stepsFor(header.APIVersion(), kind)) > 0
	}
	if !kustomize.Matches(target.Text("kind"), kind) || target.Text("kind") == "" && header.Kind() != "" && header.Kind() != kind {
		return "", false
	}
	for _, one := range s.stepsFor("", kind) {
		for _, matched := range one.Match.APIVersions {
			if group := object.Group(matched); !kustomize.Matches(target.Text("group"), group) {
				continue
			} else if version := target.Text("version"); version != "" {
				return strings.TrimPrefix(group+"/"+version, "/"), true
			}
			isMeant = true
		}
	}
	if isMeant && len(s.stepsFor(header.APIVersion(), kind)) > 0 {
		apiVersion = header.APIVersion()
	}
	return apiVersion, isMeant
}
