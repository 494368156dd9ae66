// SPDX-License-Identifier: BSD-3-Clause

// What an operator does to a cluster, and what befalls one.

package main

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func (r *rig) expect(wanted string, words ...string) {
	r.Helper()
	c := r.newCaller(0)
	defer c.close()
	if reply := c.insist(words...); !strings.HasPrefix(reply, wanted) {
		r.Fatalf("%.100v gives %.100q, and not %.100q", words, reply, wanted)
	}
}

func (r *rig) others(h *host) (others []*host) {
	for _, each := range r.hosts {
		if each != h {
			others = append(others, each)
		}
	}
	return others
}

func TestALeaderIsReplacedAndAMinorityAcknowledgesNothing(t *testing.T) {
	r := newRig(t, "", 3, 1)
	r.expect("+OK", "SET", "key", "first")
	dead := r.leader(0)
	kill(&dead.node)
	kill(&dead.daemon)
	died := time.Now()
	r.expect("+OK", "SET", "key", "second")
	if t.Logf("writes resume after %v", time.Since(died)); time.Since(died) > 5*time.Second {
		t.Error("that is over 5 s")
	}
	dead.start()
	r.awaitWhole()

	alone := r.leader(0)
	alone.isCut.Store(true)
	var asking sync.WaitGroup
	for _, words := range [][]string{{"SET", "key", "from the minority"}, {"GET", "key"}} {
		asking.Go(func() {
			c := r.newCaller(0)
			c.patience = 20 * time.Second
			if replies, err := c.on(alone.clients, words); err != nil || replies[0][0] != '-' {
				t.Errorf("%v gives %q, %v", words, replies, err)
			}
		})
	}
	asking.Wait()
	r.expect(bulk("second"), "GET", "key")
	alone.isCut.Store(false)
	r.compareReplicas()
	r.expect(bulk("second"), "GET", "key")
}

func TestAFourthNodeJoinsUnderLoadAndNoWriteFails(t *testing.T) {
	r := newRig(t, "", 4, 4)
	large := strings.Repeat("x", 1<<20)
	for i := range 12 {
		r.expect("+OK", "SET", fmt.Sprint("large", i), large)
	}
	var over atomic.Bool
	var writing sync.WaitGroup
	counts := make([]int, 8)
	for i := range counts {
		writing.Go(func() {
			c := r.newCaller(0)
			for c.address, c.patience = r.hosts[0].clients, 20*time.Second; !over.Load(); counts[i]++ {
				if reply, err := c.askFrom(c.address, []string{"INCR", fmt.Sprintf("{%s}%d", r.keyIn(i%4), i)}); err != nil ||
					string(reply) != fmt.Sprintf(":%d\r\n", counts[i]+1) {
					t.Errorf("write %d gives %q, %v", counts[i]+1, reply, err)
					return
				}
			}
		})
	}
	time.Sleep(3 * time.Second)
	_, err := r.try("join", r.hosts[3].address)
	over.Store(true)
	if writing.Wait(); err != nil {
		t.Fatal(err)
	}
	for i, count := range counts {
		r.expect(bulk(strconv.Itoa(count)), "GET", fmt.Sprintf("{%s}%d", r.keyIn(i%4), i))
	}
	status := strings.Join(strings.Fields(r.operate("status")), " ")
	for _, h := range r.hosts {
		if !strings.Contains(status, h.address+" "+h.clients+" 3 1") {
			t.Errorf("%s has not 3 replicas and 1 leader: %s", h.address, status)
		}
	}
	if records, _ := r.compareReplicas(); records != 12+8+4 {
		t.Errorf("there are %d records", records)
	}

	// A node that is dead for good.
	r.hosts[3].wipe()
	r.refuses("does not answer", "status")
	r.operate("remove", r.hosts[3].address)
	r.refuses("join another first", "remove", r.hosts[0].address)
	r.compareReplicas()
	r.expect(bulk(large), "GET", "large0")
}

func TestABackupGoesIntoAnotherClusterWhichThenLosesItsMajority(t *testing.T) {
	from, saved := newRig(t, "", 3, 2), filepath.Join(t.TempDir(), "backup")
	for i := range 50 {
		from.expect("+OK", "SET", fmt.Sprint("key\r\n\x00", i), fmt.Sprint(i))
	}
	from.expect("+OK", "SET", "lease", "held", "PXAT", "9000000000000")
	from.operate("backup", saved)
	from.refuses("is not empty", "backup", saved)
	from.refuses("has keys", "restore", saved)
	for _, h := range from.hosts {
		h.wipe()
	}

	r, whole := newRig(t, "", 3, 1), must(os.ReadFile(shardFile(saved, 1)))
	for cause, damaged := range map[string][]byte{"cut short": whole[:len(whole)/2], "another backup": must(os.ReadFile(shardFile(saved, 0)))} {
		os.WriteFile(shardFile(saved, 1), damaged, 0o600)
		r.refuses(cause, "restore", saved)
	}
	os.WriteFile(shardFile(saved, 1), whole, 0o600)
	r.operate("restore", saved)

	last := r.leader(0)
	for _, h := range r.others(last) {
		h.wipe()
	}
	recovery := []string{"recover", "0", "--dir", last.folder, "--daemon", last.folder + ".sock", "--accept-data-loss"}
	r.refuses("another node has", recovery...)
	kill(&last.node)
	r.refuses("pass --accept-data-loss", recovery[:6]...)
	r.operate(recovery...)
	for _, h := range r.hosts {
		h.start()
		h.awaitServing()
	}
	for _, h := range r.others(last) {
		r.operate("join", h.address)
	}
	for i := range 50 {
		r.expect(bulk(fmt.Sprint(i)), "GET", fmt.Sprint("key\r\n\x00", i))
	}
	r.expect(":9000000000000\r\n", "PEXPIRETIME", "lease")
	if records, expiring := r.compareReplicas(); records != 52 || expiring != 1 {
		t.Errorf("%d records, of which %d expire", records, expiring)
	}

	// Only who has the secrets gets in.
	foreign := must(loadTLS(r.folder))
	for _, certificates := range [][]tls.Certificate{nil, must(loadTLS(from.folder)).Certificates} {
		foreign.Certificates = certificates
		if _, err := (&admin{peers: newPeers(foreign, nil)}).greet(last.address, greeting{}); err == nil {
			t.Error("a node answers a stranger")
		}
	}
	r.password = from.password
	r.expect("-NOAUTH", "GET", "lease")
}

func TestAFullShardRefusesWritesAndTakesDeletes(t *testing.T) {
	r, noise := newRig(t, "", 3, 1), strings.Repeat("x", 1<<20)
	c, written := r.newCaller(0), 0
	c.patience = 20 * time.Second
	for reply := "+OK\r\n"; !strings.HasPrefix(reply, "-OOM"); written++ {
		if reply = c.insist("SET", fmt.Sprint("large", written), noise); written > 256 {
			t.Fatalf("a shard of 256 MiB still says %q", reply)
		}
	}
	r.operate("status")
	for i := range written / 2 {
		c.insist("DEL", fmt.Sprint("large", i))
	}
	r.eventually(func() error {
		if reply := c.insist("SET", "again", noise); reply != "+OK\r\n" {
			return fmt.Errorf("it still says %q", reply)
		}
		return nil
	})
	r.operate("status")
}
