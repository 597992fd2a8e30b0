package kube

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// ResourceQuotas is read to learn whether an object could be created again.
var ResourceQuotas = Resource{APIVersion: "v1", Kind: "ResourceQuota", Plural: "resourcequotas", Namespaced: true}

// Amounts holds a quantity for each resource that a quota names.
type Amounts map[string]resource.Quantity

// Quota is the state of a ResourceQuota, and what one create asks of it.
type Quota struct {
	Name                  string
	Requested, Used, Hard Amounts
}

var exceeded = regexp.MustCompile(`exceeded quota: ([^,\s]+)(?:, requested: (\S+), used: (\S+), limited: (\S+))?`)

// ExceededQuota returns what the server's refusal in err says of the first quota that a create would exceed.
func ExceededQuota(err error) (_ Quota, found bool) {
	match := exceeded.FindStringSubmatch(answer(err).status.Message)
	if match == nil {
		return Quota{}, false
	}
	amounts := func(text string) Amounts {
		parsed := Amounts{}
		for pair := range strings.SplitSeq(text, ",") {
			name, value, _ := strings.Cut(pair, "=")
			if quantity, err := resource.ParseQuantity(value); err == nil {
				parsed[name] = quantity
			}
		}
		return parsed
	}
	return Quota{match[1], amounts(match[2]), amounts(match[3]), amounts(match[4])}, true
}
