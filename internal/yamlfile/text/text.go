// Package text turns the bytes of a file into UTF-8 with LF line ends, and back into the form that the file had.
// It is the one place that knows about encodings.
package text

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const bom = "\ufeff"

// Error says why bytes are not text. It never quotes them.
type Error struct {
	// Line counts from 1.
	Line   int
	Reason string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Reason) }

// Form is how a file stored its text. The zero value is UTF-8 with LF and no byte order mark.
type Form struct {
	// order is nil for UTF-8.
	order binary.AppendByteOrder
	bom   bool
	// ends has the end of each line, and is nil if all are LF.
	ends []string
}

// Decode reads UTF-8 or UTF-16, with or without a byte order mark, and turns CRLF and CR into LF.
// Its error is an *Error.
func Decode(data []byte) (text string, form Form, err error) {
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")):
		return "", Form{}, &Error{1, "the file is UTF-32. Save it as UTF-8"}
	case bytes.HasPrefix(data, []byte("\xff\xfe")), looksWide(data, 1):
		form.order = binary.LittleEndian
		text, err = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte("\xfe\xff")), looksWide(data, 0):
		form.order = binary.BigEndian
		text, err = fromUTF16(data, binary.BigEndian)
	default:
		text = string(data)
	}
	if err != nil {
		return "", Form{}, err
	}
	if i := strings.IndexByte(text, 0); i >= 0 {
		return "", Form{}, errorAfter(text[:i], "a NUL byte: the file is binary or damaged. Save it as UTF-8 text")
	}
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			return "", Form{}, errorAfter(text[:i],
				"a byte that is not UTF-8: the file may be in Windows-1252 or another old encoding. Save it as UTF-8")
		}
	}
	text, form.bom = strings.CutPrefix(text, bom)
	text, form.ends = toLF(text)
	return text, form, nil
}

// looksWide reports whether data starts as UTF-16 does when it is mostly ASCII, with its high bytes at offset high.
func looksWide(data []byte, high int) bool {
	units, ascii := min(len(data)/2, 256), 0
	for i := range units {
		if data[2*i+high] == 0 && data[2*i+1-high] != 0 {
			ascii++
		}
	}
	return units > 1 && ascii*3 > units*2
}

func fromUTF16(data []byte, order binary.ByteOrder) (string, error) {
	var out strings.Builder
	for len(data) >= 2 {
		r, size := rune(order.Uint16(data)), 2
		if utf16.IsSurrogate(r) {
			if len(data) < 4 {
				break
			}
			if r, size = utf16.DecodeRune(r, rune(order.Uint16(data[2:]))), 4; r == utf8.RuneError {
				break
			}
		}
		out.WriteRune(r)
		data = data[size:]
	}
	if len(data) > 0 {
		return "", errorAfter(out.String(), "the file is UTF-16, but damaged or cut short. Save it as UTF-8")
	}
	return out.String(), nil
}

func errorAfter(before, reason string) error {
	before, _ = toLF(before)
	return &Error{strings.Count(before, "\n") + 1, reason}
}

func toLF(text string) (string, []string) {
	if !strings.Contains(text, "\r") {
		return text, nil
	}
	var out strings.Builder
	var ends []string
	for {
		i := strings.IndexAny(text, "\r\n")
		if i < 0 {
			return out.String() + text, ends
		}
		end := text[i : i+1]
		if strings.HasPrefix(text[i:], "\r\n") {
			end = "\r\n"
		}
		out.WriteString(text[:i])
		out.WriteByte('\n')
		ends, text = append(ends, end), text[i+len(end):]
	}
}

// LineEnd returns what ended a line of the decoded text, counted from 0. Past the last, it returns the last one's.
func (f Form) LineEnd(line int) string {
	if len(f.ends) == 0 {
		return "\n"
	}
	return f.ends[min(max(line, 0), len(f.ends)-1)]
}

// Encode is the inverse of Decode. For a changed text, origin maps each of its lines to the line of the decoded
// text whose end it takes, so that a file with mixed line ends keeps them. nil maps each line to itself.
func (f Form) Encode(text string, origin []int) []byte {
	var out strings.Builder
	if f.bom {
		out.WriteString(bom)
	}
	line := 0
	for content := range strings.Lines(text) {
		content, ended := strings.CutSuffix(content, "\n")
		out.WriteString(content)
		if ended && line < len(origin) {
			out.WriteString(f.LineEnd(origin[line]))
		} else if ended {
			out.WriteString(f.LineEnd(line))
		}
		line++
	}
	if f.order == nil {
		return []byte(out.String())
	}
	var data []byte
	for _, unit := range utf16.Encode([]rune(out.String())) {
		data = f.order.AppendUint16(data, unit)
	}
	return data
}
