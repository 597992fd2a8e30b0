package yaml12

import "encoding/json"

// spellings holds how a text wrote the keys and values that another version of YAML may read otherwise.
type spellings struct {
	bareKeys map[string]bool
	// values finds one again that has moved with its key. It holds "" for one that is spelt in two ways.
	values map[keyed]string
}

// keyed is a value, as JSON, under the nearest key.
type keyed struct{ key, value string }

func keyedOf(key string, value any) keyed {
	data, _ := json.Marshal(value) // A scalar always encodes.
	return keyed{key, string(data)}
}

func spellingsOf(source *Node) spellings {
	s := spellings{map[string]bool{}, map[keyed]string{}}
	if source != nil {
		s.learn(source, "")
	}
	return s
}

func (s spellings) learn(n *Node, key string) {
	for _, item := range n.Items {
		s.learn(item, key)
	}
	for _, field := range n.Fields {
		if bare, seen := s.bareKeys[field.Key]; field.Key != "" && notText.MatchString(field.Key) {
			s.bareKeys[field.Key] = field.Plain && (bare || !seen)
		}
		s.learn(field.Value, field.Key)
	}
	if n.Kind != Scalar || !notText.MatchString(n.Text) {
		return
	}
	place, text := keyedOf(key, n.Scalar), n.bareText()
	if earlier, seen := s.values[place]; seen && earlier != text {
		text = ""
	}
	s.values[place] = text
}

// of returns the text to write with no quotes for a value, or "".
func (s spellings) of(value any, key string, old *Node) string {
	if len(s.values) == 0 {
		return ""
	}
	place := keyedOf(key, value)
	if old != nil && old.Kind == Scalar && keyedOf(key, old.Scalar) == place {
		return old.bareText()
	}
	return s.values[place]
}

func (n *Node) bareText() string {
	if n.Plain && notText.MatchString(n.Text) {
		return n.Text
	}
	return ""
}

func (n *Node) byKey() map[string]*Node {
	if n == nil {
		return nil
	}
	fields := make(map[string]*Node, len(n.Fields))
	for _, field := range n.Fields {
		fields[field.Key] = field.Value
	}
	return fields
}

func (n *Node) item(i int) *Node {
	if n == nil || i >= len(n.Items) {
		return nil
	}
	return n.Items[i]
}
