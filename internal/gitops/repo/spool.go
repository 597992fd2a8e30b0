package repo

import (
	"os"

	"github.com/upgrade/upgrade/internal/fault"
)

// inMemory is how much a Spool holds before it needs a temporary file.
const inMemory = 8 << 20

// Spool keeps bytes for later, so that memory does not grow with a repository. After a failure it returns
// nothing, and Err says why. The zero value is ready to use.
type Spool struct {
	memory int
	file   *os.File
	size   int64
	err    error
}

// Blob is what a Spool has taken.
type Blob struct {
	data     []byte
	at, size int64
}

// Put takes data, which must not change afterwards.
func (s *Spool) Put(data []byte) Blob {
	if s.memory+cap(data) <= inMemory {
		s.memory += cap(data)
		return Blob{data: data}
	}
	if s.file == nil && s.err == nil {
		if s.file, s.err = os.CreateTemp("", "upgrade-*"); s.err == nil {
			// It may hold Secrets, so not even a kill leaves it behind. Windows refuses this, and Close does it there.
			_ = os.Remove(s.file.Name())
		}
	}
	if s.err == nil {
		_, s.err = s.file.Write(data)
	}
	s.size += int64(len(data))
	return Blob{at: s.size - int64(len(data)), size: int64(len(data))}
}

// Get returns what Put took.
func (s *Spool) Get(blob Blob) []byte {
	if blob.size == 0 || s.err != nil {
		return blob.data
	}
	data := make([]byte, blob.size)
	_, s.err = s.file.ReadAt(data, blob.at)
	return data
}

// Err returns the first failure.
func (s *Spool) Err() error {
	if s.err == nil {
		return nil
	}
	return fault.Retryf("a temporary file in %s: %w. Set TMPDIR to a folder with room to spare", os.TempDir(), fault.Cause(s.err))
}

// Close lets go of the temporary file.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
