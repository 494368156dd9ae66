// SPDX-License-Identifier: BSD-3-Clause

// Takes a client's commands to their shards, or tells it where those are.

package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/tidwall/redcon"
)

// A command waits so long for its shard to have a leader.
const leaderPatience = 4 * time.Second

// A pipeline's commands for one shard.
type pending struct {
	request
	parts []part
}

// The last reply of so many commands is the client's reply with that number.
type part struct {
	reply, count, slot int
	resp3              bool
}

func (n *node) replicaOf(number int) *replica {
	if s := n.shards[number].Load(); s != nil {
		return s.replica.Load()
	}
	return nil
}

var notInClusterReply = errorReply("CLUSTERDOWN this node is in no cluster yet")

func (c *client) send(slot int, writes bool, charge int64, count int, appendTo func([]byte) []byte) {
	cluster := c.node.cluster.Load()
	if cluster == nil {
		c.answer(notInClusterReply)
		return
	}
	number := cluster.shardOf(slot)
	if s := c.node.shards[number].Load(); charge > 0 && s != nil && s.isFull() && s.replica.Load().leads() {
		c.answer(failure(errFull, nil, slot))
		return
	}
	p := c.pending[number]
	if p == nil {
		p = &pending{}
		c.pending[number] = p
	}
	p.commands, p.count, p.writes = appendTo(p.commands), p.count+count, p.writes || writes
	p.charge += charge
	p.parts = append(p.parts, part{len(c.replies), count, slot, c.resp3})
	c.answer(nil)
	if max(int64(len(p.commands)), p.charge) > entryBytes {
		c.settle()
	}
}

// Runs what is pending, on all its shards at once.
func (c *client) settle() {
	for number, p := range c.pending {
		c.node.replicaOf(number).submit(&p.request)
	}
	for number, p := range c.pending {
		leader := c.node.conclude(number, &p.request)
		for _, each := range p.parts {
			if p.err != nil {
				c.replies[each.reply] = failure(p.err, leader, each.slot)
				continue
			}
			reply := p.replies[each.count-1]
			if p.replies = p.replies[each.count:]; each.resp3 {
				reply = appendAsRESP3(nil, reply)
			}
			c.replies[each.reply] = reply
		}
	}
	clear(c.pending)
}

// Waits for a request that was submitted. If another node leads the shard, it returns that one.
func (n *node) conclude(number int, q *request) *report {
	for deadline := time.Now().Add(leaderPatience); ; n.replicaOf(number).submit(q) {
		if <-q.done; !errors.Is(q.err, errNotLeader) {
			return nil
		}
		if leader := n.otherLeader(number); leader != nil || time.Now().After(deadline) {
			return leader
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// A replica hears of a new leader before the gossip does.
func (n *node) otherLeader(number int) *report {
	r := n.replicaOf(number)
	n.neighbours.Lock()
	defer n.neighbours.Unlock()
	leader := leaderOf(n.neighbours.reports, number)
	if r != nil && r.raft.LastIndex() > 0 {
		_, id := r.raft.LeaderWithID()
		leader = n.neighbours.reports[nodeOf(id)]
	}
	if leader == nil || !leader.isFresh() {
		return nil
	}
	return leader
}

func failure(err error, leader *report, slot int) []byte {
	if leader != nil {
		host, port := leader.endpoint()
		return errorReply("MOVED %d %s:%d", slot, host, port)
	}
	if errors.Is(err, errNotLeader) {
		return errorReply("CLUSTERDOWN the shard has no leader that this node can reach")
	}
	if errors.Is(err, errFull) {
		return errorReply("OOM %v", err)
	}
	return errorReply("IOERR %v", err)
}

// Runs one command after all that came before it. Its reply is in RESP2.
func (c *client) runOn(number, slot int, writes bool, words ...[]byte) []byte {
	c.settle()
	q := &request{commands: appendCommand(nil, words...), count: 1, writes: writes}
	c.node.replicaOf(number).submit(q)
	if leader := c.node.conclude(number, q); q.err != nil && slot < 0 {
		return errorReply("TRYAGAIN the leader of shard %d has changed", number)
	} else if q.err != nil {
		return failure(q.err, leader, slot)
	}
	return q.replies[0]
}

func (n *node) ledShards() (numbers []int) {
	for number := range n.shards {
		if n.replicaOf(number).leads() {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// Returns whether every shard has one.
func (n *node) awaitLeaders() bool {
	deadline, cluster := time.Now().Add(leaderPatience), n.cluster.Load()
	for number := 0; cluster != nil && number < cluster.Shards; number++ {
		for !n.replicaOf(number).leads() && n.otherLeader(number) == nil {
			if time.Sleep(20 * time.Millisecond); time.Now().After(deadline) {
				return false
			}
		}
	}
	return cluster != nil
}

// What a node that leads no shard answers.
var emptyReplies = map[string][]byte{"dbsize": []byte(":0\r\n"), "keys": []byte("*0\r\n"), "randomkey": nullReply, "flushall": okReply, "flushdb": okReply}

// As in Redis Cluster, a command without keys is about the slots that this node is the master of.
func (c *client) onLedShards(info *commandInfo, words [][]byte) []byte {
	if !c.node.awaitLeaders() {
		return errorReply("CLUSTERDOWN a shard has no leader, so its keys would be left out")
	}
	if info.Name == "scan" {
		return c.scan(words)
	}
	whole, known := emptyReplies[info.Name]
	if !known {
		return errorReply("ERR a cluster spreads its keys by their hash, so it has no '%s'", info.Name)
	}
	for _, number := range c.node.ledShards() {
		whole = merged(whole, c.runOn(number, -1, info.Writes, words...))
	}
	return c.inProtocol(whole)
}

// Its cursor holds the shard, and that store's own cursor.
func (c *client) scan(words [][]byte) []byte {
	cursor, err := strconv.ParseUint(string(words[1]), 10, 63)
	if err != nil {
		return errorReply("ERR invalid cursor")
	}
	number, inner := int(cursor%shardsMax), cursor/shardsMax
	nextLed := func(from int) int {
		for _, each := range c.node.ledShards() {
			if each >= from {
				return each
			}
		}
		return -1
	}
	if cursor == 0 {
		if number = nextLed(0); number < 0 {
			return appendValue(nil, []any{"0", []any{}}, false)
		}
	} else if !c.node.replicaOf(number).leads() {
		return errorReply("ERR invalid cursor: the shard has another leader now. Scan again from 0")
	}
	reply := c.runOn(number, -1, false, append([][]byte{words[0], strconv.AppendUint(nil, inner, 10)}, words[2:]...)...)
	if reply[0] != '*' {
		return reply
	}
	items := itemsOf(reply)
	if inner, _ = strconv.ParseUint(string(items[0].Data), 10, 64); inner == 0 {
		number = max(nextLed(number+1), 0)
	}
	return append(redcon.AppendBulkUint(redcon.AppendArray(nil, 2), inner*shardsMax+uint64(number)), items[1].Raw...)
}
