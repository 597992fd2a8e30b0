package yaml12

import "github.com/upgrade/upgrade/internal/api/object"

// spellings holds how a text wrote the keys and values that another version of YAML may read otherwise.
type spellings struct {
	bareKeys map[string]bool
	// values finds one again that has moved with its key. It holds "" for one that is spelt in two ways.
	values map[keyed]string
}

// keyed is a value, as JSON, under the nearest key.
type keyed struct{ key, value string }

func keyedOf(key string, value any) keyed { return keyed{key, string(object.JSON(value))} }

// spellingsOf learns from the texts that a value is most like, and returns that text if there is just one.
func spellingsOf(value any, texts []*Node) (s spellings, source *Node) {
	var likeliest []*Node
	most := 0
	for _, text := range texts {
		switch shared := text.likeness(value); {
		case text == nil || shared < most:
		case shared > most:
			likeliest, most = []*Node{text}, shared
		default:
			likeliest = append(likeliest, text)
		}
	}
	s = spellings{map[string]bool{}, map[keyed]string{}}
	if len(likeliest) == 1 {
		s.learn(likeliest[0], "", value)
		return s, likeliest[0]
	}
	for _, text := range likeliest {
		s.learn(text, "", nil)
	}
	return s, nil
}

// likeness counts the keys and the scalars that a value has in the same places as the node.
func (n *Node) likeness(value any) (shared int) {
	if n == nil {
		return 0
	}
	switch value := value.(type) {
	case map[string]any:
		for _, field := range n.Fields {
			if below, has := value[field.Key]; has {
				shared += 1 + field.Value.likeness(below)
			}
		}
	case []any:
		for i, item := range value {
			shared += n.item(i, len(value)).likeness(item)
		}
	default:
		if n.Kind == Scalar && keyedOf("", n.Scalar) == keyedOf("", value) {
			shared = 1
		}
	}
	return shared
}

// learn notes the spellings below a node, whose place now holds a value. One that is still in its place has not moved.
func (s spellings) learn(n *Node, key string, now any) {
	list, _ := now.([]any)
	for i, item := range n.Items {
		var below any
		if len(list) == len(n.Items) {
			below = list[i]
		}
		s.learn(item, key, below)
	}
	content, _ := now.(map[string]any)
	for _, field := range n.Fields {
		if bare, seen := s.bareKeys[field.Key]; field.Key != "" && notText.MatchString(field.Key) {
			s.bareKeys[field.Key] = field.Plain && (bare || !seen)
		}
		s.learn(field.Value, field.Key, content[field.Key])
	}
	if n.Kind != Scalar || !notText.MatchString(n.Text) || n.likeness(now) > 0 {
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
	if old.likeness(value) > 0 {
		return old.bareText()
	}
	return s.values[keyedOf(key, value)]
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

// item returns what was at an index of a list, which tells nothing if its length has changed.
func (n *Node) item(i, length int) *Node {
	if n == nil || length != len(n.Items) {
		return nil
	}
	return n.Items[i]
}
