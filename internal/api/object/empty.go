package object

// Emptiness is a set of the ways in which a JSON value can hold nothing.
type Emptiness uint8

// The ways, and the sets of them that have a name.
const (
	Null Emptiness = 1 << iota
	EmptyString
	EmptyList
	EmptyMap
	// ZeroScalar is false or 0.
	ZeroScalar

	EmptyCollection = EmptyList | EmptyMap
	// Unset is what a migration takes for a field that is not set.
	Unset = Null | EmptyString
	// OmitEmpty is what a Go struct may leave out of its JSON.
	OmitEmpty = Unset | EmptyCollection | ZeroScalar
)

// IsEmpty reports whether a value is empty in one of the given ways.
func IsEmpty(value any, ways Emptiness) bool {
	switch value := value.(type) {
	case nil:
		return ways&Null != 0
	case string:
		return ways&EmptyString != 0 && value == ""
	case []any:
		return ways&EmptyList != 0 && len(value) == 0
	case map[string]any:
		return ways&EmptyMap != 0 && len(value) == 0
	}
	return ways&ZeroScalar != 0 && (value == false || Equal(value, int64(0)))
}
