// SPDX-License-Identifier: BSD-3-Clause

// Redis Cluster's view of the shards: slots, and the commands that describe them.

package main

import (
	"bytes"
	"crypto/sha1"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"
)

const slots = 16384

// CRC-16/XMODEM of the key, or of what it has between its first braces.
func slotOf(key []byte) int {
	if _, rest, found := bytes.Cut(key, []byte("{")); found {
		if tag, _, found := bytes.Cut(rest, []byte("}")); found && len(tag) > 0 {
			key = tag
		}
	}
	var crc uint16
	for _, b := range key {
		x := crc>>8 ^ uint16(b)
		x ^= x >> 4
		crc = crc<<8 ^ x<<12 ^ x<<5 ^ x
	}
	return int(crc) % slots
}

func (c *cluster) shardOf(slot int) int { return slot * c.Shards / slots }

func (c *cluster) slotsOf(shard int) (first, last int) {
	return (shard*slots + c.Shards - 1) / c.Shards, ((shard+1)*slots+c.Shards-1)/c.Shards - 1
}

func (r *report) id() string { return fmt.Sprintf("%x", sha1.Sum([]byte(r.Address))) }

// As Redis writes it, with no brackets around the host.
func (r *report) endpoint() (host string, port int) {
	host, text, _ := net.SplitHostPort(r.Clients)
	port, _ = strconv.Atoi(text)
	return host, port
}

// To clients a node is the master of the shards that it leads. Only leaders answer, so none is shown as a replica.
type topology struct {
	cluster *cluster
	nodes   []*report
	// By node, the first and the last slot of each shard that it leads.
	slots map[*report][]int
	count int
}

func (n *node) topology() *topology {
	reports := n.reports()
	t := &topology{cluster: n.cluster.Load(), slots: map[*report][]int{}}
	for shard := 0; t.cluster != nil && shard < t.cluster.Shards; shard++ {
		if leader := leaderOf(reports, shard); leader != nil {
			first, last := t.cluster.slotsOf(shard)
			t.slots[leader] = append(t.slots[leader], first, last)
			t.count += last - first + 1
		}
	}
	for _, address := range slices.Sorted(maps.Keys(reports)) {
		if each := reports[address]; each.isFresh() || len(t.slots[each]) > 0 {
			t.nodes = append(t.nodes, each)
		}
	}
	return t
}

func (t *topology) appendSlots(to []byte) []byte {
	var all []any
	for _, each := range t.nodes {
		host, port := each.endpoint()
		for pair := range slices.Chunk(t.slots[each], 2) {
			all = append(all, []any{pair[0], pair[1], []any{host, port, each.id()}})
		}
	}
	return appendValue(to, all, false)
}

func (t *topology) appendShards(to []byte, resp3 bool) []byte {
	var all []any
	for _, each := range t.nodes {
		var bounds []any
		for _, slot := range t.slots[each] {
			bounds = append(bounds, slot)
		}
		host, port := each.endpoint()
		health := map[bool]string{true: "online", false: "fail"}[each.isFresh()]
		node := pairs{"id", each.id(), "port", port, "ip", host, "endpoint", host, "role", "master", "replication-offset", 0, "health", health}
		all = append(all, pairs{"slots", bounds, "nodes", []any{node}})
	}
	return appendValue(to, all, resp3)
}

func (t *topology) nodesText(own string) string {
	var text strings.Builder
	for _, each := range t.nodes {
		flags, link := "master", "connected"
		if each.Address == own {
			flags = "myself,master"
		} else if !each.isFresh() {
			flags, link = "master,fail", "disconnected"
		}
		host, port := each.endpoint()
		_, bus, _ := net.SplitHostPort(each.Address)
		fmt.Fprintf(&text, "%s %s:%d@%s %s - 0 %d 0 %s", each.id(), host, port, bus, flags, each.heard.UnixMilli(), link)
		for pair := range slices.Chunk(t.slots[each], 2) {
			fmt.Fprintf(&text, " %d-%d", pair[0], pair[1])
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func (c *client) cluster(words [][]byte) []byte {
	t := c.node.topology()
	switch what := strings.ToLower(string(words[1])); {
	case what == "slots":
		return t.appendSlots(nil)
	case what == "shards":
		return t.appendShards(nil, c.resp3)
	case what == "nodes":
		return redcon.AppendBulkString(nil, t.nodesText(c.node.address))
	case what == "myid":
		return redcon.AppendBulkString(nil, (&report{Address: c.node.address}).id())
	case what == "keyslot" && len(words) == 3:
		return redcon.AppendInt(nil, int64(slotOf(words[2])))
	case what == "info":
		state := map[bool]string{true: "ok", false: "fail"}[t.count == slots]
		return redcon.AppendBulkString(nil, fmt.Sprintf("cluster_state:%s\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%[2]d\r\n"+
			"cluster_known_nodes:%d\r\ncluster_size:%d\r\n", state, t.count, len(t.nodes), len(t.slots)))
	}
	return errorReply("ERR there are CLUSTER SLOTS, SHARDS, NODES, INFO, MYID and KEYSLOT; lwckv_node manages the cluster")
}
