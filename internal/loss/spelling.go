package loss

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
)

// plainQuantity leaves out exponents, on which the parser can spend minutes.
var plainQuantity = regexp.MustCompile(`^[+-]?[0-9.]{1,30}[a-zA-Z]{0,2}$`)

// respelled reports whether after is before as Kubernetes' Go types write it. A webhook that decodes into
// a Duration, a Quantity or a Time returns "1m" as "1m0s", 0.5 as "500m", and every time in UTC.
func respelled(before, after any) bool {
	canonical, ok := after.(string)
	if !ok {
		return false
	}
	text := fmt.Sprint(before)
	if duration, err := time.ParseDuration(text); err == nil && duration.String() == canonical {
		return true
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at.UTC().Format(time.RFC3339Nano) == canonical
	}
	// With no unit on either side it may be a version or an id, where "1.0" is not "1" and "007" is not "7".
	if !plainQuantity.MatchString(text) || text != canonical && !strings.ContainsFunc(text+canonical, unicode.IsLetter) {
		return false
	}
	quantity, err := resource.ParseQuantity(text)
	return err == nil && quantity.String() == canonical
}
