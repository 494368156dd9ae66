// SPDX-License-Identifier: BSD-3-Clause

// A replica's store in the daemon: its file, its position in the log, and all its records.

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// The daemon keeps the position under this key, above all that clients can write.
var positionKey = bytes.Repeat([]byte{0xff}, 8)

const (
	valueBytesMax = 16 << 20
	// What a record takes besides its key and its value.
	recordBytes = 48
)

// How far the log is applied: so many commands of that entry, which ran at that time.
type position struct {
	index, done, timeMs uint64
}

func (p position) isBefore(other position) bool {
	return cmp.Or(cmp.Compare(p.index, other.index), cmp.Compare(p.done, other.done)) < 0
}

func (p position) text() string {
	return fmt.Sprintf("%d %d %d", p.index, p.done, p.timeMs)
}

func parsePosition(text []byte) (p position, err error) {
	_, err = fmt.Sscanf(string(text), "%d %d %d", &p.index, &p.done, &p.timeMs)
	return p, err
}

type store struct {
	daemon daemon
	name   string
	// The operator's bdev, or else that of the file, which has the store's name.
	bdev         string
	file, socket string
}

func (s *store) call(method string, given params, result any) error {
	given["name"] = s.name
	return s.daemon.call(method, given, result)
}

// A file never shrinks.
func (s *store) makeBdev(bytes int64) error {
	file, err := os.OpenFile(s.file, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if status, err := file.Stat(); err != nil || status.Size() < bytes {
		if err := errors.Join(err, file.Truncate(bytes), file.Sync(), syncFolderOf(s.file)); err != nil {
			return err
		}
	}
	return s.call("bdev_aio_create", params{"filename": s.file, "block_size": 4096, "fallocate": true}, nil)
}

// Makes a new store if the bdev is blank. Replicas must have the same limits, and so the same buffer.
func (s *store) open(bytes int64, bufferMiB int) error {
	var probe struct{ Contents string }
	var info storeInfo
	s.close()
	if !s.daemon.hasBdev(s.bdev) {
		s.bdev = s.name
		if err := s.makeBdev(bytes); err != nil {
			return err
		}
	}
	if err := s.daemon.call("lwckv_probe", params{"bdev_name": s.bdev}, &probe); err != nil {
		return err
	}
	method := "lwckv_open_store"
	if probe.Contents == "blank" {
		method = "lwckv_create_store"
	}
	if err := s.call(method, params{"bdev_name": s.bdev, "buffer_mb": bufferMiB, "replica": true}, nil); err != nil {
		return err
	}
	if err := s.call("lwckv_grow_store", params{}, &info); err != nil {
		return err
	}
	if info.MaxValueBytes != valueBytesMax {
		return fmt.Errorf("bdev %s is too small for values of 16 MiB, which other replicas take", s.bdev)
	}
	return s.call("lwckv_resp_start", params{"listen": s.socket}, nil)
}

// Lets go of whatever an earlier run has left in the daemon, too.
func (s *store) close() {
	s.daemon.call("lwckv_resp_stop", params{"listen": s.socket}, nil)
	s.call("lwckv_close_store", params{"flush": false}, nil)
	if s.daemon.hasBdev(s.name) {
		s.call("bdev_aio_delete", params{}, nil)
	}
}

func (s *store) info() (*storeInfo, error) {
	var found []storeInfo
	if err := s.daemon.ask("lwckv_get_stores", params{"name": s.name}, &found, daemonPatience); err != nil {
		return nil, err
	}
	return &found[0], nil
}

func (s *store) connect() (*pipeline, error) {
	connection, err := net.Dial("unix", s.socket)
	return &pipeline{Conn: connection}, err
}

// Zero for a store that has none.
func (s *store) position(snapshot uint64) (position, error) {
	var found struct{ Value []byte }
	err := s.call("lwckv_get", params{"key": positionKey, "encoding": "base64", "snapshot": snapshot}, &found)
	if errors.Is(err, syscall.ENOENT) {
		return position{}, nil
	} else if err != nil {
		return position{}, err
	}
	return parsePosition(found.Value)
}

type record struct {
	Key, Value []byte
	Size       int64
	ExpiresMs  uint64 `json:"expires_at_ms"`
}

// A store at one moment.
type view struct {
	store    *store
	Snapshot uint64
	position position
}

func (s *store) view() (*view, error) {
	v := &view{store: s}
	err := s.call("lwckv_create_snapshot", params{}, v)
	if err != nil {
		return nil, err
	}
	if v.position, err = s.position(v.Snapshot); err != nil {
		v.release()
	}
	return v, err
}

func (v *view) release() {
	v.store.call("lwckv_release_snapshot", params{"snapshot": v.Snapshot}, nil)
}

// Leaves out what has expired at its position, so replicas at one position give the same.
func (v *view) each(keysOnly bool, take func(*record) error) error {
	asked := params{"snapshot": v.Snapshot, "encoding": "base64", "end": positionKey, "limit": 10000, "keys_only": keysOnly}
	for {
		var page struct {
			Items  []record
			Cursor string
		}
		if err := v.store.call("lwckv_scan", asked, &page); err != nil {
			return err
		}
		for i := range page.Items {
			if item := &page.Items[i]; item.ExpiresMs == 0 || item.ExpiresMs > v.position.timeMs {
				if err := take(item); err != nil {
					return err
				}
			}
		}
		if page.Cursor == "" {
			return nil
		}
		asked["cursor"] = page.Cursor
	}
}

func (r *record) appendSet(to []byte) []byte {
	words := [][]byte{[]byte("SET"), r.Key, r.Value}
	if r.ExpiresMs != 0 {
		words = append(words, []byte("PXAT"), strconv.AppendUint(nil, r.ExpiresMs, 10))
	}
	return appendCommand(to, words...)
}

func (n *node) storeOf(shard int, folder, incarnation string) *store {
	return &store{
		daemon: n.daemon, name: fmt.Sprintf("shard%d-%s", shard, incarnation), bdev: fmt.Sprintf("shard%d", shard),
		file: filepath.Join(folder, "device"), socket: filepath.Join(n.folder, fmt.Sprintf("%d.sock", shard)),
	}
}
