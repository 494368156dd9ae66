// SPDX-License-Identifier: BSD-3-Clause

// Raft's snapshots. One that a replica takes of itself is only the head of a dump, written once the
// store is synced: the store is the snapshot. Its records are streamed when a follower needs them,
// from wherever the store has come to by then. Only one that was received is a whole file.

package main

import (
	"encoding/binary"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

type snapshots struct {
	*raft.FileSnapshotStore
	store *store
	// Those that are being sent, or whose follower may still be catching up.
	followed atomic.Int32
}

func (s *snapshots) isFollowed() bool { return s.followed.Load() > 0 }

// Raft closes it once the follower has restored it. That then has as long again for the log.
type followedDump struct {
	io.ReadCloser
	snapshots *snapshots
	opened    time.Time
}

func (d followedDump) Close() error {
	time.AfterFunc(time.Since(d.opened)+peerPatience, func() { d.snapshots.followed.Add(-1) })
	return d.ReadCloser.Close()
}

func isMark(meta *raft.SnapshotMeta) bool {
	return meta.Size == int64(binary.Size(dumpHead{}))
}

func (s *snapshots) Open(id string) (meta *raft.SnapshotMeta, dump io.ReadCloser, err error) {
	opened := time.Now()
	s.followed.Add(1)
	if meta, dump, err = s.open(id); err != nil {
		s.followed.Add(-1)
		return nil, nil, err
	}
	return meta, followedDump{dump, s, opened}, nil
}

func (s *snapshots) open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, file, err := s.FileSnapshotStore.Open(id)
	if err != nil || !isMark(meta) {
		return meta, file, err
	}
	file.Close()
	view, err := s.store.view()
	if err != nil {
		return nil, nil, err
	}
	if meta.Size, err = view.dumpBytes(); err != nil {
		view.release()
		return nil, nil, err
	}
	reader, writer := io.Pipe()
	go func() {
		defer view.release()
		writer.CloseWithError(view.dump(writer))
	}()
	return meta, reader, nil
}

// Brings the store up to the latest snapshot, if a crash has come between that and its restore.
// False if the store has lost what only a mark stands for.
func (s *snapshots) catchUp(m *machine) (bool, error) {
	all, err := s.List()
	if err != nil || len(all) == 0 {
		return true, err
	}
	meta, file, err := s.FileSnapshotStore.Open(all[0].ID)
	if err != nil {
		return true, err
	}
	defer file.Close()
	if !isMark(meta) {
		return true, m.Restore(file)
	}
	marked, err := readDumpHead(file)
	return err != nil || !m.at.isBefore(marked), err
}

type mark position

func (m mark) Persist(sink raft.SnapshotSink) error {
	if err := writeDumpHead(sink, position(m)); err != nil {
		sink.Cancel()
		return err
	}
	return sink.Close()
}

func (mark) Release() {}
