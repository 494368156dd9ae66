// SPDX-License-Identifier: BSD-3-Clause

// Histories of clients under faults, checked by Porcupine.

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// A group has two keys in one slot. Each value is written once.
type state struct {
	text  string
	count int
}

type operation struct {
	kind            string
	group           int
	value, expected string
}

func (o operation) commands() [][]string {
	text, count := fmt.Sprintf("{%d}text", o.group), fmt.Sprintf("{%d}count", o.group)
	return map[string][][]string{
		"get": {{"GET", text}}, "both": {{"MGET", text, count}}, "set": {{"SET", text, o.value}}, "incr": {{"INCR", count}},
		"multi": {{"MULTI"}, {"GET", text}, {"SET", text, o.value}, {"INCR", count}, {"EXEC"}},
		"watch": {{"WATCH", text}, {"GET", text}}, "swap": {{"MULTI"}, {"SET", text, o.value}, {"EXEC"}},
	}[o.kind]
}

// Returns the right reply too.
func (s state) after(o operation) (state, string) {
	text, count, next := string(nullReply), string(nullReply), fmt.Sprintf(":%d\r\n", s.count+1)
	if s.text != "" {
		text = bulk(s.text)
	}
	if s.count > 0 {
		count = bulk(strconv.Itoa(s.count))
	}
	switch {
	case o.kind == "get":
		return s, text
	case o.kind == "both":
		return s, "*2\r\n" + text + count
	case o.kind == "set":
		return state{o.value, s.count}, "+OK\r\n"
	case o.kind == "incr":
		return state{s.text, s.count + 1}, next
	case o.kind == "multi":
		return state{o.value, s.count + 1}, "*3\r\n" + text + "+OK\r\n" + next
	case o.expected == text:
		return state{o.value, s.count}, "*1\r\n+OK\r\n"
	}
	return s, "*-1\r\n"
}

var model = porcupine.Model{
	Partition: func(all []porcupine.Operation) [][]porcupine.Operation {
		groups := map[int][]porcupine.Operation{}
		for _, each := range all {
			group := each.Input.(operation).group
			groups[group] = append(groups[group], each)
		}
		return slices.Collect(maps.Values(groups))
	},
	Init: func() any { return state{} },
	Step: func(before, given, reply any) (bool, any) {
		next, right := before.(state).after(given.(operation))
		return reply == nil || reply == right, next
	},
}

const (
	groupsAtOnce = 6
	// A write with no answer may take effect at any later time. Few of those must share a group.
	triesEachGroup = 100
)

type history struct {
	sync.Mutex
	operations      []porcupine.Operation
	began           time.Time
	tries, answered atomic.Int64
}

func (h *history) record(o operation, run func(...[]string) ([]byte, error)) error {
	entry := porcupine.Operation{Input: o, Call: int64(time.Since(h.began)), Return: math.MaxInt64}
	reply, err := run(o.commands()...)
	if string(reply) == "*-1\r\n" {
		// The key may have changed between the WATCH and the GET.
		err = errNoEffect
	}
	if err == nil {
		entry.Output, entry.Return = string(reply), int64(time.Since(h.began))
		h.answered.Add(1)
	} else if errors.Is(err, errNoEffect) || o.kind == "get" || o.kind == "both" {
		return err
	}
	h.Lock()
	defer h.Unlock()
	h.operations = append(h.operations, entry)
	return err
}

func (h *history) step(c *caller) error {
	try := int(h.tries.Add(1))
	o := operation{group: try/triesEachGroup + c.random.IntN(groupsAtOnce), value: strconv.Itoa(try)}
	switch o.kind = []string{"get", "get", "both", "set", "incr", "multi", "watch", "expire"}[c.random.IntN(8)]; o.kind {
	case "expire":
		// What these leave depends on whether the key had expired, on which replicas must agree.
		key, lifetime := fmt.Sprint("brief", c.random.IntN(50)), strconv.Itoa(1<<c.random.IntN(13))
		_, err := c.ask([]string{"APPEND", "{" + key + "}", "x"}, []string{"PEXPIRE", "{" + key + "}", lifetime, "NX"},
			[]string{"COPY", "{" + key + "}", "{" + key + "}" + o.value}, []string{"PEXPIRE", "{" + key + "}" + o.value, "9000000"})
		return err
	case "watch":
		// A connection of its own, on which the WATCH is known to stand until the EXEC.
		own := c.rig.newCaller(uint64(try))
		defer own.close()
		if _, err := own.ask(o.commands()[0]); err != nil {
			return err
		}
		replies, err := own.on(own.address, o.commands()[1])
		if err != nil || replies[0][0] == '-' {
			return err
		}
		o.kind, o.expected = "swap", string(replies[0])
		return h.record(o, own.askSame)
	}
	return h.record(o, c.ask)
}

