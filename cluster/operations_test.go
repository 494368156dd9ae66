// SPDX-License-Identifier: BSD-3-Clause

// What an operator does to a cluster, and what befalls one.

package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
	c := r.newCaller(0)
	c.patience = 20 * time.Second
	if _, err := c.askFrom(alone.clients, []string{"FLUSHALL"}); !errors.Is(err, errNoEffect) {
		t.Errorf("FLUSHALL gives %v", err)
	}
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

	r.refuses("HOST:PORT", "join", "127.0.0.1")
	r.refuses("its --clients", "join", r.hosts[3].clients)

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
	if size := must(os.Stat(filepath.Join(last.folder, "shard0/device"))).Size(); size != 256<<20 {
		t.Errorf("its file has now %d bytes", size)
	}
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

func (r *rig) fill(commands ...[]string) {
	r.Helper()
	c := r.newCaller(0)
	c.patience = time.Minute
	if reply := must(c.ask(commands...)); !strings.HasPrefix(string(reply), "-OOM") {
		r.Fatalf("a shard of 256 MiB still says %q", reply)
	}
	r.operate("status")
}

func (r *rig) awaitRoom() {
	r.Helper()
	r.eventually(func() error {
		if reply := r.newCaller(0).insist("SET", "again", ""); reply != "+OK\r\n" {
			return fmt.Errorf("it still says %q", reply)
		}
		return nil
	})
}

func TestAFullShardRefusesWritesUntilKeysAreDeletedOrExpire(t *testing.T) {
	r := newRig(t, "", 3, 1)
	var inflating, copying [][]string
	for i := range 40 {
		inflating = append(inflating, []string{"SETRANGE", fmt.Sprint("{a}", i), "8000000", "x"})
		copying = append(copying, []string{"COPY", "{a}0", fmt.Sprint("{a}copy", i)})
	}
	r.fill(inflating...)
	r.expect("-OOM", "SET", "small", "")
	r.expect(":9", "DEL", "{a}1", "{a}2", "{a}3", "{a}4", "{a}5", "{a}6", "{a}7", "{a}8", "{a}9")
	r.awaitRoom()

	r = newRig(t, "", 3, 1)
	r.expect(":8000001", inflating[0]...)
	r.expect(":1", "PEXPIRE", "{a}0", "12000")
	r.fill(copying...)
	// The value that PEXPIRE has replaced counts until then.
	time.Sleep(2 * time.Second)
	r.fill(copying...)
	r.awaitRoom()
	r.expect(":1\r\n", "DBSIZE")
}

func TestLargeRepliesAreBoundedAndTheSameOnAllReplicas(t *testing.T) {
	r := newRig(t, "", 3, 1)
	r.expect("+OK", "SET", "{a}large", strings.Repeat("x", 1<<20))
	c := r.newCaller(0)
	c.patience = time.Minute
	many := func(count int) []string {
		return append([]string{"MGET"}, slices.Repeat([]string{"{a}large"}, count)...)
	}
	// Followers send this with the GETEX, and the leader alone.
	for count, wanted := range map[int]string{127: "*2", 128: "-ERR"} {
		r.expect("$1048576", "GETEX", "{a}large")
		if reply := must(c.ask([]string{"MULTI"}, many(count), []string{"INCR", "{a}count"}, []string{"EXEC"})); !strings.HasPrefix(string(reply), wanted) {
			t.Errorf("%d MiB give %.100q", count, reply)
		}
	}
	r.expect(bulk("1"), "GET", "{a}count")
	r.compareReplicas()
	if _, err := c.ask(slices.Repeat([][]string{{"MGET", "{a}large", "{a}large"}}, 130)...); err == nil || !strings.Contains(err.Error(), "over 256 MiB") {
		t.Errorf("260 MiB give %v", err)
	}
}

func TestTimeGoesOnAfterALeaderWhoseClockWasAhead(t *testing.T) {
	ahead := uint64(time.Now().Add(24 * time.Hour).UnixMilli())
	m := &machine{at: position{timeMs: ahead}, tickedAt: time.Now().Add(-160 * time.Second)}
	if passed := (m.nowMs() - ahead) / 10000; passed != 15 {
		t.Errorf("160 s have become %d0", passed)
	}
}
