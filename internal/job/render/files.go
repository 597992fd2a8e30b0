package render

import (
	"encoding/base64"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/yamlfile"
)

const (
	// configMapLimit is the API server's, on the sum of a ConfigMap's values.
	configMapLimit = 1 << 20
	// applyLimit is that on an object's annotations, in one of which a client-side apply keeps a copy of it.
	applyLimit   = 256 << 10
	metadataRoom = 4 << 10
)

// files is the content of the ConfigMap. Test cases stay behind.
type files struct {
	Count int
	// YAML has the keys data and binaryData.
	YAML string
	// Large says that a client-side apply would fail.
	Large bool
}

// notText matches what YAML cannot carry unescaped, or reads as a line break. Bytes that are not UTF-8 match as U+FFFD.
const notText = `[\x00-\x08\x0b-\x1f\x7f-\x9f\x{2028}\x{2029}\x{feff}\x{fffd}-\x{ffff}]`

var isNotText = regexp.MustCompile(notText)

func pack(set spec.Set, format Format, findings *fault.Findings) (files, error) {
	text, binary := map[string]string{}, map[string]string{}
	size, applied := 0, 0
	for _, m := range set {
		name := filepath.Base(m.File)
		size += len(m.Source)
		if isNotText.Match(m.Source) {
			binary[name] = base64.StdEncoding.EncodeToString(m.Source)
		} else {
			text[name] = block(string(m.Source))
		}
		applied += len(name) + max(len(binary[name]), len(quote(string(m.Source))))
	}
	if size > configMapLimit {
		return files{}, fault.Usagef("the migrations take %d KiB, and a ConfigMap holds at most %d KiB. Copy them into an image, and name "+
			"their folder there with --image-dir; or remove those that every supported release has applied", (size+1023)>>10, configMapLimit>>10)
	}
	f := files{Count: len(set), Large: applied+metadataRoom > applyLimit, YAML: section("binaryData", binary) + section("data", text)}
	if f.Large && format == Plain {
		warnOfLarge(findings)
	}
	return f, nil
}

// tooManyCRDs is also what a chart says when it is rendered.
const tooManyCRDs = "the CRDs are too large for a ConfigMap, which holds 1 MiB. Copy them into the image, as crds/ in the folder of the migrations, " +
	"and name that folder with `upgrade manifests --image-dir`"

// packCRDs returns the CRDs as one YAML scalar.
func packCRDs(crds []object.Object, format Format, findings *fault.Findings) (string, error) {
	var text strings.Builder
	for _, definition := range crds {
		text.WriteString("---\n" + yamlfile.Render(definition))
	}
	if text.Len() > configMapLimit {
		return "", fault.Usagef("%s", tooManyCRDs)
	}
	if format == Plain && len(quote(text.String()))+metadataRoom > applyLimit {
		warnOfLarge(findings)
	}
	if isNotText.MatchString(text.String()) {
		return quote(text.String()), nil
	}
	return block(text.String()), nil
}

func warnOfLarge(findings *fault.Findings) {
	findings.Warn("large-configmap", "", "", fmt.Sprintf("the ConfigMap is near or over %d KiB, the most that a client-side apply "+
		"can take. Use `kubectl apply --server-side`", applyLimit>>10))
}

func section(key string, entries map[string]string) string {
	if len(entries) == 0 {
		return ""
	}
	var out strings.Builder
	out.WriteString("\n" + key + ":")
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		out.WriteString("\n  " + name + ": " + entries[name])
	}
	return out.String()
}

// block writes a file as a literal block, where that gives back the same bytes, and else in quotes.
func block(source string) string {
	body, ends := strings.CutSuffix(source, "\n")
	if !ends || body == "" || strings.Trim(body, " \t\n") != body {
		return quote(source)
	}
	return "|\n" + filledLine.ReplaceAllString(body, "    $0")
}

var filledLine = regexp.MustCompile(`.+`)
