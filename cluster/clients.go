// SPDX-License-Identifier: BSD-3-Clause

// Redis clients: their connections, and which of their commands go to which shard.

package main

import (
	"bytes"
	"errors"
	"log"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/redcon"
)

// Each is within the daemon's own, or a replica would choke on an entry that all must apply.
const (
	requestBytesMax     = 32 << 20
	requestWordsMax     = 128 << 10
	bytesBeforeAuthMax  = 16 << 10
	pipelineCommandsMax = 256
	clientsMax          = 10000
	authPatience        = 10 * time.Second
	// For a client that does not read its replies.
	writePatience = 30 * time.Second
)

type clients struct {
	open, ids, commands atomic.Int64
}

type client struct {
	node          *node
	connection    net.Conn
	id            int
	name          string
	authenticated bool
	resp3         bool
	leaving       bool
	transaction
	// The replies so far. Those that are nil wait for their requests, by shard.
	replies [][]byte
	pending map[int]*pending
}

func (n *node) serveClients(listener net.Listener) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			time.Sleep(gossipInterval)
		} else if n.clients.open.Load() >= clientsMax {
			connection.Write(errorReply("ERR max number of clients reached"))
			connection.Close()
		} else {
			n.clients.open.Add(1)
			go (&client{node: n, connection: connection, id: int(n.clients.ids.Add(1)), pending: map[int]*pending{}}).serve()
		}
	}
}

// Takes the whole commands among the bytes, and returns the rest.
func (c *client) take(unread []byte) []byte {
	for len(c.replies) < pipelineCommandsMax && !c.leaving {
		whole, words, _, rest, err := redcon.ReadNextCommand(unread, nil)
		limit := map[bool]int{true: requestBytesMax, false: bytesBeforeAuthMax}[c.authenticated]
		if err == nil && (len(words) > requestWordsMax || (!whole && len(unread) > limit) || (whole && len(unread)-len(rest) > limit) ||
			slices.ContainsFunc(words, func(word []byte) bool { return len(word) > valueBytesMax })) {
			err = errors.New("the request is too large")
		}
		if err != nil {
			c.answer(errorReply("ERR %v", err))
			c.leaving = true
		} else if !whole {
			break
		} else if unread = rest; len(words) > 0 {
			c.node.clients.commands.Add(1)
			c.dispatch(words)
		}
	}
	return unread
}

func (c *client) serve() {
	defer c.node.clients.open.Add(-1)
	defer c.connection.Close()
	defer func() {
		// The parser does not check every length for an overflow.
		if cause := recover(); cause != nil {
			log.Printf("has closed client %s: %v", c.connection.RemoteAddr(), cause)
		}
	}()
	var unread []byte
	c.connection.SetReadDeadline(time.Now().Add(authPatience))
	for !c.leaving {
		if unread = c.take(unread); len(c.replies) == 0 {
			if cap(unread)-len(unread) < 1024 {
				unread = slices.Grow(unread, max(16<<10, len(unread)))
			}
			size, err := c.connection.Read(unread[len(unread):cap(unread)])
			unread, c.leaving = unread[:len(unread)+size], c.leaving || err != nil
			continue
		}
		c.settle()
		out := net.Buffers(c.replies)
		c.replies = nil
		c.connection.SetWriteDeadline(time.Now().Add(writePatience))
		if _, err := out.WriteTo(c.connection); err != nil {
			return
		}
	}
}

func (c *client) answer(reply []byte) {
	c.replies = append(c.replies, reply)
}

func (c *client) inProtocol(reply []byte) []byte {
	if c.resp3 && bytes.Contains(reply, []byte("-1\r\n")) {
		return appendAsRESP3(nil, reply)
	}
	return reply
}

func fits(arity, count int) bool {
	return count == arity || (arity < 0 && count >= -arity)
}

// -1 if it has no key.
func (info *commandInfo) slot(words [][]byte) (slot int, ok bool) {
	slot, last := -1, info.LastKey
	if last < 0 {
		last += len(words)
	}
	for at := info.FirstKey; at > 0 && at <= last; at += info.KeyStep {
		if own := slotOf(words[at]); slot < 0 {
			slot = own
		} else if own != slot {
			return 0, false
		}
	}
	return slot, true
}

var crossSlotReply = errorReply("CROSSSLOT Keys in request don't hash to the same slot")

func (c *client) refuse(reply []byte) {
	c.failed = c.inMulti
	c.answer(reply)
}

func (c *client) dispatch(words [][]byte) {
	name := strings.ToLower(string(words[0]))
	own, isOwn := ownCommands[name]
	info := c.node.commands[name]
	switch {
	case !c.authenticated && !own.beforeAuth:
		c.answer(errorReply("NOAUTH Authentication required."))
	case isOwn && !fits(own.arity, len(words)), !isOwn && info != nil && !fits(info.Arity, len(words)):
		c.refuse(errorReply("ERR wrong number of arguments for '%s' command", name))
	case isOwn && c.inMulti && !own.inMulti && name != "ping" && name != "echo":
		c.refuse(errorReply("ERR a transaction in a cluster has only commands with keys"))
	case isOwn && (!c.inMulti || own.inMulti):
		if reply := own.run(c, words); reply != nil {
			c.answer(reply)
		}
	case !isOwn && (info == nil || !(info.Reads || info.Writes)):
		c.refuse(errorReply("ERR unknown command '%.100s'", name))
	default:
		c.route(info, words)
	}
}

func (c *client) route(info *commandInfo, words [][]byte) {
	switch slot, ok := info.slot(words); {
	case !ok:
		c.refuse(crossSlotReply)
	case c.inMulti:
		c.queue(info, slot, words)
	case slot < 0:
		c.answer(c.onLedShards(info, words))
	default:
		c.send(slot, info.Writes, info.charge(words), 1, func(to []byte) []byte { return appendCommand(to, words...) })
	}
}
