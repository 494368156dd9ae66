// SPDX-License-Identifier: BSD-3-Clause

package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func spread(nodes []string, held []string) int {
	counts := make([]int, len(nodes))
	for _, each := range held {
		counts[slices.Index(nodes, each)]++
	}
	return slices.Max(counts) - slices.Min(counts)
}

func TestAnyPlacementBecomesEvenWithNoShardEverShortOfReplicas(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := &placement{replicas: 3}
		for i := range 4 + random.IntN(8) {
			p.nodes = append(p.nodes, fmt.Sprint("node", i))
		}
		for range 1 + random.IntN(24) {
			var members []string
			for _, at := range random.Perm(3 + random.IntN(len(p.nodes)-2))[:3] {
				members = append(members, p.nodes[at])
			}
			p.members, p.leaders = append(p.members, members), append(p.leaders, members[0])
		}
		if seed%2 == 0 {
			p.leaving, p.nodes = p.nodes[0], p.nodes[1:]
		}
		for steps := 0; ; steps++ {
			next, found := p.next()
			if !found {
				break
			}
			switch members := &p.members[next.shard]; next.action {
			case "add":
				*members = append(*members, next.node)
			case "remove":
				*members = slices.DeleteFunc(*members, func(each string) bool { return each == next.node })
			case "lead":
				p.leaders[next.shard] = next.node
			}
			if members := p.members[next.shard]; steps > 1000 || len(members) < 3 || !slices.Contains(members, p.leaders[next.shard]) {
				t.Fatalf("seed %d, step %d: %v leaves %+v", seed, steps, next, p)
			}
		}
		all := slices.Concat(p.members...)
		if len(all) != 3*len(p.members) || slices.Contains(all, p.leaving) || spread(p.nodes, all) > 1 || spread(p.nodes, p.leaders) > 2 {
			t.Fatalf("seed %d ends with %+v", seed, p)
		}
	}
}

// The values are from Redis Cluster's specification and the manual of CLUSTER KEYSLOT.
func TestSlotsAreThoseOfRedis(t *testing.T) {
	for key, slot := range map[string]int{"123456789": 0x31c3, "somekey": 11058, "foo{hash_tag}": 2515, "{123456789}{x}": 0x31c3} {
		if found := slotOf([]byte(key)); found != slot {
			t.Errorf("%s is in slot %d", key, found)
		}
	}
	for _, shards := range []int{1, 3, 7, shardsMax} {
		c := &cluster{Shards: shards}
		for slot := range slots {
			if first, last := c.slotsOf(c.shardOf(slot)); slot < first || slot > last {
				t.Fatalf("of %d shards, that of slot %d has %d to %d", shards, slot, first, last)
			}
		}
	}
}
