package jq

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
)

// The size checks are jq functions that no program can name or redefine. Each hands a value on unchanged, or stops
// the evaluation: the limits are checked only between instructions, and one instruction can allocate gigabytes.
const (
	lengthCheck  = "%length"  // a string or list that is about to be joined to another
	printCheck   = "%print"   // a value that is about to be written out in full
	walkCheck    = "%walk"    // a value that is about to be walked in full
	placeCheck   = "%place"   // an index or a path, up to which an assignment would pad a list
	eventCheck   = "%event"   // an event for fromstream
	sumCheck     = "%sum"     // the input of add
	matrixCheck  = "%matrix"  // the input of transpose
	joinCheck    = "%join"    // the input and separator of join; yields the separator
	matchesCheck = "%matches" // the input and pattern of a search; yields the pattern
	factorsCheck = "%factors" // both sides of "*"; yields them as a list
	isFraction   = "%fraction"
)

var (
	errTooLong = fmt.Errorf("builds a string of more than %d MiB or a list of more than %d items", maxText>>20, maxItems)
	errTooWide = fmt.Errorf("builds a number of more than %d bits", maxBits)
)

func (e *evaluator) sizeChecks() []gojq.CompilerOption {
	onInput := func(name string, check func(any) error) gojq.CompilerOption {
		return gojq.WithFunction(name, 0, 0, func(input any, _ []any) any { return e.pass(input, check(input)) })
	}
	onArgument := func(name string, check func(input, arg any) error) gojq.CompilerOption {
		return gojq.WithFunction(name, 1, 1, func(input any, args []any) any {
			return e.pass(args[0], check(input, args[0]))
		})
	}
	return []gojq.CompilerOption{
		onInput(lengthCheck, func(value any) error { return checkLength(lengths(value)) }),
		onInput(printCheck, checkPrint),
		onInput(walkCheck, checkWalk),
		onInput(placeCheck, checkPlace),
		onInput(eventCheck, checkEvent),
		onInput(sumCheck, checkSum),
		onInput(matrixCheck, checkMatrix),
		onArgument(joinCheck, checkJoin),
		onArgument(matchesCheck, checkMatches),
		gojq.WithFunction(factorsCheck, 2, 2, func(_ any, args []any) any {
			err := checkFactor(args[0], args[1])
			if err == nil {
				err = checkFactor(args[1], args[0])
			}
			return e.pass([]any{args[0], args[1]}, err)
		}),
		gojq.WithFunction(isFraction, 0, 0, func(input any, _ []any) any {
			switch number := input.(type) {
			case int, *big.Int:
				return false
			case json.Number:
				return strings.ContainsAny(string(number), ".eE")
			}
			return true
		}),
	}
}

func (e *evaluator) pass(value any, err error) any {
	if err != nil {
		return e.limits.halt(e.site.stopped(err))
	}
	return value
}

// lengths returns the bytes of a string, or the items of a list.
func lengths(value any) (bytes, items float64) {
	text, _ := value.(string)
	list, _ := value.([]any)
	return float64(len(text)), float64(len(list))
}

// checkLength takes floats, as products of lengths may overflow an int.
func checkLength(bytes, items float64) error {
	if bytes > maxText || items > maxItems {
		return errTooLong
	}
	return nil
}

// scale weighs a value as if none of its parts were shared, and gives up once it is too heavy.
type scale struct {
	left     int
	withText bool
}

func (s *scale) weigh(value any, depth int) error {
	if s.left -= nodeWeight; depth > maxDepth {
		return errTooDeep
	}
	switch value := value.(type) {
	case string:
		if s.withText {
			s.left -= len(value)
		}
	case []any:
		for _, item := range value {
			if err := s.weigh(item, depth+1); err != nil {
				return err
			}
		}
	case map[string]any:
		for key, item := range value {
			if s.withText {
				s.left -= len(key)
			}
			if err := s.weigh(item, depth+1); err != nil {
				return err
			}
		}
	}
	if s.left < 0 {
		return errTooLarge
	}
	return nil
}

func checkPrint(value any) error { return (&scale{maxWeight, true}).weigh(value, 0) }

func checkWalk(value any) error { return (&scale{left: maxWalked * nodeWeight}).weigh(value, 0) }

func checkPlace(place any) error {
	path, ok := place.([]any)
	if !ok {
		index, _ := gojq.ToFloat64(place)
		return checkLength(0, index)
	}
	if len(path) > maxDepth {
		return errTooDeep
	}
	var padding float64
	for _, segment := range path {
		if index, _ := gojq.ToFloat64(segment); index > 0 {
			padding += index
		}
	}
	return checkLength(0, padding)
}

func checkEvent(value any) error {
	if event, _ := value.([]any); len(event) > 0 {
		return checkPlace(event[0])
	}
	return nil
}

// members returns what ".[]" would yield.
func members(value any) []any {
	if content, ok := value.(map[string]any); ok {
		return slices.Collect(maps.Values(content))
	}
	list, _ := value.([]any)
	return list
}

func checkSum(value any) error {
	var bytes, items float64
	for _, part := range members(value) {
		b, i := lengths(part)
		bytes, items = bytes+b, items+i
	}
	return checkLength(bytes, items)
}

func checkMatrix(value any) error {
	rows, _ := value.([]any)
	var longest float64
	for _, row := range rows {
		_, items := lengths(row)
		longest = max(longest, items)
	}
	return checkLength(0, longest*float64(len(rows)))
}

func checkJoin(value, separator any) error {
	bytes, _ := lengths(separator)
	if err := checkLength(bytes*float64(len(members(value))-1), 0); err != nil {
		return err
	}
	return checkSum(value)
}

// checkMatches counts the matches in a long text, as gojq builds a map for each before it yields the first.
func checkMatches(value, pattern any) error {
	text, _ := value.(string)
	expression, ok := pattern.(string)
	if !ok || len(text) <= maxMatches {
		return nil
	}
	// What does not compile is for gojq to report.
	if compiled, _ := regexp.Compile(expression); compiled != nil && len(compiled.FindAllStringIndex(text, maxMatches+1)) > maxMatches {
		return fmt.Errorf("has a pattern that matches more than %d times in one string", maxMatches)
	}
	return nil
}

func checkFactor(value, other any) error {
	switch value := value.(type) {
	case string:
		times, _ := gojq.ToFloat64(other)
		return checkLength(float64(len(value))*times, 0)
	case *big.Int:
		if value.BitLen() > maxBits {
			return errTooWide
		}
	case map[string]any:
		return checkPrint(value)
	}
	return nil
}
