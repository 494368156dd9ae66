// SPDX-License-Identifier: BSD-3-Clause

// How a shard's leader changes its members. Each step is one of Raft's own.

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// What a leader tells a node that is to have a replica, or none.
type membership struct {
	// Only the first replica of a new shard has no members.
	Members []raft.Server
	Term    uint64
}

func (m *membership) has(id raft.ServerID) bool {
	return slices.ContainsFunc(m.Members, func(each raft.Server) bool { return each.ID == id })
}

func (r *replica) membership() *membership {
	return &membership{r.members(), r.raft.CurrentTerm()}
}

// Destroys this node's replica if it is no member, and then makes one if that is `wanted`.
func (n *node) conform(number int, told *membership, wanted bool) (raft.Server, error) {
	n.changing.Lock()
	defer n.changing.Unlock()
	s := n.shards[number].Load()
	if s != nil && !told.has(s.self().ID) {
		// A leader that was deposed may not know of a newer member.
		if r := s.replica.Load(); r == nil || r.raft.CurrentTerm() > told.Term || len(told.Members) == 0 {
			return raft.Server{}, fmt.Errorf("its replica of shard %d is out, or newer than the leader", number)
		}
		n.shards[number].Store(nil)
		if err := s.destroy(); err != nil {
			return raft.Server{}, err
		}
		s = nil
	}
	if !wanted {
		return raft.Server{}, nil
	}
	if s == nil {
		made, err := n.makeShard(number)
		if err != nil {
			return raft.Server{}, err
		}
		s = made
		s.start(len(told.Members) == 0)
		n.shards[number].Store(s)
	}
	for s.replica.Load() == nil {
		if problem := s.problem.Load(); problem != nil {
			return raft.Server{}, errors.New(*problem)
		}
		time.Sleep(20 * time.Millisecond)
	}
	return s.self(), nil
}

// Gives the node a replica, which votes only once it has caught up, and replaces any that it had.
func (s *shard) add(r *replica, address string) error {
	var member raft.Server
	if err := s.node.peers.call(r.context, address, "PUT", fmt.Sprint("/shards/", s.number), r.membership(), &member); err != nil {
		return err
	}
	if err := r.raft.AddNonvoter(member.ID, member.Address, 0, 0).Error(); err != nil {
		return err
	}
	if err := r.confirm(); err != nil {
		return err
	}
	for goal := r.machine.applied.Load(); ; pause(r.context, gossipInterval/5) {
		report, err := s.node.gossipWith(r.context, address)
		if err != nil {
			return err
		}
		if found := report.Shards[s.number]; found == nil || found.ID != member.ID || found.Problem != "" || !r.leads() {
			return fmt.Errorf("the new replica of shard %d on %s is out, or the leader has changed", s.number, address)
		} else if found.Applied >= goal {
			break
		}
	}
	if err := r.raft.AddVoter(member.ID, member.Address, 0, 0).Error(); err != nil {
		return err
	}
	return r.drop(address, member.ID)
}

// Removes the node's members but one.
func (r *replica) drop(address string, kept raft.ServerID) error {
	for _, each := range r.members() {
		if nodeOf(each.ID) == address && each.ID != kept {
			if err := r.raft.RemoveServer(each.ID, 0, 0).Error(); err != nil {
				return err
			}
		}
	}
	return nil
}

// The node may be dead. If it comes back, a balance destroys what it has.
func (s *shard) remove(r *replica, address string) error {
	if address == s.node.address {
		return errors.New("a leader hands over before it is removed")
	}
	// This also makes sure that the members are committed.
	if err := r.confirm(); err != nil {
		return err
	}
	if err := r.drop(address, ""); err != nil {
		return err
	}
	soon, cancel := context.WithTimeout(r.context, peerPatience)
	defer cancel()
	s.node.peers.call(soon, address, "DELETE", fmt.Sprint("/shards/", s.number), r.membership(), nil)
	return nil
}

func (s *shard) handOver(r *replica, address string) error {
	for _, each := range r.members() {
		if nodeOf(each.ID) == address && each.Suffrage == raft.Voter {
			return r.handOver(each)
		}
	}
	return fmt.Errorf("%s has no vote in shard %d", address, s.number)
}

// Replaces the members that their nodes have lost, and ends an add that was interrupted.
func (s *shard) repair(r *replica) {
	if !r.changing.TryLock() {
		return
	}
	defer r.changing.Unlock()
	reports := s.node.reports()
	for _, each := range r.members() {
		report := reports[nodeOf(each.ID)]
		if report == nil || !report.isFresh() {
			continue
		}
		if found := report.Shards[s.number]; found == nil || found.ID != each.ID || each.Suffrage != raft.Voter {
			if err := s.add(r, report.Address); err != nil {
				log.Printf("shard %d: cannot repair %s yet: %v", s.number, report.Address, err)
			}
		}
	}
}
