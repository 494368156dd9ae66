// SPDX-License-Identifier: BSD-3-Clause

package main

import (
	"os/exec"
	"strings"
	"testing"
)

// Both are of a cluster of one node. It was killed right after its last write.
func TestWhatAReleaseHasStoredOpens(t *testing.T) {
	const frozen = "../test/frozen/cluster-1/"
	r := newHosts(t, "", 1, 2)
	h := r.hosts[0]
	h.wipe()
	if text, err := exec.Command("tar", "--no-same-owner", "-xf", frozen+"node.tar.xz", "-C", r.folder).CombinedOutput(); err != nil {
		t.Fatal(string(text))
	}
	// It dials nobody, so the address is only its name.
	relay := h.address
	h.address = "127.0.0.1:17001"
	h.start()
	h.address = relay
	check := func() {
		r.expect(bulk("300"), "GET", "count")
		r.expect(bulk(strings.Repeat("x", 20000)), "GET", "large")
		r.expect(":9000000000000\r\n", "PEXPIRETIME", "lease")
		r.expect(":3\r\n", "DBSIZE")
	}
	check()

	h.wipe()
	h.start()
	h.awaitServing()
	r.operate("init", "--shards", "1", "--replicas", "1", h.address)
	r.operate("restore", frozen+"backup")
	check()
}
