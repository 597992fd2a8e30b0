// Package text turns the bytes of a file into UTF-8 with LF line ends, and back into the form that the file had.
// It is the one place that knows about encodings.
package text

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// encodings are those that unicode.BOMOverride reads.
var encodings = []encoding.Encoding{
	unicode.UTF8,
	unicode.UTF8BOM,
	unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM),
	unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM),
}

// Error is a fault at a line of a file.
type Error struct {
	// Line counts from 1.
	Line   int
	Reason string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// Errorf returns an *Error.
func Errorf(line int, format string, args ...any) error {
	return &Error{max(line, 1), fmt.Sprintf(format, args...)}
}

// Form is how a file stored its text. The zero value is UTF-8 with LF and no byte order mark.
type Form struct {
	// encoding is an index into encodings.
	encoding int
	// ends has the end of each line, and is nil if all are LF.
	ends []string
}

// Decode reads UTF-8, or UTF-16 with a byte order mark, and turns CRLF and CR into LF. Its error is an *Error,
// which never quotes the bytes.
func Decode(data []byte) (text string, form Form, err error) {
	// The decoder never fails: it passes bad UTF-8 on, and puts U+FFFD in the place of bad UTF-16.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text = string(decoded)
	if before, _, found := strings.Cut(text, "\x00"); found {
		return "", Form{}, errorAfter(before,
			"a NUL byte: the file is UTF-32, UTF-16 with no byte order mark, binary or damaged. Save it as UTF-8 text")
	}
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd") {
			return "", Form{}, errorAfter(text[:i],
				"a byte that is not UTF-8: the file may be in Windows-1252 or another old encoding. Save it as UTF-8")
		}
	}
	// Nothing was lost only if the text encodes to the same bytes again.
	form.encoding = slices.IndexFunc(encodings, func(e encoding.Encoding) bool {
		return bytes.Equal(encode(e, decoded), data)
	})
	if form.encoding < 0 {
		before, _, _ := strings.Cut(text, "\ufffd")
		return "", Form{}, errorAfter(before, "the file is UTF-16, but damaged or cut short. Save it as UTF-8")
	}
	text, form.ends = toLF(text)
	return text, form, nil
}

func encode(e encoding.Encoding, text []byte) []byte {
	data, _ := e.NewEncoder().Bytes(text) // A Unicode encoding can hold any text.
	return data
}

func errorAfter(before, reason string) error {
	before, _ = toLF(before)
	return &Error{strings.Count(before, "\n") + 1, reason}
}

var anyLineEnd = regexp.MustCompile(`\r\n?|\n`)

func toLF(text string) (converted string, ends []string) {
	if !strings.Contains(text, "\r") {
		return text, nil
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), anyLineEnd.FindAllString(text, -1)
}

// Encode is the inverse of Decode. For a changed text, origin maps each of its lines to the line of the decoded
// text whose end it takes, so that a file with mixed line ends keeps them. nil maps each line to itself.
func (f Form) Encode(text string, origin []int) []byte {
	var out bytes.Buffer
	for i, line := range slices.Collect(strings.Lines(text)) {
		content, ended := strings.CutSuffix(line, "\n")
		if i < len(origin) {
			i = origin[i]
		}
		if ended && f.ends != nil {
			// A line past the last takes the last one's end.
			line = content + f.ends[min(max(i, 0), len(f.ends)-1)]
		}
		out.WriteString(line)
	}
	return encode(encodings[f.encoding], out.Bytes())
}
