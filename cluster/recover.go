// SPDX-License-Identifier: BSD-3-Clause

package main

import (
	"errors"
	"flag"
	"fmt"
	"strconv"

	"github.com/hashicorp/raft"
)

// With its node stopped, makes one replica the shard's only member.
func setUpRecover(flags *flag.FlagSet) func([]string) error {
	n := newNode(flags)
	accepted := flags.Bool("accept-data-loss", false, "writes that only the lost replicas had are gone")
	return func(arguments []string) error {
		if !*accepted {
			return errors.New("this loses the writes that the replica lacks, and the others must never come back: pass --accept-data-loss")
		}
		number, err := strconv.Atoi(arguments[0])
		if err != nil {
			return errors.New("a shard is a number, as `lwckv_node status` shows it")
		}
		if err := n.load(); err != nil {
			return err
		}
		// Its file keeps its size.
		n.shardBytes = 0
		s, err := n.loadShard(number)
		if err != nil || n.cluster.Load() == nil {
			return fmt.Errorf("%s has no replica of shard %d", n.folder, number)
		}
		return s.withParts(func(error) {}, func(p *parts) error {
			alone := raft.Configuration{Servers: []raft.Server{s.self()}}
			return raft.RecoverCluster(s.config(), p.machine, p.log, p.log, p.snapshots, p.transport, alone)
		})
	}
}
