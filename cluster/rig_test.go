// SPDX-License-Identifier: BSD-3-Clause

// Real nodes and daemons as processes, with a network between them that can be cut.

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var isLong = os.Getenv("LWCKV_LONG") != ""

// The nodes are this program again, so the race detector watches them too.
func TestMain(m *testing.M) {
	if os.Getenv("LWCKV_AS_NODE") != "" {
		main()
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type rig struct {
	*testing.T
	program, folder, password string
	shards                    int
	hosts                     []*host
}

type host struct {
	rig *rig
	// Other nodes reach it through a relay at `address`, and know it by its own IP.
	ip, address, listen, clients string
	folder                       string
	node, daemon                 *exec.Cmd
	isCut                        atomic.Bool
}

var lastPort atomic.Int32

// Below those that the kernel hands out, so that it is still free after a kill.
func freeAddress(ip string) string {
	for {
		address := fmt.Sprintf("%s:%d", ip, 10000+(os.Getpid()*100+int(lastPort.Add(1)))%20000)
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
}

// The first three of the hosts make a cluster.
func newRig(t *testing.T, program string, hosts, shards int) *rig {
	r := newHosts(t, program, hosts, shards)
	r.operate("init", "--shards", fmt.Sprint(shards), "--buffer-mb", "16", r.hosts[0].address, r.hosts[1].address, r.hosts[2].address)
	return r
}

func newHosts(t *testing.T, program string, hosts, shards int) *rig {
	r := &rig{T: t, program: cmp.Or(program, must(os.Executable())), folder: must(os.MkdirTemp("", "lwckv")), shards: shards}
	t.Cleanup(r.end)
	r.operate("secrets", r.folder)
	r.password = must(loadPassword(r.folder))
	for i := range hosts {
		ip := fmt.Sprint("127.0.0.", 11+i)
		r.hosts = append(r.hosts, &host{
			rig: r, ip: ip, address: freeAddress("127.0.0.1"), listen: freeAddress(ip), clients: freeAddress(ip),
			folder: filepath.Join(r.folder, fmt.Sprint("node", i)),
		})
	}
	for _, h := range r.hosts {
		relay := must(net.Listen("tcp", h.address))
		t.Cleanup(func() { relay.Close() })
		go h.relay(relay)
		h.start()
	}
	for _, h := range r.hosts {
		h.awaitServing()
	}
	return r
}

func (r *rig) end() {
	for _, h := range r.hosts {
		kill(&h.node)
		kill(&h.daemon)
	}
	for _, path := range must(filepath.Glob(filepath.Join(r.folder, "*.log"))) {
		text := string(must(os.ReadFile(path)))
		for _, sign := range []string{"DATA RACE", "panic:", "fatal error:", "Sanitizer", "runtime error"} {
			if at := strings.Index(text, sign); at >= 0 {
				r.Errorf("%s: %.3000s", path, text[at:])
			}
		}
	}
	if r.Failed() {
		r.Logf("The logs and stores are kept in %s", r.folder)
	} else {
		os.RemoveAll(r.folder)
	}
}

func (r *rig) command(arguments ...string) *exec.Cmd {
	var addresses []string
	for _, h := range r.hosts {
		addresses = append(addresses, h.address)
	}
	command := exec.Command(r.program, arguments...)
	command.Env = append(os.Environ(), "LWCKV_AS_NODE=1", "GORACE=atexit_sleep_ms=0", "LWCKV_SECRETS="+r.folder,
		"LWCKV_NODE="+strings.Join(addresses[:min(len(addresses), 3)], ","))
	return command
}

func (r *rig) try(arguments ...string) (string, error) {
	text, err := r.command(arguments...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("lwckv_node %s: %w\n%s", arguments[0], err, text)
	}
	return string(text), err
}

func (r *rig) operate(arguments ...string) string {
	r.Helper()
	text, err := r.try(arguments...)
	if err != nil {
		r.Fatal(err)
	}
	return text
}

func (r *rig) refuses(cause string, arguments ...string) {
	r.Helper()
	if text, err := r.try(arguments...); err == nil || !strings.Contains(text, cause) {
		r.Fatalf("%v: no %q in %s", arguments, cause, text)
	}
}

func (r *rig) eventually(try func() error) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil {
			return
		} else if time.Now().After(deadline) {
			r.Fatal(err)
		}
	}
}

func (r *rig) awaitWhole() {
	r.Helper()
	r.eventually(func() error { _, err := r.try("status"); return err })
}

func (r *rig) look() *admin {
	a := &admin{peers: newPeers(must(loadTLS(r.folder)), nil)}
	for _, h := range r.hosts {
		a.seeds = append(a.seeds, h.address)
	}
	r.eventually(a.look)
	return a
}

func (r *rig) leader(shard int) (found *host) {
	r.eventually(func() error {
		leader, err := r.look().leader(shard)
		for _, h := range r.hosts {
			if err == nil && h.address == leader.Address {
				found = h
			}
		}
		return err
	})
	return found
}

// A key in that shard.
func (r *rig) keyIn(shard int) string {
	for i := 0; ; i++ {
		if key := fmt.Sprint("key", i); (&cluster{Shards: r.shards}).shardOf(slotOf([]byte(key))) == shard {
			return key
		}
	}
}

// Returns how many records they hold, and how many of those will expire.
func (r *rig) compareReplicas() (records, expiring int) {
	r.awaitWhole()
	for shard := range r.shards {
		r.newCaller(1).insist("SET", r.keyIn(shard), "last")
		var all [][]record
		var moments []position
		r.eventually(func() error {
			a := r.look()
			all, moments = nil, nil
			leader, err := a.leader(shard)
			if err != nil {
				return err
			}
			for _, member := range leader.Shards[shard].Members {
				body, err := a.peers.open(context.Background(), nodeOf(member.ID), "GET", fmt.Sprintf("/shards/%d/dump?local", shard), nil)
				if err != nil {
					return err
				}
				var found []record
				dump := must(io.ReadAll(body))
				must(readDump(bytes.NewReader(dump), func(each *record) error { found = append(found, *each); return nil }))
				all, moments = append(all, found), append(moments, must(readDumpHead(bytes.NewReader(dump))))
				if moments[0].index != moments[len(moments)-1].index {
					return fmt.Errorf("the replicas of shard %d stay at %v", shard, moments)
				}
			}
			return nil
		})
		if len(all) != 3 || !reflect.DeepEqual(all[0], all[1]) || !reflect.DeepEqual(all[0], all[2]) {
			r.Fatalf("the replicas of shard %d differ at %v", shard, moments)
		}
		for _, each := range all[0] {
			records, expiring = records+1, expiring+int(min(each.ExpiresMs, 1))
		}
	}
	return records, expiring
}

func (h *host) spawn(command *exec.Cmd, log string) *exec.Cmd {
	file := must(os.OpenFile(h.folder+log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer file.Close()
	command.Stdout, command.Stderr = file, file
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return must(command, command.Start())
}

// Whichever of the two does not run.
func (h *host) start() {
	if h.daemon == nil {
		h.daemon = h.spawn(exec.Command(filepath.Join("../build", os.Getenv("LWCKV_VARIANT"), "bin/lwckv_tgt"), "-r", h.folder+".sock",
			"--lcores", fmt.Sprintf("0@(0-%d)", runtime.NumCPU()-1), "--no-huge", "-s", "1024", "--no-pci",
			"--disable-cpumask-locks"), "-daemon.log")
	}
	if h.node == nil {
		// With so few entries kept, a replica that was away needs a snapshot.
		h.node = h.spawn(h.rig.command("serve", "--dir", h.folder, "--daemon", h.folder+".sock", "--address", h.address,
			"--listen", h.listen, "--clients", h.clients, "--shard-mb", "256", "--kept-entries", "64"), ".log")
	}
}

func (h *host) awaitServing() {
	h.rig.eventually(func() error { _, err := h.rig.newCaller(0).on(h.clients, []string{"PING"}); return err })
}

func kill(process **exec.Cmd) {
	if *process != nil {
		(*process).Process.Kill()
		(*process).Wait()
		*process = nil
	}
}

// As with a new drive.
func (h *host) wipe() {
	kill(&h.node)
	kill(&h.daemon)
	os.RemoveAll(h.folder)
}

func (h *host) relay(listener net.Listener) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		far, err := net.Dial("tcp", h.listen)
		if err != nil {
			near.Close()
			continue
		}
		isCut := func() bool { return false }
		for _, from := range h.rig.hosts {
			if strings.HasPrefix(near.RemoteAddr().String(), from.ip+":") {
				isCut = func() bool { return from.isCut.Load() != h.isCut.Load() }
			}
		}
		go pass(near, far, isCut)
		go pass(far, near, isCut)
	}
}

// As over TCP, what was sent during a cut arrives after it.
func pass(from, to net.Conn, isCut func() bool) {
	defer to.Close()
	for data := make([]byte, readBytes); ; {
		size, err := from.Read(data)
		for isCut() {
			time.Sleep(10 * time.Millisecond)
		}
		if _, err2 := to.Write(data[:size]); err != nil || err2 != nil {
			return
		}
	}
}
