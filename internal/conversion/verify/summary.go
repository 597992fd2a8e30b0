package verify

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/pkg/report"
)

// tally counts what a check did, so that its report can say what a pass is worth.
type tally struct {
	// noDirect says why the direct route did not run to the end.
	noDirect error
	// passed counts the round trips that got there and back.
	passed map[direction]int

	generated    int
	samples      map[string]bool
	noStatusHost bool
	quickest     time.Duration

	total, listed, live, liveSkipped int
	liveDirect                       map[object.Key]bool
	liveFailures                     int

	// coldCaches are the versions whose watch cache is not ready, for a reason that the server does not give.
	coldCaches []string

	probes, probesRefused, unprobed int
}

// summarize says what was checked and what was not.
func (c *checker) summarize() {
	t := &c.tally
	listed := ""
	if c.server != nil {
		listed = fmt.Sprintf(" Listed %d of %s.", t.listed, fault.Count(t.total, "live object"))
	}
	if t.probes > 0 {
		listed += fmt.Sprintf(" Repeated %s of server-side apply.", fault.Count(t.probes, "kind"))
	}
	switch {
	case len(c.pairs()) == 0:
		c.notef(report.Info, checked, "%s has one version in use, so nothing is converted.%s", c.kind(), listed)
	case c.direct == nil && (c.server == nil || !c.def.HasWebhook()):
		c.notef(report.Info, checked, "%s has no conversion webhook, so the schemas of its versions were compared.%s",
			c.kind(), listed)
	default:
		c.requireRoundTrips()
		c.notef(report.Info, checked, "%s%s%s", c.routes(), listed, c.coverage())
		c.noteSpeed()
	}
	if gaps := c.gaps(); len(gaps) > 0 {
		c.notef(report.Info, notChecked, "not checked for %s: %s", c.kind(), strings.Join(gaps, "; "))
	}
}

// tried lists the conversions on which a route ran.
func (c *checker) tried() []direction {
	if c.direct != nil {
		return c.pairs()
	}
	return c.serverPairs()
}

// requireRoundTrips fails a check in which no object made some round trip, unless an error already says why.
func (c *checker) requireRoundTrips() {
	if c.errors() > 0 {
		return
	}
	for _, way := range c.tried() {
		if c.tally.passed[way] > 0 {
			continue
		}
		why := "no object could be generated that passes the schema's rules"
		if err := c.source(way.from).rejection; err != nil {
			why = "generated objects were rejected: " + err.Error()
		}
		c.notef(report.Error, nothingChecked,
			"no %s got from %s to %s and back, so nothing is known of that conversion (%s). "+
				"If it should refuse these, give a valid %[2]s object as a sample", c.kind(), way.from, way.to, why)
	}
	if len(c.tried()) == 0 {
		c.notef(report.Warning, nothingChecked, "%s may still be stored in %s, which is not served, "+
			"so only a direct call can check its conversion. Forward the webhook's port and pass --webhook-url",
			c.kind(), strings.Join(c.def.OldStored(), " and "))
	}
}

func (c *checker) routes() string {
	t := &c.tally
	var routes []string
	if c.direct != nil {
		routes = append(routes, "directly ("+c.direct.hook.String()+")")
	}
	if c.server != nil {
		routes = append(routes, "through the API server")
	}
	text := fmt.Sprintf("checked %s %s, with %s and %s.", c.kind(), strings.Join(routes, " and "),
		fault.Count(t.generated, "generated object"), fault.Count(len(t.samples), "sample"))
	if c.server != nil {
		text += fmt.Sprintf(" %s went through the API server", fault.Count(t.live, "live object"))
		if c.direct != nil {
			text += fmt.Sprintf(", and %d directly", len(t.liveDirect))
		}
		text += "."
	}
	return text
}

