// SPDX-License-Identifier: BSD-3-Clause

// Raft's state machine: it hands the log's entries to the daemon, and the replies to who waits.
//
// An entry is its id (8), the leader's time in milliseconds (8), and commands in RESP. Integers are
// big-endian.

package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"github.com/tidwall/redcon"
)

const entryHeadBytes = 16

// Of a position: all the commands of its entry.
const whole = 1 << 31

// An entry that this node has proposed. Its reads are not in the log: they run right after it.
type proposal struct {
	reads     []byte
	readCount int
	// The replies to its commands, and then to its reads.
	replies chan [][]byte
}

type machine struct {
	store    *store
	pipeline *pipeline
	// Held for the next five.
	sync.Mutex
	at  position
	err error
	// Nobody waits for a follower's store, so that gets many entries at once.
	unsent      []byte
	unsentCount int
	// The index that `unsent` reaches.
	taken uint64
	// It takes the replica out.
	fail      func(error)
	applied   atomic.Uint64
	proposals sync.Map
}

// Returns the replies to all that was unsent.
func (m *machine) send() (replies [][]byte) {
	if m.err == nil && m.unsentCount > 0 {
		if replies, m.err = m.pipeline.exchange(m.unsent, m.unsentCount); m.err != nil {
			m.fail(m.err)
		}
	}
	if m.unsent, m.unsentCount = nil, 0; m.err == nil {
		m.applied.Store(m.taken)
	}
	return replies
}

func (m *machine) flush() {
	m.Lock()
	defer m.Unlock()
	m.send()
}

func (m *machine) appendAt(to []byte, done uint64) []byte {
	number := func(n uint64) string { return strconv.FormatUint(n, 10) }
	return appendCommand(to, "KAT", number(m.at.timeMs), number(m.at.index), number(done))
}

// Leaves out the first commands, and counts the others.
func after(commands []byte, skipped uint64) (rest []byte, count int) {
	rest = commands
	for len(commands) > 0 {
		size, _ := redcon.ReadNextRESP(commands)
		if commands = commands[size:]; skipped > 0 {
			rest, skipped = commands, skipped-1
		} else {
			count++
		}
	}
	return rest, count
}

func (m *machine) ApplyBatch(entries []*raft.Log) []any {
	type waiter struct {
		*proposal
		from, to int
	}
	var waiters []waiter
	m.Lock()
	defer m.Unlock()
	commands, count := m.unsent, m.unsentCount
	for _, entry := range entries {
		// The store has the entries before its position, and a part of that one.
		if entry.Type != raft.LogCommand || entry.Index < m.at.index {
			continue
		}
		done := uint64(0)
		if entry.Index == m.at.index {
			done = m.at.done
		}
		rest, more := after(entry.Data[entryHeadBytes:], done)
		m.at = position{entry.Index, whole, max(m.at.timeMs, binary.BigEndian.Uint64(entry.Data[8:]))}
		found, isOwn := m.proposals.LoadAndDelete(binary.BigEndian.Uint64(entry.Data))
		if more == 0 && !isOwn {
			continue
		}
		commands = append(m.appendAt(commands, done), rest...)
		from := count + 1
		count = from + more
		if isOwn {
			own := found.(*proposal)
			commands, count = append(commands, own.reads...), count+own.readCount
			waiters = append(waiters, waiter{own, from, count})
		}
	}
	m.unsent, m.unsentCount, m.taken = commands, count, entries[len(entries)-1].Index
	if len(waiters) > 0 || len(commands) >= readBytes {
		if replies := m.send(); m.err == nil {
			for _, each := range waiters {
				each.replies <- replies[each.from:each.to]
			}
		}
	}
	return make([]any, len(entries))
}

func (m *machine) Apply(entry *raft.Log) any {
	return m.ApplyBatch([]*raft.Log{entry})[0]
}

// Raft cuts its log after this, so the store must first be durable.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	m.Lock()
	defer m.Unlock()
	if m.at.index > 0 {
		// KSYNC counts itself as one of the entry's commands.
		m.unsent, m.unsentCount = appendCommand(m.appendAt(m.unsent, m.at.done-1), "KSYNC"), m.unsentCount+2
		m.send()
	}
	return mark(m.at), m.err
}

// The position is written last, so a restore that was interrupted is made again.
func (m *machine) Restore(dump io.ReadCloser) error {
	m.Lock()
	defer m.Unlock()
	m.send()
	at, err := readDumpHead(dump)
	if m.err != nil || (err == nil && !m.at.isBefore(at)) {
		return m.err
	}
	plain, err2 := m.store.connect()
	if err = errors.Join(err, err2); err == nil {
		defer plain.Close()
		load := loader{run: plain.exchange, commands: appendCommand(nil, "FLUSHALL"), count: 1}
		if err = readRecords(dump, load.add); err == nil {
			err = load.flush()
		}
		if err == nil {
			err = errors.Join(load.add(&record{Key: positionKey, Value: []byte(at.text())}), load.flush())
		}
	}
	if err != nil {
		m.err = fmt.Errorf("cannot restore a snapshot: %w", err)
		m.fail(m.err)
		return m.err
	}
	m.at, m.taken = at, at.index
	m.applied.Store(at.index)
	return nil
}
