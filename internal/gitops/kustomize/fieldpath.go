package kustomize

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
)

var (
	fieldPathPart = regexp.MustCompile(`\.?(\[[^\]]*\]|(?:\\.|[^.\[])+)`)
	itemPart      = regexp.MustCompile(`^(?:\*|-|\d+|\[\d+\]|\[([^=\]]*)=.*\])$`)
)

// ParseFieldPath reads a path such as spec.ports.[name=web].port. Each index only tells which part of the text it is.
func ParseFieldPath(text string) (path object.Path) {
	for i, part := range fieldPathPart.FindAllStringSubmatch(text, -1) {
		if itemPart.MatchString(part[1]) {
			path = path.Index(i)
		} else {
			path = path.Key(strings.ReplaceAll(strings.Trim(part[1], "[]"), `\.`, "."))
		}
	}
	return path
}

// RenamedFieldPath maps such a path, and keeps how it names its items.
func RenamedFieldPath(text string, renames []object.Rename) string {
	path, spelt := ParseFieldPath(text), map[string]string{}
	for i, part := range fieldPathPart.FindAllStringSubmatch(text, -1) {
		item := itemPart.FindStringSubmatch(part[1])
		if item == nil {
			spelt["."+path[i].Key] = "." + part[1]
			continue
		}
		spelt[strconv.Itoa(i)] = part[0]
		if key := path[:i+1].Key(item[1]).RenamedInTurn(renames); item[1] != "" && len(key) > 1 && key[len(key)-2] == path[i] {
			spelt[strconv.Itoa(i)] = strings.Replace(part[0], "["+item[1], "["+key[len(key)-1].Key, 1)
		}
	}
	var out strings.Builder
	for _, segment := range path.RenamedInTurn(renames) {
		switch {
		case segment.Is == object.IsIndex:
			out.WriteString(spelt[strconv.Itoa(segment.Index)])
		case strings.Contains(segment.Key, "."):
			out.WriteString(cmp.Or(spelt["."+segment.Key], ".["+segment.Key+"]"))
		default:
			out.WriteString(cmp.Or(spelt["."+segment.Key], "."+segment.Key))
		}
	}
	if strings.HasPrefix(text, ".") {
		return out.String()
	}
	return strings.TrimPrefix(out.String(), ".")
}