// coverage gives the share of each schema that generated objects exercised, and notes what they missed.
func (c *checker) coverage() string {
	var shares []string
	for _, version := range c.def.Spec.Versions {
		if !slices.ContainsFunc(c.tried(), func(way direction) bool { return way.from == version.Name }) {
			continue
		}
		source := c.source(version.Name)
		found := source.Coverage(source.exercised)
		done := found.Fields - len(found.Missed) - len(found.Free)
		shares = append(shares, fmt.Sprintf("%d of %d at %s (%d%%)", done, found.Fields, version.Name, 100*done/max(found.Fields, 1)))

		if free := slices.DeleteFunc(found.Free, func(field string) bool { return source.sampled[field] }); len(free) > 0 {
			c.notef(report.Info, notExercised, "the schema of %s %s does not describe what is below %s, so no generated object shows "+
				"that the webhook keeps it. Give a sample that has what users put there", c.kind(), version.Name, someOf(free))
		}
		missed := slices.Concat(found.Missed, found.Values)
		if c.statusUnseen() {
			missed = slices.DeleteFunc(missed, func(field string) bool { return strings.HasPrefix(field, ".status") })
		}
		if len(missed) == 0 || errors.Is(source.rejection, errRecorded) {
			continue
		}
		severity, why := report.Info, "The schema's rules rejected them"
		if len(missed)-len(found.Values) > done {
			severity = report.Warning
		}
		if source.rejection != nil {
			why = "The first rejection: " + fault.Cut(source.rejection.Error(), 300)
		}
		c.notef(severity, notExercised, "no generated %s %s was accepted with %s. %s. Give a sample that has them",
			c.kind(), version.Name, someOf(missed), why)
	}
	if len(shares) == 0 {
		return ""
	}
	return " Fields exercised: " + strings.Join(shares, ", ") + "."
}

func someOf(fields []string) string {
	const named = 5
	names := strings.Join(fields[:min(len(fields), named)], ", ")
	if len(fields) > named {
		names += fmt.Sprintf(" and %d more", len(fields)-named)
	}
	return names
}

func (c *checker) statusUnseen() bool { return c.direct == nil && c.tally.noStatusHost }

func (c *checker) gaps() []string {
	t := &c.tally
	var gaps []string
	if t.noDirect != nil {
		gaps = append(gaps, fmt.Sprintf("trips that start at %s or do not pass through it, most partial objects, batches and the certificate's expiry, "+
			"as %s (forward its port and pass --webhook-url)", c.def.Storage(), t.noDirect))
	}
	if c.statusUnseen() {
		gaps = append(gaps, "status, as a dry-run can write it only to a live object")
	}
	if t.liveSkipped > 0 {
		gaps = append(gaps, fault.Count(t.liveSkipped, "live object")+" that kept changing, or whose dry-run was refused")
	}
	if len(t.coldCaches) > 0 {
		gaps = append(gaps, fmt.Sprintf("why the API server's cache at %s is not ready (it may be filling; if not, raise --live to find the object that fails it)",
			strings.Join(t.coldCaches, " and ")))
	}
	if t.probesRefused > 0 {
		gaps = append(gaps, fault.Count(t.probesRefused, "kind")+" of server-side apply that validation or admission refused")
	}
	if t.unprobed > 0 {
		gaps = append(gaps, "server-side apply on "+fault.Count(t.unprobed, "object")+" with yet other managers")
	}
	return gaps
}

func (c *checker) noteSpeed() {
	// The API server gives a call 30 s, and makes several for one write and one for each object of a list.
	slow, took := 10*time.Second, c.tally.quickest
	if route := c.direct; route != nil {
		slow, took = route.hook.Timeout/3, route.slowest
	}
	if took > slow {
		c.notef(report.Warning, webhookSlow, "converting %s took %s. "+
			"The API server waits 30s for a call, and a write makes several. "+
			"Take network calls out of the conversion, or give its pods more CPU",
			a(c.kind()), took.Round(100*time.Millisecond))
	}
	if c.server == nil {
		return
	}
	if cause := c.server.flaky.Load(); cause != nil {
		c.notef(report.Warning, webhookFlaky, "the webhook failed on %s and then converted it: %s. "+
			"A write that meets such a failure can erase managedFields. "+
			"Look for a pod that restarts or is of another release", a(c.kind()), cause.Cause)
	}
}
