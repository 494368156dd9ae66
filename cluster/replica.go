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
	errFull      = errors.New("the shard is full: delete keys, or raise --shard-mb")
	errUnknown   = errors.New("the shard has lost its leader; a write may have taken effect")
)

// Commands that run together, in order.
type request struct {
	commands []byte
	count    int
	writes   bool
	// The most room that they can take.
	charge  int64
	replies [][]byte
	// With errNotLeader or errFull, none has taken effect.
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
	// What may be written before the store is measured again, in that term.
	room     int64
	roomTerm uint64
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
		r.admit(batch)
		r.proposing.Unlock()
		expected, took = len(batch)+int(r.waiting.Load()), time.Since(began)
		conclude(batch)
	}
}

func (r *replica) admit(batch []*request) {
	var admitted []*request
	for _, q := range batch {
		if term := r.raft.CurrentTerm(); q.charge > 0 && (q.charge > r.room || term != r.roomTerm) {
			// The store then has all that is in the log.
			err := r.commit(admitted)
			var info *storeInfo
			if admitted, r.room = nil, 0; err == nil {
				info, err = r.machine.store.info()
			}
			if err != nil {
				continue
			} else if info.room() < 0 || info.UsedBytes+q.charge > info.CapacityBytes {
				q.err = errFull
				continue
			}
			r.room, r.roomTerm = info.room(), term
		}
		admitted, r.room = append(admitted, q), r.room-q.charge
	}
	if len(admitted) > 0 {
		r.commit(admitted)
	}
}

func (r *replica) commit(batch []*request) error {
	id, own := rand.Uint64(), &proposal{replies: make(chan [][][]byte, 1)}
	entry := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, id), r.machine.nowMs())
	var writers, readers []*request
	for _, q := range batch {
		if q.writes {
			writers, entry = append(writers, q), append(entry, q.commands...)
		} else {
			readers, own.reads, own.readCount = append(readers, q), append(own.reads, q.commands...), own.readCount+q.count
		}
	}
	batch = append(writers, readers...)
	for _, q := range batch {
		own.counts = append(own.counts, q.count)
	}
	r.machine.proposals.Store(id, own)
	defer r.machine.proposals.Delete(id)
	replies, err := r.await(r.raft.Apply(entry, 0), own)
	for at, q := range batch {
		if err == nil {
			q.replies, q.err = replies[at], nil
		} else if q.writes {
			q.err = err
		}
	}
	return err
}

func conclude(batch []*request) {
	for _, q := range batch {
		close(q.done)
	}
}

func (r *replica) await(future raft.Future, own *proposal) ([][][]byte, error) {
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

func (r *replica) run(q *request) ([][]byte, error) {
	r.submit(q)
	<-q.done
	return q.replies, q.err
}

// Returns once the store has every write that was acknowledged before.
func (r *replica) confirm() error {
	_, err := r.run(&request{commands: appendCommand(nil, "PING"), count: 1})
	return err
}

func (r *replica) members() []raft.Server {
	return r.raft.GetConfiguration().Configuration().Servers
}
