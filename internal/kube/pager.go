package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/upgrade/upgrade/internal/fault"
)

const (
	// The first page is short because nothing is known yet of the objects' size.
	firstPage   = 16
	longestPage = 1000
	// Pages aim at pageBytes. One that turns out over maxPageBytes is dropped and asked for again, shorter.
	pageBytes    = 4 << 20
	maxPageBytes = 20 << 20
	// maxRestarts bounds how often a list starts again without getting further than before.
	maxRestarts = 8
)

// Query selects objects of one resource.
type Query struct {
	Resource Resource
	// Each of these is empty for "any".
	Namespace, Name, Labels string
	// MetadataOnly leaves out everything else.
	MetadataOnly bool
}

// Pager reads a list one page at a time, in the order of etcd's keys. It is not safe for concurrent use.
type Pager struct {
	client *Client
	query  Query
	limit  int
	token  string

	done               bool
	read, left         int
	furthest, restarts int
	resourceVersion    string
}

// NewPager sends nothing.
func NewPager(client *Client, query Query) *Pager {
	return &Pager{client: client, query: query, limit: firstPage}
}

// Done reports whether the last page has been read.
func (p *Pager) Done() bool { return p.done }

// ResourceVersion is that of the last page read.
func (p *Pager) ResourceVersion() string { return p.resourceVersion }

// Total is the length of the list, or 0 while unknown. The server does not count under a selector.
func (p *Pager) Total() int {
	if !p.done && p.left == 0 {
		return 0
	}
	return p.read + p.left
}

// Next returns the next page, which may be empty though more follow.
// An object can come twice if the server loses the place and offers no way to go on.
func (p *Pager) Next(ctx context.Context) ([]json.RawMessage, error) {
	for {
		body, err := p.client.Do(ctx, p.request())
		switch {
		case err == nil:
			return p.accept(body)
		case errors.Is(err, ErrTooLong):
			p.limit = max(p.limit/8, 1)
		case Code(err) == http.StatusGone && p.restarts == maxRestarts:
			return nil, listError{fault.Retryf("listing %s at %s: the list expired %d times in one place: %w", p.query.Resource.Plural, p.query.Resource.APIVersion, maxRestarts+1, err)}
		case Code(err) == http.StatusGone:
			// etcd compacted the list's revision. The token in the error goes on from the same key at a newer one.
			p.restarts++
			if p.token = Continue(err); p.token == "" {
				p.read = 0
			}
		default:
			return nil, listError{fmt.Errorf("listing %s at %s: %w", p.query.Resource.Plural, p.query.Resource.APIVersion, err)}
		}
	}
}

type listError struct{ error }

func (l listError) Unwrap() error { return l.error }

// IsListError tells a walk that failed to list from one whose visit failed.
func IsListError(err error) bool {
	_, ok := errors.AsType[listError](err)
	return ok
}

func (p *Pager) request() Request {
	query := url.Values{"limit": {strconv.Itoa(p.limit)}}
	if p.token != "" {
		query.Set("continue", p.token)
	}
	if p.query.Labels != "" {
		query.Set("labelSelector", p.query.Labels)
	}
	if p.query.Name != "" {
		query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", p.query.Name).String())
	}
	req := Request{Method: http.MethodGet, Path: p.query.Resource.Path(p.query.Namespace, ""), Query: query, Bulk: true}
	if p.limit > 1 {
		req.MaxBytes = maxPageBytes
	}
	if p.query.MetadataOnly {
		req.Accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
	}
	// A page fails whole when one conversion does, or when all of them take too long. A shorter one may pass.
	req.Retrying = func(err error) {
		if IsConversion(err) || Code(err) == http.StatusGatewayTimeout {
			p.limit = max(p.limit/4, 1)
			query.Set("limit", strconv.Itoa(p.limit))
		}
	}
	return req
}

func (p *Pager) accept(body []byte) ([]json.RawMessage, error) {
	var page struct {
		Metadata *metav1.ListMeta  `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	if err := json.Unmarshal(body, &page); err != nil || page.Metadata == nil {
		return nil, fmt.Errorf("listing %s: the answer is not a whole list", p.query.Resource.Plural)
	}
	p.token, p.resourceVersion, p.done = page.Metadata.Continue, page.Metadata.ResourceVersion, page.Metadata.Continue == ""
	p.read, p.left = p.read+len(page.Items), 0
	if page.Metadata.RemainingItemCount != nil {
		p.left = int(*page.Metadata.RemainingItemCount)
	}
	if p.read > p.furthest {
		p.furthest, p.restarts = p.read, 0
	}
	if len(page.Items) > 0 {
		p.limit = max(min(pageBytes/(len(body)/len(page.Items)), 8*p.limit, longestPage), 1)
	}
	return page.Items, nil
}

// First returns one object that the query selects, if there is any.
func First(ctx context.Context, client *Client, query Query) (Item, error) {
	pager := NewPager(client, query)
	for pager.limit = 1; !pager.Done(); {
		page, err := pager.Next(ctx)
		if err != nil {
			return Item{}, err
		}
		if len(page) > 0 {
			return query.Resource.Item(page[0])
		}
	}
	return Item{}, nil
}

// Each calls visit for every object, one at a time and in order. It is for short lists and cheap visits.
func Each(ctx context.Context, client *Client, query Query, visit func(Item) error) error {
	for pager := NewPager(client, query); !pager.Done(); {
		page, err := pager.Next(ctx)
		if err != nil {
			return err
		}
		for _, raw := range page {
			item, err := query.Resource.Item(raw)
			if err == nil {
				err = visit(item)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
