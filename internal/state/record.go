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

// vault is a Secret that holds compressed records. They may quote any object, so a ConfigMap will not do.
type vault struct {
	// stored has no resourceVersion while the Secret does not exist.
	stored object.Object
	packed []byte
}

func (h Home) emptyVault(name string) vault { return vault{stored: h.blank(kube.Secrets, name)} }

func (h Home) readVault(ctx context.Context, client *kube.Client, name string) (vault, error) {
	item, err := client.Get(ctx, kube.Secrets, h.Namespace, name)
	if err != nil || !item.Exists() {
		return h.emptyVault(name), err
	}
	return parseVault(item.Object)
}

func parseVault(secret object.Object) (vault, error) {
	number, _ := base64.StdEncoding.DecodeString(secret.Text("data", formatKey))
	packed, _ := base64.StdEncoding.DecodeString(secret.Text("data", recordKey))
	return vault{secret, packed}, checkFormat(secret, string(number))
}

func (v *vault) exists() bool { return v.stored.ResourceVersion() != "" }

// write replaces the content. A conflict is our own lost answer if the Secret already holds that content.
func (v *vault) write(ctx context.Context, client *kube.Client, packed []byte) error {
	encode := base64.StdEncoding.EncodeToString
	next := v.stored.With(object.Keys("data", formatKey), encode([]byte(strconv.Itoa(format)))).With(object.Keys("data", recordKey), encode(packed))
	written, err := put(ctx, client, kube.Secrets, next)
	if kube.IsConflict(err) {
		if written, err = client.Get(ctx, kube.Secrets, v.stored.Namespace(), v.stored.Name()); err == nil && !object.Equal(written.Object["data"], next["data"]) {
			err = fmt.Errorf("someone else wrote it: %w", ErrLockLost)
		}
	}
	if err != nil {
		return fault.Fatal(fmt.Errorf("saving %s: %w", v.stored, err))
	}
	v.stored, v.packed = written.Object, packed
	return nil
}

func (v *vault) remove(ctx context.Context, client *kube.Client) error {
	if !v.exists() {
		return nil
	}
	err := client.Delete(ctx, kube.Secrets, v.stored.Without(object.Keys("metadata", "resourceVersion")), metav1.DeletePropagationBackground, false)
	if err != nil && !kube.IsNotFound(err) {
		return fault.Fatal(fmt.Errorf("removing %s: %w", v.stored, err))
	}
	*v = Home{Namespace: v.stored.Namespace()}.emptyVault(v.stored.Name())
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

func (v *vault) unpack() ([]byte, error) {
	const most = 256 << 20
	reader, err := gzip.NewReader(bytes.NewReader(v.packed))
	if err != nil {
		return nil, v.damaged()
	}
	data, err := io.ReadAll(io.LimitReader(reader, most+1))
	if err != nil || len(data) > most {
		return nil, v.damaged()
	}
	return data, nil
}

// damaged gives no cause, since a decoder's error may quote the content.
func (v *vault) damaged() error {
	return fault.Fatalf("%s is damaged: its %s is not gzipped JSON of the expected form. Restore it, or delete it to give up what it held", v.stored, recordKey)
}
