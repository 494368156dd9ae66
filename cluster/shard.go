// SPDX-License-Identifier: BSD-3-Clause

// A node's part in one shard: its folder, and a replica that is started again whenever it fails.
//
// A replica that has lost its store or its log has forgotten what it promised. So it never comes
// back as itself: each has an incarnation, which is part of its address, and a new one joins anew.

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

const (
	keptBytesMax = 512 << 20
	// For one of Raft's calls, which may carry 256 MiB.
	raftPatience = 20 * time.Second
)

var errStoreLost = errors.New("its store has lost what the log no longer has")

type shard struct {
	node        *node
	number      int
	folder      string
	incarnation string
	store       *store
	streams     atomic.Pointer[streams]
	// Nil while it is out, and then there is a problem.
	replica atomic.Pointer[replica]
	problem atomic.Pointer[string]
	info    atomic.Pointer[storeInfo]
	stop    context.CancelFunc
	running sync.WaitGroup
}

func (n *node) shardFolder(number int) string {
	return filepath.Join(n.folder, fmt.Sprintf("shard%d", number))
}

func (n *node) loadShard(number int) (*shard, error) {
	s := &shard{node: n, number: number, folder: n.shardFolder(number)}
	text, err := os.ReadFile(filepath.Join(s.folder, "incarnation"))
	s.incarnation = string(text)
	s.store = n.storeOf(number, s.folder, s.incarnation)
	return s, err
}

func (n *node) makeShard(number int) (*shard, error) {
	folder := n.shardFolder(number)
	if exists(folder) {
		if err := setAside(folder); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(os.Mkdir(folder, 0o700), syncFolderOf(folder)); err != nil {
		return nil, err
	}
	logs, err := openLog(folder)
	if err != nil {
		return nil, err
	}
	logs.Close()
	if err := writeDurably(filepath.Join(folder, "incarnation"), []byte(rand.Text()[:10])); err != nil {
		return nil, err
	}
	return n.loadShard(number)
}

// It may be all that is left of something.
func setAside(folder string) error {
	aside := fmt.Sprintf("%s.lost-%d", folder, time.Now().UnixMilli())
	log.Printf("%s is kept as %s; remove that once the shard is whole", folder, aside)
	return errors.Join(os.Rename(folder, aside), syncFolderOf(folder))
}

func openLog(folder string) (*raftboltdb.BoltStore, error) {
	options := &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
	return raftboltdb.New(raftboltdb.Options{Path: filepath.Join(folder, "raft.db"), BoltOptions: options})
}

// Its address is its id too.
func (s *shard) self() raft.Server {
	id := fmt.Sprintf("%s/%d/%s", s.node.address, s.number, s.incarnation)
	return raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(id)}
}

func nodeOf[T ~string](id T) string {
	address, _, _ := strings.Cut(string(id), "/")
	return address
}

func (s *shard) config() *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = s.self().ID
	config.Logger = hclog.New(&hclog.LoggerOptions{Name: fmt.Sprint("shard", s.number), Level: hclog.Warn})
	config.HeartbeatTimeout, config.ElectionTimeout = 700*time.Millisecond, 700*time.Millisecond
	config.LeaderLeaseTimeout = config.HeartbeatTimeout
	config.NoSnapshotRestoreOnStart = true
	config.ShutdownOnRemove = false
	// A snapshot costs one sync, and an entry may be a megabyte.
	config.SnapshotInterval = 2 * time.Second
	config.SnapshotThreshold, config.TrailingLogs = s.node.keptEntries/4+1, s.node.keptEntries
	config.MaxAppendEntries = 8
	return config
}

// What a Raft is made of.
type parts struct {
	machine   *machine
	log       *raftboltdb.BoltStore
	snapshots *snapshots
	transport *raft.NetworkTransport
}

// Opens them, lends them to `use`, and closes them.
func (s *shard) withParts(fail func(error), use func(*parts) error) (err error) {
	p := &parts{machine: &machine{store: s.store, fail: fail, tickedAt: time.Now()}, snapshots: &snapshots{store: s.store}}
	if !exists(filepath.Join(s.folder, "raft.db")) {
		return errStoreLost
	}
	if err = s.store.open(s.node.shardBytes, s.node.cluster.Load().BufferMiB); err != nil {
		return err
	}
	defer s.store.close()
	if p.machine.at, err = s.store.position(0); err != nil {
		return err
	}
	if p.machine.pipeline, err = s.store.connect(); err != nil {
		return err
	}
	defer p.machine.pipeline.Close()
	if p.snapshots.FileSnapshotStore, err = raft.NewFileSnapshotStoreWithLogger(s.folder, 1, s.config().Logger); err != nil {
		return err
	}
	if intact, err := p.snapshots.catchUp(p.machine); err != nil {
		return err
	} else if !intact {
		return errStoreLost
	}
	if p.log, err = openLog(s.folder); err != nil {
		return err
	}
	defer p.log.Close()
	if last, err := p.log.LastIndex(); err != nil {
		return err
	} else if all, _ := p.snapshots.List(); last == 0 && len(all) == 0 && p.machine.at.index > 0 {
		return fmt.Errorf("bdev %s holds the store of another replica: erase that", s.store.bdev)
	}
	p.machine.taken = p.machine.at.index
	p.machine.flush()
	s.streams.Store(newStreams(s.node.peers, s.self().Address))
	p.transport = raft.NewNetworkTransportWithLogger(s.streams.Load(), 3, raftPatience, s.config().Logger)
	defer p.transport.Close()
	return use(p)
}

