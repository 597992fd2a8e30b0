package offline

import (
	"path/filepath"
	"strings"

	"github.com/upgrade/upgrade/internal/object"
)

// placed is a record, and the way to it: its folders, then its file.
type placed struct {
	*record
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
func duplicate(all []placed) (first, second *record) {
	seen := map[object.Key]*record{}
	for _, p := range all {
		if first := seen[p.current.Key()]; first != nil && p.current.Name() != "" {
			return first, p.record
		}
		seen[p.current.Key()] = p.record
	}
	return nil, nil
}

// groups parts the records into sets that could each be in one cluster. A repository often holds an object once for
// each environment, so a folder that has one twice is parted into its subfolders and its own files, as far down as it takes.
func groups(all []placed, depth int) [][]*record {
	if first, _ := duplicate(all); first == nil {
		records := make([]*record, len(all))
		for i, p := range all {
			records[i] = p.record
		}
		return [][]*record{records}
	}
	var order []string
	parts := map[string][]placed{}
	seen := map[object.Key]bool{}
	for _, p := range all {
		part := "first"
		if depth < len(p.way) {
			part = p.way[depth]
		} else if seen[p.current.Key()] {
			part = "again"
		}
		seen[p.current.Key()] = true
		if parts[part] == nil {
			order = append(order, part)
		}
		parts[part] = append(parts[part], p)
	}
	var result [][]*record
	for _, part := range order {
		result = append(result, groups(parts[part], depth+1)...)
	}
	return result
}
