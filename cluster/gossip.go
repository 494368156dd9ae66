// SPDX-License-Identifier: BSD-3-Clause

// What nodes know of each other. It only guides clients and operators: Raft decides who may answer.

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	gossipInterval = 250 * time.Millisecond
	// Each node is asked once in so many intervals, for each so many nodes that there are.
	gossipNodesEach = 25
	freshFor        = 2 * time.Second
	// A node that is in no shard is forgotten after so much silence.
	forgetAfter = time.Minute
)

// Fixed when the cluster is made.
type cluster struct {
	ID                          string
	Shards, Replicas, BufferMiB int
}

type shardReport struct {
	ID            raft.ServerID
	Problem       string `json:",omitempty"`
	Leads         bool
	Term, Applied uint64
	Members       []raft.Server
	UsedBytes     int64
	CapacityBytes int64
}

type report struct {
	Address, Clients string
	// Nil while it is in none.
	Cluster *cluster
	Shards  map[int]*shardReport
	// The nodes that answer it.
	Knows []string
	heard time.Time
}

func (r *report) isFresh() bool { return time.Since(r.heard) < freshFor }

// An operator who only looks sends an empty one.
type greeting struct {
	Cluster *cluster
	// The address by which the sender knows this node, and others that answer.
	To    string
	Knows []string
}

type neighbours struct {
	sync.Mutex
	reports map[string]*report
	// When each was last named or heard.
	named  map[string]time.Time
	asking map[string]bool
}

func (n *node) report() *report {
	own := &report{Address: n.address, Clients: n.clientsAddress, Cluster: n.cluster.Load(), Shards: map[int]*shardReport{}, heard: time.Now()}
	for number := range n.shards {
		s := n.shards[number].Load()
		if s == nil {
			continue
		}
		each := &shardReport{ID: s.self().ID, Problem: "it is starting"}
		if r := s.replica.Load(); r != nil {
			each.Problem, each.Leads, each.Members = "", r.leads(), r.members()
			each.Term, each.Applied = r.raft.CurrentTerm(), r.machine.applied.Load()
		} else if problem := s.problem.Load(); problem != nil {
			each.Problem = *problem
		}
		if info := s.info.Load(); info != nil {
			each.UsedBytes, each.CapacityBytes = info.UsedBytes, info.CapacityBytes
		}
		own.Shards[number] = each
	}
	n.neighbours.Lock()
	defer n.neighbours.Unlock()
	for address, other := range n.neighbours.reports {
		if other.isFresh() {
			own.Knows = append(own.Knows, address)
		}
	}
	return own
}

// By address, with its own.
func (n *node) reports() map[string]*report {
	own := n.report()
	n.neighbours.Lock()
	defer n.neighbours.Unlock()
	all := maps.Clone(n.neighbours.reports)
	all[n.address] = own
	return all
}

// The node that leads the shard in the latest term, or nil.
func leaderOf(reports map[string]*report, shard int) (leader *report) {
	for _, each := range reports {
		if found := each.Shards[shard]; found != nil && found.Leads && (leader == nil || found.Term > leader.Shards[shard].Term) {
			leader = each
		}
	}
	return leader
}

func (n *node) learn(addresses ...string) {
	n.neighbours.Lock()
	defer n.neighbours.Unlock()
	for _, address := range addresses {
		if address != n.address {
			n.neighbours.named[address] = time.Now()
		}
	}
}

// A node that is in no cluster, as one whose drive was replaced, joins the first that greets it.
func (n *node) hear(told *greeting) (*report, error) {
	if told.Cluster == nil {
		return n.report(), nil
	}
	n.joining.Lock()
	defer n.joining.Unlock()
	switch own := n.cluster.Load(); {
	case n.stopped.Err() != nil:
		return nil, errors.New("it is stopping")
	case told.To != n.address:
		return nil, fmt.Errorf("it calls itself %s, and not %s", n.address, told.To)
	case own == nil:
		text, _ := json.Marshal(stored{n.address, *told.Cluster})
		if err := writeDurably(filepath.Join(n.folder, clusterFile), text); err != nil {
			return nil, err
		}
		log.Printf("has joined cluster %s", told.Cluster.ID)
		n.cluster.Store(told.Cluster)
	case *own != *told.Cluster:
		return nil, errors.New("it is in another cluster")
	}
	n.learn(told.Knows...)
	return n.report(), nil
}

func (n *node) gossipWith(until context.Context, address string) (*report, error) {
	if address == n.address {
		return n.report(), nil
	}
	soon, cancel := context.WithTimeout(until, freshFor)
	defer cancel()
	other := &report{heard: time.Now()}
	if err := n.peers.call(soon, address, "POST", "/gossip", greeting{n.cluster.Load(), address, []string{n.address}}, other); err != nil {
		return nil, err
	}
	n.learn(append(other.Knows, address)...)
	n.neighbours.Lock()
	defer n.neighbours.Unlock()
	n.neighbours.reports[address] = other
	return other, nil
}

// Those that are not being asked already.
func (n *node) nextToAsk() (addresses []string, known int) {
	for _, each := range n.reports() {
		for _, shard := range each.Shards {
			for _, member := range shard.Members {
				if each.isFresh() {
					n.learn(nodeOf(member.ID))
				}
			}
		}
	}
	n.neighbours.Lock()
	defer n.neighbours.Unlock()
	for _, address := range slices.Collect(maps.Keys(n.neighbours.named)) {
		if time.Since(n.neighbours.named[address]) > forgetAfter {
			delete(n.neighbours.named, address)
			delete(n.neighbours.reports, address)
		} else if !n.neighbours.asking[address] {
			n.neighbours.asking[address] = true
			addresses = append(addresses, address)
		}
	}
	return addresses, len(n.neighbours.named)
}

func (n *node) gossip() {
	for n.stopped.Err() == nil {
		addresses, known := n.nextToAsk()
		for _, address := range addresses {
			go func() {
				n.gossipWith(n.stopped, address)
				n.neighbours.Lock()
				defer n.neighbours.Unlock()
				delete(n.neighbours.asking, address)
			}()
		}
		pause(n.stopped, gossipInterval*time.Duration(1+known/gossipNodesEach))
	}
}
