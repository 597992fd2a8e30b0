package state

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
)

const (
	recordKey = "record.gz"
	// maxRecord leaves a little of a Secret's 1 MiB for the format key.
	maxRecord = 1<<20 - 1024
)

// record is a Secret that holds compressed JSON. That may quote any object, so a ConfigMap will not do.
type record struct {
	// stored has no resourceVersion while the Secret does not exist.
	stored object.Object
	packed []byte
	format int
}

func (h Home) emptyRecord(name string) record {
	return record{stored: h.blank(kube.Secrets, name), format: format}
}

func (h Home) readRecord(ctx context.Context, client *kube.Client, name string) (record, error) {
	item, err := client.Get(ctx, kube.Secrets, h.Namespace, name)
	if err != nil || !item.Exists() {
		return h.emptyRecord(name), err
	}
	return parseRecord(item.Object)
}

func parseRecord(secret object.Object) (record, error) {
	number, _ := base64.StdEncoding.DecodeString(secret.Text("data", formatKey))
	packed, _ := base64.StdEncoding.DecodeString(secret.Text("data", recordKey))
	newest := format
	if journalSuffix.MatchString(secret.Name()) {
		newest = wholeObjects
	}
	own, _ := strconv.Atoi(string(number))
	return record{secret, packed, own}, checkFormat(secret, string(number), newest)
}

func (r *record) exists() bool { return r.stored.ResourceVersion() != "" }

// write replaces the content. A conflict is our own lost answer if the Secret already holds that content.
func (r *record) write(ctx context.Context, client *kube.Client, packed []byte) error {
	encode := base64.StdEncoding.EncodeToString
	next := r.stored.With(object.Keys("data", formatKey), encode([]byte(strconv.Itoa(r.format)))).With(object.Keys("data", recordKey), encode(packed))
	written, err := put(ctx, client, kube.Secrets, next)
	if kube.IsConflict(err) {
		if written, err = client.Get(ctx, kube.Secrets, r.stored.Namespace(), r.stored.Name()); err == nil && !object.Equal(written.Object["data"], next["data"]) {
			err = fmt.Errorf("someone else wrote it: %w", ErrLockLost)
		}
	}
	if err != nil {
		return fault.Fatal(fmt.Errorf("saving %s: %w", r.stored, err))
	}
	r.stored, r.packed = written.Object, packed
	return nil
}

func (r *record) remove(ctx context.Context, client *kube.Client) error {
	if !r.exists() {
		return nil
	}
	err := client.Delete(ctx, kube.Secrets, r.stored.Without(object.Keys("metadata", "resourceVersion")), metav1.DeletePropagationBackground, false)
	if err != nil && !kube.IsNotFound(err) {
		return fault.Fatal(fmt.Errorf("removing %s: %w", r.stored, err))
	}
	*r = Home{Namespace: r.stored.Namespace()}.emptyRecord(r.stored.Name())
	return nil
}

// pack compresses data. Packs can be joined, and then unpack as one.
func pack(data []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if _, err := writer.Write(data); fault.Join(err, writer.Close()) != nil {
		panic("writing to memory failed")
	}
	return packed.Bytes()
}

func (r *record) unpack() ([]byte, error) {
	const most = 256 << 20
	reader, err := gzip.NewReader(bytes.NewReader(r.packed))
	if err != nil {
		return nil, r.damaged()
	}
	data, err := io.ReadAll(io.LimitReader(reader, most+1))
	if err != nil || len(data) > most {
		return nil, r.damaged()
	}
	return data, nil
}

// damaged gives no cause, since a decoder's error may quote the content.
func (r *record) damaged() error {
	return fault.Fatalf("%s is damaged: its %s is not gzipped JSON of the expected form. Restore it, or delete it to give up what it held", r.stored, recordKey)
}