// Runs clients while `meanwhile` does, and then reads every key that they wrote.
func recordHistory(r *rig, meanwhile func(*history)) (*history, porcupine.CheckResult) {
	h := &history{began: time.Now()}
	var over atomic.Bool
	var clients sync.WaitGroup
	for seed := range uint64(8) {
		clients.Go(func() {
			for c := r.newCaller(seed); !over.Load(); {
				if h.step(c) != nil {
					time.Sleep(20 * time.Millisecond)
				}
			}
		})
	}
	func() {
		defer clients.Wait()
		defer over.Store(true)
		meanwhile(h)
	}()
	last := r.newCaller(0)
	for group := range int(h.tries.Load())/triesEachGroup + groupsAtOnce {
		r.eventually(func() error { return h.record(operation{kind: "both", group: group}, last.ask) })
	}
	return h, porcupine.CheckOperationsTimeout(model, h.operations, 5*time.Minute)
}

func pauseProcess(process *exec.Cmd, length time.Duration) {
	process.Process.Signal(syscall.SIGSTOP)
	time.Sleep(length)
	process.Process.Signal(syscall.SIGCONT)
}

func (h *host) cut(length time.Duration) {
	h.isCut.Store(true)
	time.Sleep(length)
	h.isCut.Store(false)
}

var faults = []struct {
	name   string
	strike func(h *host, length time.Duration)
}{
	{"a node is killed", func(h *host, length time.Duration) { kill(&h.node); time.Sleep(length) }},
	{"a daemon is killed", func(h *host, length time.Duration) { kill(&h.daemon); time.Sleep(length) }},
	{"a node pauses", func(h *host, length time.Duration) { pauseProcess(h.node, length) }},
	{"a daemon pauses", func(h *host, length time.Duration) { pauseProcess(h.daemon, length) }},
	{"a node is cut off", (*host).cut},
	{"a drive is wiped", func(h *host, _ time.Duration) { h.wipe() }},
	{"all are killed", func(h *host, _ time.Duration) {
		for _, each := range h.rig.hosts {
			kill(&each.daemon)
			kill(&each.node)
		}
	}},
	{"a node leaves and joins", func(h *host, _ time.Duration) {
		h.rig.operate("remove", h.address)
		h.wipe()
		h.start()
		h.awaitServing()
		h.rig.operate("join", h.address)
	}},
}

func TestHistoriesUnderFaultsAreLinearizableAndReplicasEqual(t *testing.T) {
	count, operations, seed := len(faults), int64(3000), uint64(1)
	if isLong {
		count, operations, seed = 100, 100_000, uint64(time.Now().Unix())
	}
	r, random := newRig(t, "", 4, 3), rand.New(rand.NewPCG(seed, 0))
	r.operate("join", r.hosts[3].address)
	h, result := recordHistory(r, func(h *history) {
		for i := range count {
			fault, victim := faults[i%len(faults)], r.hosts[random.IntN(len(r.hosts))]
			if random.IntN(3) > 0 {
				victim = r.leader(random.IntN(r.shards))
			}
			t.Logf("seed %d, %.0f s: %s, %s", seed, time.Since(h.began).Seconds(), fault.name, filepath.Base(victim.folder))
			fault.strike(victim, time.Duration(500+random.IntN(3000))*time.Millisecond)
			for _, each := range r.hosts {
				each.start()
			}
			victim.awaitServing()
			r.awaitWhole()
			r.eventually(func() error {
				if h.answered.Load()*int64(count) < operations*int64(i+1) {
					return errors.New("the clients do not get on")
				}
				return nil
			})
		}
	})
	if result != porcupine.Ok {
		t.Fatalf("Porcupine says %s", result)
	}
	records, expiring := r.compareReplicas()
	t.Logf("%d answered and %d unanswered operations, %d faults; %d records, of which %d expire",
		h.answered.Load(), int64(len(h.operations))-h.answered.Load(), count, records, expiring)
	if expiring == 0 {
		t.Fatal("no key has a lifetime")
	}
}

func TestReadsFromAFollowerAreCaught(t *testing.T) {
	const place = "func (r *replica) submit(q *request) {\n"
	const mutation = `if r != nil && !q.writes && !r.leads() {
		if plain, err := r.machine.store.connect(); err == nil {
			defer plain.Close()
			q.replies, q.err = plain.exchange(q.commands, q.count)
			q.done = make(chan struct{})
			close(q.done)
			return
		}
	}
	`
	folder, source := t.TempDir(), string(must(os.ReadFile("replica.go")))
	if !strings.Contains(source, place) {
		t.Fatal("the mutation has lost its place")
	}
	overlay := must(json.Marshal(params{"Replace": params{"replica.go": folder + "/replica.go"}}))
	os.WriteFile(folder+"/overlay.json", overlay, 0o600)
	os.WriteFile(folder+"/replica.go", []byte(strings.Replace(source, place, place+mutation, 1)), 0o600)
	if text, err := exec.Command("go", "build", "-buildvcs=false", "-overlay", folder+"/overlay.json", "-o", folder+"/mutant", ".").CombinedOutput(); err != nil {
		t.Fatal(string(text))
	}
	r := newRig(t, folder+"/mutant", 3, 1)
	if _, result := recordHistory(r, func(*history) { time.Sleep(2 * time.Second) }); result != porcupine.Illegal {
		t.Fatalf("Porcupine says %s", result)
	}
}
