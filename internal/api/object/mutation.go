package object

// Mutation is one write of one object. Before is nil for a create, and After for a delete.
type Mutation struct {
	Before, After Object
	// Implied holds the fields that the server adds along with the change.
	Implied []Change
	// Views, if set, reads the object at other versions that hold more than Before does. It returns what together
	// is all of the object, the oldest version first.
	Views func() ([]Object, error)
	// FollowUp marks a write that only completes or takes back an earlier Mutation. Whoever keeps what is needed
	// to revert must pass over it: its Before is a half-finished state of our own making.
	FollowUp bool
	// Replaces marks the start of a move or a recreate, which stands for the writes to Before that follow it.
	// Replacement is what will take its place, or nil if someone else has made that already.
	Replaces    bool
	Replacement Object
}
