package yamlfile

import "iter"

// partSize is how much of a file is loaded at a time. Its values take ten to thirty times that.
const partSize = 256 << 10

// Open is Parse for a file of any size. Its Objects and Values are only in its Parts.
func Open(name string, data []byte) (*File, error) { return classify(name, data, len(data) > partSize) }

// Count returns how many objects a file holds.
func (f *File) Count() int { return f.count }

// IsParsed is false for a template, and for a file that is no YAML.
func (f *File) IsParsed() bool { return len(f.docs) > 0 }

// Parts yields a File for each run of documents, which holds until the next.
func (f *File) Parts() iter.Seq[*File] {
	return func(yield func(*File) bool) {
		if !f.inParts {
			yield(f)
			return
		}
		for start, goOn := 0, true; start < len(f.docs) && goOn; {
			end, size := start, 0
			for ; end < len(f.docs) && size < partSize; end++ {
				size += len(f.docs[end].body)
			}
			part := &File{Path: f.Path, json: f.json, docs: f.docs[start:end]}
			for n, d := range part.docs {
				// Open has shown that neither fails.
				if _ = d.load(f.json); !f.isSigned {
					_ = part.collectDocument(n, "")
				}
			}
			goOn, start = yield(part), end
			for _, d := range part.docs {
				d.value = nil
			}
		}
	}
}
