// SPDX-License-Identifier: BSD-3-Clause

// Where shards and their leaders should be: a policy with no I/O.

package main

import (
	"cmp"
	"slices"
)

type placement struct {
	replicas int
	// Those that answer and stay. A member that is neither here nor leaving is left as it is.
	nodes   []string
	leaving string
	// By shard.
	members [][]string
	leaders []string
}

type change struct {
	// "add", "remove" or "lead".
	action string
	shard  int
	node   string
}

// Of those that stay and pass the filter, from the least loaded up.
func (p *placement) ranked(load map[string]int, filter func(string) bool) []string {
	nodes := slices.DeleteFunc(slices.Clone(p.nodes), func(each string) bool { return !filter(each) })
	slices.SortStableFunc(nodes, func(a, b string) int { return cmp.Compare(load[a], load[b]) })
	return nodes
}

// A shard gains a member before it loses one.
func (p *placement) next() (change, bool) {
	held, led := map[string]int{}, map[string]int{}
	for shard, members := range p.members {
		led[p.leaders[shard]]++
		for _, each := range members {
			held[each]++
		}
	}
	var evening []change
	for shard, members := range p.members {
		isMember := func(node string) bool { return slices.Contains(members, node) }
		inside, outside := p.ranked(held, isMember), p.ranked(held, func(node string) bool { return !isMember(node) })
		staying, spare := len(members), ""
		if isMember(p.leaving) {
			staying, spare = staying-1, p.leaving
		} else if staying > p.replicas {
			// An add to a node that has since died is undone first.
			dead := slices.IndexFunc(members, func(node string) bool { return !slices.Contains(p.nodes, node) })
			if spare = inside[len(inside)-1]; dead >= 0 {
				spare = members[dead]
			}
		}
		successors := p.ranked(led, func(node string) bool { return isMember(node) && node != p.leaders[shard] })
		switch {
		case staying < p.replicas && len(outside) > 0:
			return change{"add", shard, outside[0]}, true
		case spare == p.leaders[shard] && len(successors) > 0:
			return change{"lead", shard, successors[0]}, true
		case spare != "":
			return change{"remove", shard, spare}, true
		case len(outside) > 0 && len(inside) == len(members) && held[inside[len(inside)-1]] > held[outside[0]]+1:
			evening = append(evening, change{"add", shard, outside[0]})
		}
	}
	if len(evening) > 0 {
		return evening[0], true
	}
	return p.nextLeader(led)
}

// A leadership may have to pass along several shards, from a node with many to one with few. This
// is the last step of the shortest such chain, so each one brings that chain nearer to its end.
func (p *placement) nextLeader(led map[string]int) (change, bool) {
	for _, busy := range slices.Backward(p.ranked(led, func(string) bool { return true })) {
		for reached, at := []string{busy}, 0; at < len(reached); at++ {
			for shard, members := range p.members {
				for _, each := range members {
					if p.leaders[shard] != reached[at] || slices.Contains(reached, each) || !slices.Contains(p.nodes, each) {
						continue
					}
					if led[each]+1 < led[busy] {
						return change{"lead", shard, each}, true
					}
					reached = append(reached, each)
				}
			}
		}
	}
	return change{}, false
}
