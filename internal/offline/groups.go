package offline

import (
	"path/filepath"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/store/memory"
)

// placed is a record, and the way to it: its folders, then its file.
type placed struct {
	*memory.Record
	way []string
	// concerned says that a step matches, reads or makes its kind.
	concerned bool
}

// wayTo puts "." before the file's name, so that the files of a folder stay together for as long as they can.
func wayTo(path string) []string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return append(strings.Split(filepath.Dir(path), string(filepath.Separator)), ".", filepath.Base(path))
}

// duplicate returns two records of one object, if there are any. The files of one folder often each declare their
// Namespace, so at that depth only a kind that a step is concerned with counts.
func duplicate(all []placed, depth int) (first, second *memory.Record) {
	seen := map[object.Key]*memory.Record{}
	for _, p := range all {
		if !p.concerned && depth >= len(p.way)-1 {
			continue
		}
		if first := seen[p.Object.Key()]; first != nil && p.Object.Name() != "" {
			return first, p.Record
		}
		seen[p.Object.Key()] = p.Record
	}
	return nil, nil
}

// groups parts the records into sets that could each be in one cluster. A repository often holds an object once for
// each environment, so a folder that has one twice is parted into its subfolders and its own files, as far down as it takes.
func groups(all []placed, depth int) [][]*memory.Record {
	if first, _ := duplicate(all, depth); first == nil {
		records := make([]*memory.Record, len(all))
		for i, p := range all {
			records[i] = p.Record
		}
		return [][]*memory.Record{records}
	}
	var order []string
	parts := map[string][]placed{}
	seen := map[object.Key]bool{}
	for _, p := range all {
		part := "first"
		if depth < len(p.way) {
			part = p.way[depth]
		} else if seen[p.Object.Key()] {
			part = "again"
		}
		seen[p.Object.Key()] = true
		if parts[part] == nil {
			order = append(order, part)
		}
		parts[part] = append(parts[part], p)
	}
	var result [][]*memory.Record
	for _, part := range order {
		result = append(result, groups(parts[part], depth+1)...)
	}
	return result
}
