// Package sidecar waits for the proxies beside a Job's container, and tells them to quit so that the Job
// can complete.
package sidecar

import (
	"cmp"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/upgrade/upgrade/internal/fault"
)

// PodInfoDir is where a Job mounts its own annotations and labels, in files of those names.
const PodInfoDir = "/etc/podinfo"

// Settings say which sidecars there are. The zero value detects them from the downward API alone.
type Settings struct {
	// Kind is auto, none, or names from Kinds with commas between them.
	Kind string
	// ReadyURL and QuitURL replace those of the sidecar if Kind names just one. Otherwise they describe one more.
	ReadyURL, QuitURL string
	NoWait, NoQuit    bool
	// ByHand says that the command is seldom a Job's, so that a variable alone is no reason for a quit.
	ByHand bool
	// Getenv may be nil.
	Getenv func(string) string
	// PodInfoDir defaults to the constant.
	PodInfoDir string
}

// Kinds returns every value that Settings.Kind may hold.
func Kinds() []string {
	kinds := []string{"auto", "none"}
	for _, p := range protocols {
		kinds = append(kinds, p.name)
	}
	return kinds
}

// pod is what a container can learn of its pod with no network and no permissions.
type pod struct {
	// marks holds annotations and labels alike.
	marks  map[string]string
	getenv func(string) string
}

func readPod(s Settings) pod {
	p := pod{marks: map[string]string{}, getenv: s.Getenv}
	if p.getenv == nil {
		p.getenv = func(string) string { return "" }
	}
	for _, file := range []string{"labels", "annotations"} {
		// Outside a pod, or without the mount, there is nothing to read, and so nothing to detect.
		data, _ := os.ReadFile(filepath.Join(cmp.Or(s.PodInfoDir, PodInfoDir), file))
		for line := range strings.Lines(string(data)) {
			// The kubelet writes key=%q.
			key, quoted, _ := strings.Cut(strings.TrimSpace(line), "=")
			if value, err := strconv.Unquote(quoted); err == nil && key != "" {
				p.marks[key] = value
			}
		}
	}
	return p
}

// Find returns the sidecars that the settings name or the pod shows. It sends nothing: a closed port
// cannot tell a sidecar that is absent from one that has yet to start.
//
// With an error, which is one of usage, it still returns those that it could make out, for Quit.
func Find(s Settings) (Proxies, error) {
	var problem error
	p := readPod(s)
	names := strings.Split(strings.ToLower(strings.ReplaceAll(cmp.Or(s.Kind, "auto"), " ", "")), ",")
	detect := slices.Contains(names, "auto")
	for _, name := range names {
		if !slices.Contains(Kinds(), name) || name == "none" && len(names) > 1 {
			detect = true
			problem = fault.Usagef("--sidecar %q is not known. Use none, or one or more of auto, %s; for any other, "+
				"use --sidecar-ready-url and --sidecar-quit-url", s.Kind, strings.Join(Kinds()[2:], ", "))
		}
	}
	var proxies Proxies
	for _, known := range protocols {
		named := slices.Contains(names, known.name)
		if !named && (!detect || known.injected == nil || !known.injected(p)) {
			continue
		}
		proxy := known.proxy(p)
		// Run by `kubectl exec` in an operator's pod, the program must not stop that pod's proxy.
		if !named && (isLongRunning(p) || s.ByHand && len(p.marks) == 0) {
			proxy.quitURL = ""
		}
		proxies = append(proxies, proxy)
	}

	readyURL, readyErr := checkURL("--sidecar-ready-url", s.ReadyURL)
	quitURL, quitErr := checkURL("--sidecar-quit-url", s.QuitURL)
	if readyURL != "" || quitURL != "" {
		if detect || len(proxies) != 1 {
			proxies = append(proxies, &Proxy{name: "custom", enable: "Check --sidecar-quit-url, which gets a POST"})
		}
		last := proxies[len(proxies)-1]
		if readyURL != "" {
			last.readyURLs = []string{readyURL}
		}
		if quitURL != "" {
			last.quitURL, last.quitMayBeClosed = quitURL, false
		}
	}
	for _, proxy := range proxies {
		proxy.client = newClient()
		if s.NoWait {
			proxy.readyURLs = nil
		}
		if s.NoQuit || proxy.native {
			proxy.quitURL = ""
		}
	}
	return proxies, cmp.Or(problem, readyErr, quitErr)
}

// isLongRunning reports a pod of a Deployment, a StatefulSet or a DaemonSet.
func isLongRunning(p pod) bool { return marked("pod-template-hash", "controller-revision-hash")(p) }

func (known protocol) proxy(p pod) *Proxy {
	proxy := &Proxy{
		name: known.name, quitURL: known.quit.url(p), quitMayBeClosed: known.quitMayBeClosed, enable: known.enable,
		native: known.native != nil && known.native(p), header: http.Header{},
	}
	for _, ready := range known.ready {
		proxy.readyURLs = append(proxy.readyURLs, ready.url(p))
	}
	if known.tokenEnv != "" && p.getenv(known.tokenEnv) != "" {
		proxy.header.Set(known.tokenHeader, p.getenv(known.tokenEnv))
	}
	return proxy
}

func checkURL(flag, text string) (string, error) {
	if text == "" {
		return "", nil
	}
	if parsed, err := url.Parse(text); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return "", fault.Usagef("%s is not an http or https URL. Write it as in http://127.0.0.1:8080/path", flag)
	}
	return text, nil
}