// Until it fails or is stopped. The first replica of a new shard `founds` it.
func (s *shard) serve(stopped context.Context, founds bool) error {
	serving, fail := context.WithCancelCause(stopped)
	defer fail(nil)
	return s.withParts(fail, func(p *parts) error {
		cache, _ := raft.NewLogCache(16, p.log)
		instance, err := raft.NewRaft(s.config(), p.machine, cache, p.log, p.snapshots, p.transport)
		if err != nil {
			return err
		}
		if founds {
			instance.BootstrapCluster(raft.Configuration{Servers: []raft.Server{s.self()}}).Error()
		}
		r := &replica{raft: instance, machine: p.machine, context: serving, requests: make(chan *request)}
		s.replica.Store(r)
		go r.propose()
		for serving.Err() == nil {
			if err := errors.Join(s.watchStore(r), s.limitLog(r, p)); err != nil {
				fail(err)
			}
			if r.leads() {
				go s.repair(r)
			}
			// A store that is stuck must not hold up this loop.
			go p.machine.flush()
			pause(serving, gossipInterval)
		}
		s.replica.Store(nil)
		p.machine.pipeline.Close()
		return errors.Join(context.Cause(serving), instance.Shutdown().Error())
	})
}

// An idle replica would not notice that its daemon has gone, and a busy one that it is stuck.
func (s *shard) watchStore(r *replica) error {
	info, err := s.store.info()
	if err != nil {
		return err
	}
	if s.info.Store(info); info.State != "online" {
		return fmt.Errorf("its store is %s: %s", info.State, info.Reason)
	}
	if !s.isFull() {
		return nil
	}
	// Records expire in a store only with the time that is synced, and a delete counts as room
	// only once it has left the buffer.
	go r.run(&request{commands: appendCommand(nil, "KSYNC"), count: 1, writes: true})
	return s.store.call("lwckv_flush", params{}, nil)
}

func (s *shard) isFull() bool {
	info := s.info.Load()
	return info != nil && info.room() < 0
}

// A follower that gets a snapshot needs all entries since, or under load it would need the next.
func (s *shard) limitLog(r *replica, p *parts) error {
	config := r.raft.ReloadableConfig()
	kept := min(s.node.keptEntries, uint64(keptBytesMax/max(p.machine.meanBytes.Load(), 1)))
	if config.SnapshotThreshold, config.TrailingLogs = kept/4+1, kept; p.snapshots.isFollowed() {
		config.TrailingLogs = math.MaxInt64
	}
	if config == r.raft.ReloadableConfig() {
		return nil
	}
	return r.raft.ReloadConfig(config)
}

func (s *shard) start(founds bool) {
	stopped, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.running.Go(func() {
		for {
			err := s.serve(stopped, founds)
			if stopped.Err() != nil {
				return
			}
			problem := err.Error()
			if before := s.problem.Swap(&problem); before == nil || *before != problem {
				log.Printf("shard %d is out: %s", s.number, problem)
			}
			if errors.Is(err, errStoreLost) && setAside(s.folder) == nil {
				s.node.shards[s.number].CompareAndSwap(s, nil)
				return
			}
			pause(stopped, time.Second)
		}
	})
}

func (s *shard) halt() {
	s.stop()
	s.running.Wait()
}

// Of one that is no member any more.
func (s *shard) destroy() error {
	s.halt()
	if s.store.bdev != s.store.name && s.store.open(0, s.node.cluster.Load().BufferMiB) == nil {
		s.store.call("lwckv_delete_store", params{}, nil)
		s.store.close()
	}
	// Without this file it is no replica, however far the rest comes.
	return errors.Join(os.Remove(filepath.Join(s.folder, "incarnation")), os.RemoveAll(s.folder))
}

func pause(until context.Context, length time.Duration) {
	select {
	case <-until.Done():
	case <-time.After(length):
	}
}
