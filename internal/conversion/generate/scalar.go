package generate

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/upgrade/upgrade/internal/api/object"
)

// Huge is the least positive integer that a float64 cannot hold.
const Huge int64 = 1<<53 + 1

// scalar returns the first candidate that the node allows.
func (g *Generator) scalar(n *node) (any, bool) {
	var candidates []any
	switch enum := n.enum(); {
	case len(enum) > 0:
		// In turns, so that every value is met. A webhook may well leave out the zero value.
		isUnset := func(value any) bool { return object.IsEmpty(value, object.Unset) }
		if named := slices.DeleteFunc(slices.Clone(enum), isUnset); len(named) > 0 {
			enum = named
		}
		at := n.uses % len(enum)
		candidates = slices.Concat(enum[at:], enum[:at])
	case n.schema.XIntOrString && n.limits.Pattern != "":
		// Most are quantities, which come back as strings however they were sent.
		candidates = append([]any{fmt.Sprint(g.small())}, g.numbers(n)...)
	case n.schema.XIntOrString && g.edges:
		candidates = append([]any{fmt.Sprint(g.small(), "%")}, g.numbers(n)...)
	case n.schema.XIntOrString, n.schema.Type == "integer", n.schema.Type == "number":
		candidates = g.numbers(n)
	case n.schema.Type == "boolean":
		candidates = []any{!g.edges || n.schema.Default.Object != true, false}
	default:
		candidates = g.strings(n)
	}
	if i := slices.IndexFunc(candidates, n.allows); i >= 0 {
		return candidates[i], true
	}
	if pattern, err := syntax.Parse(n.limits.Pattern, syntax.Perl); err == nil && n.limits.Pattern != "" {
		for try := range 24 {
			if text := g.matching(pattern, 1+try/4+try%2*min(number(n.limits.MinLength), maxLength)); text != "" && n.allows(text) {
				return text, true
			}
		}
	}
	return n.schema.Default.Object, n.schema.Default.Object != nil
}

// small returns a number from 2 to 59, which is valid as seconds, a percentage or a port.
func (g *Generator) small() int64 { return 2 + g.random.Int64N(58) }

// word returns a DNS label that the generator has not returned before, so that swapped fields show.
func (g *Generator) word() string {
	g.serial++
	return fmt.Sprintf("%c%c%d", 'a'+g.random.IntN(26), 'a'+g.random.IntN(26), g.serial)
}

func (g *Generator) numbers(n *node) []any {
	var values []float64
	if preset := n.schema.Default.Object; g.edges && preset != nil {
		values = append(values, 0)
	}
	small := float64(g.small())
	if n.schema.Type == "number" {
		values = append(values, small+0.5)
	}
	values = append(values, small)
	step := 1.0
	if n.limits.MultipleOf != nil {
		step = *n.limits.MultipleOf
		values = append(values, step*small)
	}
	low, high := n.limits.Minimum, n.limits.Maximum
	var near []float64
	if low != nil {
		near = append(near, (math.Ceil(*low/step)+small)*step, (math.Floor(*low/step)+1)*step, *low)
	}
	if high != nil {
		near = append(near, (math.Ceil(*high/step)-1)*step, *high)
	}
	if low != nil && high != nil {
		near = append([]float64{*low + math.Mod(small, math.Max(*high-*low, 1)), (*low + *high) / 2}, near...)
	}
	values = append(append(values, slices.DeleteFunc(near, func(value float64) bool { return value == 0 })...), 1, 100, 1000, 0)

	var candidates []any
	if g.edges && n.limits.Format == "int64" && n.schema.Default.Object == nil {
		candidates = append(candidates, Huge)
	}
	for _, value := range values {
		if value == math.Trunc(value) && math.Abs(value) < 1<<62 {
			candidates = append(candidates, int64(value))
		} else if n.schema.Type == "number" {
			candidates = append(candidates, value)
		}
	}
	return candidates
}

// maxLength bounds the strings that minLength asks for.
const maxLength = 4096

// The Go type behind a string is not in the schema, but a field's name often tells it.
var (
	durationName = regexp.MustCompile(`(?i)(duration|timeout|interval|period|ttl|delay|backoff|after|before|time)$`)
	timeName     = regexp.MustCompile(`(timestamp|Timestamp|[a-z]At|(last[A-Za-z]*|start|completion|end)Time)$`)
	urlName      = regexp.MustCompile(`(?i)(url|uri|endpoint)$`)
)

