// SPDX-License-Identifier: BSD-3-Clause

// A backup is a folder: each shard's dump under gzip, whose checksum covers it, and then a list.

package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

const (
	backupFile   = "backup.json"
	backupFormat = 1
)

type backup struct {
	Format  int
	Cluster string
	Time    time.Time
	// By shard.
	Records []int64
}

// Each file names its backup and its shard, so that none can be taken for another.
func (b *backup) label(shard int) string {
	return fmt.Sprint(b.Cluster, " ", b.Time.UnixNano(), " ", shard)
}

func shardFile(folder string, shard int) string {
	return filepath.Join(folder, fmt.Sprintf("shard%d.gz", shard))
}

// Returns the count of its records.
func readDump(from io.Reader, take func(*record) error) (count int64, err error) {
	if _, err = readDumpHead(from); err == nil {
		err = readRecords(from, func(r *record) error { count++; return take(r) })
	}
	return count, err
}

func (a *admin) saveShard(folder string, list *backup, shard int) error {
	leader, err := a.leader(shard)
	if err != nil {
		return err
	}
	dump, err := a.peers.open(context.Background(), leader.Address, "GET", fmt.Sprintf("/shards/%d/dump", shard), nil)
	if err != nil {
		return err
	}
	defer dump.Close()
	return createDurably(shardFile(folder, shard), func(file io.Writer) (err error) {
		packed, _ := gzip.NewWriterLevel(file, gzip.BestSpeed)
		packed.Comment = list.label(shard)
		list.Records[shard], err = readDump(io.TeeReader(dump, packed), func(*record) error { return nil })
		return errors.Join(err, packed.Close())
	})
}

func (a *admin) backup(arguments []string) error {
	folder := filepath.Clean(arguments[0])
	if err := a.look(); err != nil {
		return err
	}
	if found, _ := os.ReadDir(folder); len(found) > 0 {
		return fmt.Errorf("%s is not empty", folder)
	}
	if err := cmp.Or(os.MkdirAll(folder, 0o700), syncFolderOf(folder)); err != nil {
		return err
	}
	list, total := &backup{backupFormat, a.cluster.ID, time.Now().UTC(), make([]int64, a.cluster.Shards)}, int64(0)
	for shard := range a.cluster.Shards {
		if err := a.persist(func() error { return a.saveShard(folder, list, shard) }); err != nil {
			return err
		}
		total += list.Records[shard]
	}
	text, _ := json.Marshal(list)
	if err := writeDurably(filepath.Join(folder, backupFile), text); err != nil {
		return err
	}
	fmt.Printf("Saved %d records\n", total)
	return nil
}

func (b *backup) read(folder string, take func(*record) error) error {
	for shard, wanted := range b.Records {
		file, err := os.Open(shardFile(folder, shard))
		if err != nil {
			return err
		}
		defer file.Close()
		count := int64(0)
		packed, err := gzip.NewReader(file)
		if err == nil {
			count, err = readDump(packed, take)
		}
		if err == nil && (count != wanted || packed.Comment != b.label(shard)) {
			err = errors.New("it belongs to another backup or shard")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
	}
	return nil
}

// The commands may run twice.
func (a *admin) run(shard int, given commandsToRun) (replies [][]byte, err error) {
	try := func() error {
		leader, err := a.leader(shard)
		if err != nil {
			return err
		}
		return a.call(leader.Address, "POST", fmt.Sprintf("/shards/%d/run", shard), given, &replies)
	}
	if err = try(); err != nil {
		err = a.persist(try)
	}
	return replies, err
}

// The cluster may have any number of shards.
func (a *admin) restore(arguments []string) error {
	folder, list, total := arguments[0], &backup{}, 0
	text, err := os.ReadFile(filepath.Join(folder, backupFile))
	if err = cmp.Or(err, json.Unmarshal(text, list)); err != nil || list.Format != backupFormat || len(list.Records) == 0 {
		return errors.Join(fmt.Errorf("%s is no whole backup of this release", folder), err)
	}
	if err := cmp.Or(list.read(folder, func(*record) error { total++; return nil }), a.look()); err != nil {
		return fmt.Errorf("%w. The cluster is unchanged", err)
	}
	loaders := make([]loader, a.cluster.Shards)
	for shard := range loaders {
		replies, err := a.run(shard, commandsToRun{appendCommand(nil, "DBSIZE"), 1, false})
		if err != nil || !bytes.Equal(replies[0], []byte(":0\r\n")) {
			return cmp.Or(err, fmt.Errorf("shard %d has keys, which may be newer: restore into an empty cluster, or FLUSHALL on each node", shard))
		}
		loaders[shard].run = func(commands []byte, count int) ([][]byte, error) {
			return a.run(shard, commandsToRun{commands, count, true})
		}
	}
	err = list.read(folder, func(r *record) error { return loaders[a.cluster.shardOf(slotOf(r.Key))].add(r) })
	for shard := range loaders {
		err = cmp.Or(err, loaders[shard].flush())
	}
	if err != nil {
		return fmt.Errorf("%w. The cluster is INCOMPLETE", err)
	}
	fmt.Printf("Restored %d records, as of %s\n", total, list.Time.Format(time.RFC3339))
	return nil
}
