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
	"time"

	"github.com/hashicorp/raft"
	"github.com/tidwall/redcon"
)

const entryHeadBytes = 16

// Of a position: all the commands of its entry.
const whole = 1 << 31

// Past so many bytes of one request's replies, an error stands for each of the rest.
const repliesBytesMax = 256 << 20

var droppedReply = errorReply("IOERR it has run, but the replies to this pipeline are over 256 MiB")

// An entry that this node has proposed. Its reads are not in the log: they run right after it.
type proposal struct {
	reads []byte
	// Of the commands of each request: those that write, and then the others.
	counts    []int
	readCount int
	// By request.
	replies chan [][][]byte
}

// A proposal whose commands begin at that one of the unsent.
type waiter struct {
	*proposal
	from, bytes int
	found       [][][]byte
}

// Returns whether that was its last.
func (w *waiter) take(reply []byte) bool {
	if last := len(w.found) - 1; last < 0 || len(w.found[last]) == w.counts[last] {
		w.found, w.bytes = append(w.found, nil), 0
	}
	if w.bytes += len(reply); w.bytes > repliesBytesMax {
		reply = droppedReply
	}
	last := len(w.found) - 1
	w.found[last] = append(w.found[last], reply)
	return last == len(w.counts)-1 && len(w.found[last]) == w.counts[last]
}

type machine struct {
	store    *store
	pipeline *pipeline
	// Held for those down to `taken`.
	sync.Mutex
	at position
	// When its time last rose.
	tickedAt time.Time
	err      error
	// Nobody waits for a follower's store, so that gets many entries at once.
	unsent      []byte
	unsentCount int
	// The index that `unsent` reaches.
	taken uint64
	// It takes the replica out.
	fail      func(error)
	applied   atomic.Uint64
	proposals sync.Map
	// Of the last entries.
	meanBytes atomic.Int64
}

// Keeps only the replies that somebody waits for.
func (m *machine) send(waiters ...*waiter) {
	at, left := 0, waiters
	take := func(reply []byte) {
		for len(left) > 0 && len(left[0].counts) == 0 {
			left = left[1:]
		}
		if at++; len(left) > 0 && at > left[0].from && left[0].take(reply) {
			left = left[1:]
		}
	}
	if m.err == nil && m.unsentCount > 0 {
		if m.err = m.pipeline.stream(m.unsent, m.unsentCount, take); m.err != nil {
			m.fail(m.err)
		}
	}
	if m.unsent, m.unsentCount = nil, 0; m.err == nil {
		m.applied.Store(m.taken)
		for _, each := range waiters {
			each.replies <- each.found
		}
	}
}

// For the next entry. After a leader whose clock was ahead, time goes on a little slower.
func (m *machine) nowMs() uint64 {
	m.Lock()
	defer m.Unlock()
	return max(uint64(time.Now().UnixMilli()), m.at.timeMs+uint64((time.Since(m.tickedAt)/16*15).Milliseconds()))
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
	var waiters []*waiter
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
		m.at.index, m.at.done = entry.Index, whole
		if timeMs := binary.BigEndian.Uint64(entry.Data[8:]); timeMs > m.at.timeMs {
			m.at.timeMs, m.tickedAt = timeMs, time.Now()
		}
		m.meanBytes.Add((int64(len(entry.Data)) - m.meanBytes.Load()) / 16)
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
			waiters = append(waiters, &waiter{proposal: own, from: from})
		}
	}
	m.unsent, m.unsentCount, m.taken = commands, count, entries[len(entries)-1].Index
	if len(waiters) > 0 || len(commands) >= readBytes {
		m.send(waiters...)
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
	m.at, m.taken, m.tickedAt = at, at.index, time.Now()
	m.applied.Store(at.index)
	return nil
}
