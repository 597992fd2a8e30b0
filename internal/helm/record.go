package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
)

// This file is the format of a record: JSON, gzipped, in base64. No error here gives its cause, which could quote a value.

var contentPath = object.Keys("data", "release")

// fields is a JSON object whose values stay as they were written.
type fields map[string]json.RawMessage

func (f fields) text(key string) (text string) {
	_ = json.Unmarshal(f[key], &text) // One that is absent is empty.
	return text
}

// ErrUnreadable says that a record is not one that Helm 3 or 4 wrote.
var ErrUnreadable = fault.Refusedf("it is not a record that Helm 3 or 4 wrote")

func unpack(record object.Object) (release fields, hooks []fields, err error) {
	const longest = 256 << 20
	text := io.Reader(strings.NewReader(record.Text("data", "release")))
	if record.IsSecret() {
		text = base64.NewDecoder(base64.StdEncoding, text)
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, text))
	if err != nil || json.NewDecoder(io.LimitReader(unzipped, longest)).Decode(&release) != nil ||
		release["hooks"] != nil && json.Unmarshal(release["hooks"], &hooks) != nil {
		return nil, nil, ErrUnreadable
	}
	return release, hooks, nil
}

func pack(record object.Object, release fields) (object.Object, error) {
	var packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // The level is valid.
	if fault.Join(json.NewEncoder(zipper).Encode(release), zipper.Close()) != nil {
		return nil, ErrUnreadable
	}
	text := base64.StdEncoding.EncodeToString(packed.Bytes())
	if record.IsSecret() {
		text = base64.StdEncoding.EncodeToString([]byte(text))
	}
	return record.With(contentPath, text), nil
}

// Decode reads the release in a record.
func Decode(record object.Object) (Release, error) {
	stored, hooks, err := unpack(record)
	var content manifest
	if err == nil {
		content, err = parseManifest(stored.text("manifest"))
	}
	if err != nil {
		return Release{}, fault.Refusedf("%s: %w", record, ErrUnreadable)
	}
	var chart struct{ Metadata struct{ Name string } }
	_ = json.Unmarshal(stored["chart"], &chart) // Its name is only a hint.
	release := Release{ID: idOf(record), Chart: chart.Metadata.Name, ServerSide: stored.text("apply_method") == "ssa"}
	release.Objects = content.objects()
	for _, hook := range hooks {
		if hook.text("kind") == "Job" {
			release.Jobs = append(release.Jobs, hook.text("name"))
		}
	}
	return release, nil
}

// Rewrite returns a record with each object of its manifest, and of its hooks, as change makes it. It is the same record
// if none changes. A manifest that holds none of the words is not parsed.
func Rewrite(record object.Object, words []string, change func(object.Object) (object.Object, error)) (object.Object, error) {
	release, hooks, err := unpack(record)
	if err != nil {
		return nil, err
	}
	changed := false
	for i, part := range append(hooks, release) {
		text := part.text("manifest")
		if !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) }) {
			continue
		}
		rewritten, kind, err := rewriteManifest(text, record.Namespace(), change)
		if err != nil {
			return nil, err
		}
		if rewritten == text {
			continue
		}
		changed, part["manifest"] = true, object.JSON(rewritten)
		if i < len(hooks) {
			part["kind"] = object.JSON(kind)
			release["hooks"] = object.JSON(hooks)
		}
	}
	if !changed {
		return record, nil
	}
	return pack(record, release)
}
