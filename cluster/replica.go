// SPDX-License-Identifier: BSD-3-Clause

// One member of a shard, while it runs: its Raft, and the way of requests into the log.

package main

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	entryBytes     = 1 << 20
	gatherPatience = 2 * time.Millisecond
	// A deposed leader waits so long to see whether its last entry comes through after all.
	outcomePatience = 3 * time.Second
	// A leader takes no write that needs room above this share of its capacity. Otherwise the
	// replicas would all fill up at one entry, and none could go on to a delete.
	fullPercent = 85
)

var (
	errNotLeader = errors.New("this node does not lead the shard")
	errUnknown   = errors.New("the shard has lost its leader; a write may have taken effect")
)

// Commands that run together, in order.
type request struct {
	commands []byte
	count    int
	writes   bool
	replies  [][]byte
	// With errNotLeader, none has taken effect.
	err  error
	done chan struct{}
}

type replica struct {
	raft    *raft.Raft
	machine *machine
	// It ends when the replica is taken out.
	context  context.Context
	requests chan *request
	// Those that are submitted, and in no entry yet.
	waiting atomic.Int64
	// Held while an entry is in flight, and while the leadership is handed over.
	proposing sync.Mutex
	// Held while its members are changed.
	changing sync.Mutex
}

func (r *replica) leads() bool {
	return r != nil && r.raft.State() == raft.Leader
}

// Reads too are linearizable: each runs after an entry that was proposed after it came.
func (r *replica) submit(q *request) {
	q.err, q.done = errNotLeader, make(chan struct{})
	if r.leads() {
		r.waiting.Add(1)
		select {
		case r.requests <- q:
			return
		case <-r.context.Done():
		}
	}
	close(q.done)
}

// One entry is in flight, and the requests that come meanwhile share the next. An entry costs as
// much as dozens of requests, so it also waits a little for the clients of the one before.
func (r *replica) propose() {
	var expected int
	var took time.Duration
	for {
		var batch []*request
		var patience <-chan time.Time
		for size := 0; size < entryBytes && len(batch) < max(expected, int(r.waiting.Load()), 1); {
			select {
			case <-r.context.Done():
				conclude(batch)
				return
			case <-patience:
				expected = 0
			case q := <-r.requests:
				if batch, size = append(batch, q), size+len(q.commands); len(batch) == 1 {
					patience = time.After(min(took/2, gatherPatience))
				}
			}
		}
		r.waiting.Add(-int64(len(batch)))
		r.proposing.Lock()
		began := time.Now()
		r.commit(batch)
		r.proposing.Unlock()
		expected, took = len(batch)+int(r.waiting.Load()), time.Since(began)
		conclude(batch)
	}
}

func (r *replica) commit(batch []*request) {
	id, own := rand.Uint64(), &proposal{replies: make(chan [][]byte, 1)}
	entry := binary.BigEndian.AppendUint64(nil, id)
	entry = binary.BigEndian.AppendUint64(entry, uint64(time.Now().UnixMilli()))
	for _, q := range batch {
		if q.writes {
			entry = append(entry, q.commands...)
		} else {
			own.reads, own.readCount = append(own.reads, q.commands...), own.readCount+q.count
		}
	}
	r.machine.proposals.Store(id, own)
	defer r.machine.proposals.Delete(id)
	replies, err := r.await(r.raft.Apply(entry, 0), own)
	for _, writes := range []bool{true, false} {
		for _, q := range batch {
			if q.writes != writes {
				continue
			}
			if err == nil {
				q.replies, replies, q.err = replies[:q.count], replies[q.count:], nil
			} else if writes {
				q.err = err
			}
		}
	}
}

func conclude(batch []*request) {
	for _, q := range batch {
		close(q.done)
	}
}

func (r *replica) await(future raft.Future, own *proposal) ([][]byte, error) {
	// A future may never end once Raft is shut down.
	ended := make(chan error, 1)
	go func() { ended <- future.Error() }()
	var timeout <-chan time.Time
	for {
		select {
		case replies := <-own.replies:
			return replies, nil
		case err := <-ended:
			if errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipTransferInProgress) {
				return nil, errNotLeader
			}
			timeout = time.After(outcomePatience)
		case <-timeout:
			return nil, errUnknown
		case <-r.context.Done():
			return nil, errUnknown
		}
	}
}

// With no entry in flight, no client is left in doubt.
func (r *replica) handOver(to raft.Server) error {
	r.proposing.Lock()
	defer r.proposing.Unlock()
	return r.raft.LeadershipTransferToServer(to.ID, to.Address).Error()
}

func (r *replica) run(commands []byte, count int, writes bool) ([][]byte, error) {
	q := &request{commands: commands, count: count, writes: writes}
	r.submit(q)
	<-q.done
	return q.replies, q.err
}

func (r *replica) members() []raft.Server {
	return r.raft.GetConfiguration().Configuration().Servers
}
