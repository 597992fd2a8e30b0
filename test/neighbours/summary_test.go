package neighbours

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// summary counts what the seeds covered and what they found.
type summary struct {
	mu      sync.Mutex
	seeds   int
	covered map[string]int
	classes map[class][]scenario
}

const hiddenTopic = "neighbour: admission is hidden"

func topics(kind string, v verb, neighbours ...neighbour) []string {
	all := []string{"kind: " + kind, "verb: " + string(v)}
	for _, n := range neighbours {
		all = append(all, "neighbour: "+n.String())
	}
	return all
}

func allTopics() []string {
	all := []string{hiddenTopic}
	for _, p := range pairings {
		for _, k := range p.kinds {
			for _, v := range p.verbs {
				all = append(all, topics(k.kind, v, p.neighbour)...)
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (m *summary) add(s scenario, violations []violation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seeds++
	for _, topic := range topics(s.kindName(), s.verb, s.neighbours...) {
		m.covered[topic]++
	}
	if s.hidden && s.admission().on != "" {
		m.covered[hiddenTopic]++
	}
	seen := map[class]bool{}
	for _, v := range violations {
		if !seen[v.class] {
			seen[v.class] = true
			m.classes[v.class] = append(m.classes[v.class], s)
		}
	}
}

func (m *summary) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d seeds covered:\n", m.seeds)
	for _, topic := range allTopics() {
		fmt.Fprintf(&text, "%5d  %s\n", m.covered[topic], topic)
	}
	fmt.Fprintf(&text, "and found %d classes of violation, in this many seeds:\n", len(m.classes))
	for _, c := range slices.Sorted(maps.Keys(m.classes)) {
		fmt.Fprintf(&text, "%5d  %s\n", len(m.classes[c]), c)
		causes := map[string][]int{}
		for _, s := range m.classes[c] {
			cause := fmt.Sprintf("%s; %s", s.verb, s.neighbours[0])
			causes[cause] = append(causes[cause], s.seed)
		}
		for _, cause := range slices.Sorted(maps.Keys(causes)) {
			fmt.Fprintf(&text, "         %s: seeds %v\n", cause, slices.Sorted(slices.Values(causes[cause])))
		}
	}
	return text.String()
}
