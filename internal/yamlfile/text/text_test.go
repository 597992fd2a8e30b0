package text_test

import (
	"strings"
	"testing"

	"github.com/upgrade/upgrade/internal/yamlfile/text"
)

func TestEveryFormGivesTheSameTextAndComesBack(t *testing.T) {
	for name, data := range map[string]string{
		"plain":    "a\né\n",
		"BOM":      "\ufeffa\né\n",
		"CRLF":     "a\r\né\r\n",
		"CR":       "a\ré\r",
		"mixed":    "a\r\né\n",
		"UTF-16LE": "\xff\xfea\x00\r\x00\n\x00\xe9\x00\n\x00",
		"UTF-16BE": "\xfe\xff\x00a\x00\n\x00\xe9\x00\n",
	} {
		got, form, err := text.Decode([]byte(data))
		if err != nil || got != "a\né\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		if back := string(form.Encode(got, nil)); back != data {
			t.Errorf("%s: came back as %q", name, back)
		}
	}
}

func TestLinesKeepTheirEndsWhenTheyMove(t *testing.T) {
	_, form, err := text.Decode([]byte("a\r\nb\nc\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	if got := string(form.Encode("b\nnew\nc\n", []int{1, 1, 2})); got != "b\nnew\nc\r\n" {
		t.Errorf("got %q", got)
	}
}

func TestWhatIsNotTextIsRefusedWithItsLine(t *testing.T) {
	for data, want := range map[string]string{
		"a\r\nb: caf\xe9\r\n":              "line 2: a byte that is not UTF-8",
		"abcdef\n\n\x00\x01":               "line 3: a NUL byte",
		"\xff\xfe\x00\x00a\x00\x00\x00":    "line 1: a NUL byte: the file is UTF-32",
		"\x00\x00\xfe\xff\x00\x00\x00a":    "line 1: a NUL byte: the file is UTF-32",
		"a\x00\n\x00\xe9\x00\n\x00":        "line 1: a NUL byte: the file is UTF-32, UTF-16 with no byte order mark",
		"\x00a\x00\n\x00\xe9\x00\n":        "line 1: a NUL byte: the file is UTF-32, UTF-16 with no byte order mark",
		"\ufeff\ufffd\ncaf\xe9":            "line 2: a byte that is not UTF-8",
		"\xfe\xff\x00\n\xd8\x3d":           "line 2: the file is UTF-16, but damaged",
		"\xfe\xff\x00\n\xdc\x00\xdc\x00":   "line 2: the file is UTF-16, but damaged",
		"\xff\xfea\x00\n\x00b":             "line 2: the file is UTF-16, but damaged",
		"\xff\xfea\x00\x00\xd8a\x00\n\x00": "line 1: the file is UTF-16, but damaged",
	} {
		if _, _, err := text.Decode([]byte(data)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", data, err, want)
		}
	}
}

func TestUnusualTextIsNotTakenForDamage(t *testing.T) {
	for data, want := range map[string]string{
		"":                         "",
		"\ufeff":                   "",
		"\xff\xfe":                 "",
		"\ufffd":                   "\ufffd",
		"\xff\xfe\xfd\xff":         "\ufffd",
		"\xfe\xff\xd8\x3d\xde\x00": "😀",
		"\ufeff\ufeffa":            "\ufeffa",
	} {
		got, form, err := text.Decode([]byte(data))
		if back := string(form.Encode(got, nil)); err != nil || got != want || back != data {
			t.Errorf("%q: got %q, %v, and back %q", data, got, err, back)
		}
	}
}
