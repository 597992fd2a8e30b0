package kube

import (
	"testing"
	"time"
)

func TestWaitsGrowExponentiallyWithJitterUpToACap(t *testing.T) {
	first, second, same := newBackOff(), newBackOff(), 0
	const tries = 20
	mean := 50 * time.Millisecond
	for try := range tries {
		pause := first.NextBackOff()
		if pause < mean/2-time.Millisecond || pause > mean*3/2+time.Millisecond {
			t.Errorf("wait %d is %s, want %s give or take a half", try, pause, mean)
		}
		if pause == second.NextBackOff() {
			same++
		}
		mean = min(mean*16/10, 3*time.Second)
	}
	if same == tries {
		t.Error("two clients wait in step")
	}
}