// formats has a value for each string format, in the form in which Go writes it again. %d is from 2 to 59.
// Names and addresses are from the ranges kept for examples, in case a webhook looks them up.
var formats = map[string]string{
	"date-time": "2021-02-03T04:05:%02dZ", "datetime": "2021-02-03T04:05:%02dZ", "date": "20%02d-02-03", "duration": "%ds",
	"uri": "https://host%d.invalid/path", "email": "user%d@host.invalid", "hostname": "host%d.invalid",
	"ipv4": "192.0.2.%d", "ipv6": "2001:db8::%d", "cidr": "192.0.2.%d/32", "mac": "02:00:00:00:00:%02d",
	"uuid": "00000000-0000-4000-8000-0000000000%02d", "uuid3": "00000000-0000-3000-8000-0000000000%02d",
	"uuid4": "00000000-0000-4000-8000-0000000000%02d", "uuid5": "00000000-0000-5000-8000-0000000000%02d",
	"bsonobjectid": "0000000000000000000000%02d", "hexcolor": "#0000%02d", "rgbcolor": "rgb(0,0,%d)", "ssn": "000-00-00%02d",
}

func (g *Generator) formatted(format string) string { return fmt.Sprintf(formats[format], g.small()) }

func (g *Generator) strings(n *node) []any {
	word := g.word()
	var candidates []any
	switch format := n.limits.Format; {
	case format == "byte":
		candidates = append(candidates, base64.StdEncoding.EncodeToString([]byte(word)))
	case formats[format] != "":
		candidates = append(candidates, g.formatted(format))
	case timeName.MatchString(n.pattern):
		candidates = append(candidates, g.formatted("date-time"))
	case durationName.MatchString(n.pattern):
		candidates = append(candidates, g.formatted("duration"))
	case urlName.MatchString(n.pattern):
		candidates = append(candidates, g.formatted("uri"))
	case strings.HasSuffix(n.pattern, ".apiVersion"):
		candidates = append(candidates, word+".invalid/v1")
	}
	fitted := word + strings.Repeat("x", max(min(number(n.limits.MinLength), maxLength)-len(word), 0))
	candidates = append(candidates, fitted[:min(len(fitted), cmp.Or(number(n.limits.MaxLength), maxLength))])
	if n.limits.Pattern == "" && n.rules == nil && len(n.limits.AnyOf)+len(n.limits.OneOf) == 0 {
		return candidates
	}
	return slices.Concat(candidates, g.typed(), []any{"/" + word, strings.ToUpper(word), word + ".invalid/" + word}, n.literals())
}

// typed returns strings of the kinds that programs parse.
func (g *Generator) typed() []any {
	return []any{g.formatted("duration"), fmt.Sprint(g.small()), g.formatted("date-time"), g.formatted("uri"), g.formatted("ipv4"), g.formatted("cidr")}
}

// matching makes a string for a regular expression, with about repeat rounds of each loop.
// It ignores anchors, so the caller must check the result.
func (g *Generator) matching(re *syntax.Regexp, repeat int) string {
	var text strings.Builder
	times := 1
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpCharClass:
		return g.member(re.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "x"
	case syntax.OpAlternate:
		return g.matching(re.Sub[g.random.IntN(len(re.Sub))], repeat)
	case syntax.OpQuest:
		times = g.random.IntN(2)
	case syntax.OpStar:
		times, repeat = g.random.IntN(repeat+1), 1
	case syntax.OpPlus:
		times, repeat = repeat, 1
	case syntax.OpRepeat:
		if times = max(re.Min, repeat); re.Max >= 0 {
			times = min(times, re.Max)
		}
		repeat = 1
	default:
	}
	for range times {
		for _, sub := range re.Sub {
			text.WriteString(g.matching(sub, repeat))
		}
	}
	return text.String()
}

// member picks a character from a class, which is a list of ranges. Plain ones come first.
func (g *Generator) member(ranges []rune) string {
	for _, group := range []string{"abcdefghijklmnopqrstuvwxyz", "123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0-_./:"} {
		var fitting []rune
		for _, r := range group {
			for i := 0; i < len(ranges); i += 2 {
				if ranges[i] <= r && r <= ranges[i+1] {
					fitting = append(fitting, r)
				}
			}
		}
		if len(fitting) > 0 {
			return string(fitting[g.random.IntN(len(fitting))])
		}
	}
	return string(ranges[:min(len(ranges), 1)])
}
