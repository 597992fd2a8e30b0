package offline

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/store/memory"
)

// placed is a record, and the way to it: its folders, then its file.
type placed struct {
	*memory.Record
	way []string
}

// wayTo puts "." before the file's name, so that the files of a folder stay together for as long as they can.
func wayTo(path string) []string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return append(strings.Split(filepath.Dir(path), string(filepath.Separator)), ".", filepath.Base(path))
}

// duplicate returns two records of one object, if there are any.
func duplicate(all []placed) (first, second *memory.Record) {
	seen := map[object.Key]*memory.Record{}
	for _, p := range all {
		if first := seen[p.Object.Key()]; first != nil && p.Object.Name() != "" {
			return first, p.Record
		}
		seen[p.Object.Key()] = p.Record
	}
	return nil, nil
}

// groups parts the records into sets that could each be in one cluster. A repository often holds an object once for
// each environment, so a folder that has one twice is parted into its subfolders and its own files, as far down as it takes.
// Those that share no object with another stay together.
func groups(all []placed, depth int) [][]placed {
	if first, _ := duplicate(all); first == nil {
		return [][]placed{all}
	}
	var order []string
	parts, partsOf := map[string][]placed{}, map[object.Key][]string{}
	for _, p := range all {
		part := "first"
		if depth < len(p.way) {
			part = p.way[depth]
		} else if partsOf[p.Object.Key()] != nil {
			part = "again"
		}
		if parts[part] == nil {
			order = append(order, part)
		}
		parts[part], partsOf[p.Object.Key()] = append(parts[part], p), append(partsOf[p.Object.Key()], part)
	}
	var result [][]placed
	var common []placed
	for _, part := range order {
		if slices.ContainsFunc(parts[part], func(p placed) bool { return len(partsOf[p.Object.Key()]) > 1 }) {
			result = append(result, groups(parts[part], depth+1)...)
		} else {
			common = append(common, parts[part]...)
		}
	}
	if common != nil {
		result = append(result, common)
	}
	return result
}
