// SPDX-License-Identifier: BSD-3-Clause

// The commands that a node answers itself: those about the connection, and its transaction.

package main

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/redcon"
)

// Clients choose their commands by it.
const redisVersion = "7.0.15"

type ownCommand struct {
	arity int
	// It returns nil if it has seen to its reply.
	run                 func(c *client, words [][]byte) []byte
	beforeAuth, inMulti bool
}

var ownCommands map[string]ownCommand

func init() {
	ok := func(*client, [][]byte) []byte { return okReply }
	ownCommands = map[string]ownCommand{
		"auth":    {-2, (*client).auth, true, false},
		"hello":   {-1, (*client).hello, true, false},
		"quit":    {-1, func(c *client, _ [][]byte) []byte { c.leaving = true; return okReply }, true, true},
		"ping":    {arity: -1, run: (*client).ping},
		"echo":    {arity: 2, run: (*client).ping},
		"select":  {arity: 2, run: (*client).selectDatabase},
		"client":  {arity: -2, run: (*client).client},
		"info":    {arity: -1, run: (*client).info},
		"config":  {arity: -3, run: (*client).config},
		"command": {arity: -1, run: (*client).command},
		"cluster": {arity: -2, run: (*client).cluster},
		"asking":  {arity: 1, run: ok}, "readonly": {arity: 1, run: ok}, "readwrite": {arity: 1, run: ok},
		"multi":   {1, (*client).multi, false, true},
		"exec":    {1, (*client).exec, false, true},
		"discard": {1, (*client).discard, false, true},
		"watch":   {-2, (*client).watch, false, true},
		"unwatch": {arity: 1, run: func(c *client, _ [][]byte) []byte { c.transaction = transaction{}; return okReply }},
	}
}

func is(word []byte, name string) bool { return strings.EqualFold(string(word), name) }

func (c *client) auth(words [][]byte) []byte {
	given, right := sha256.Sum256(words[len(words)-1]), sha256.Sum256([]byte(c.node.password))
	if len(words) > 3 || (len(words) == 3 && !is(words[1], "default")) || subtle.ConstantTimeCompare(given[:], right[:]) != 1 {
		return errorReply("WRONGPASS invalid username-password pair or user is disabled.")
	}
	c.authenticated = true
	c.connection.SetReadDeadline(time.Time{})
	return okReply
}

func (c *client) hello(words [][]byte) []byte {
	if len(words) > 1 && !is(words[1], "2") && !is(words[1], "3") {
		return errorReply("NOPROTO unsupported protocol version")
	}
	for rest := words[min(2, len(words)):]; len(rest) > 0; {
		if len(rest) >= 2 && is(rest[0], "setname") {
			c.name, rest = string(rest[1]), rest[2:]
		} else if len(rest) < 3 || !is(rest[0], "auth") {
			return errorReply("ERR Syntax error in HELLO option '%.100s'", rest[0])
		} else if reply := c.auth(rest[:3]); reply[0] == '-' {
			return reply
		} else {
			rest = rest[3:]
		}
	}
	if !c.authenticated {
		return errorReply("NOAUTH Authentication required: use HELLO 3 AUTH default PASSWORD")
	}
	if len(words) > 1 {
		c.resp3 = is(words[1], "3")
	}
	protocol := map[bool]int{true: 3, false: 2}[c.resp3]
	return appendValue(nil, pairs{"server", "redis", "version", redisVersion, "proto", protocol, "id", c.id, "mode", "cluster", "role", "master", "modules", []any{}}, c.resp3)
}

func (c *client) ping(words [][]byte) []byte {
	if len(words) > 1 {
		return redcon.AppendBulk(nil, words[1])
	}
	return redcon.AppendString(nil, "PONG")
}

func (c *client) selectDatabase(words [][]byte) []byte {
	if !is(words[1], "0") {
		return errorReply("ERR SELECT is not allowed in cluster mode")
	}
	return okReply
}

func (c *client) client(words [][]byte) []byte {
	switch {
	case is(words[1], "id"):
		return redcon.AppendInt(nil, int64(c.id))
	case is(words[1], "getname") && c.name == "":
		return c.inProtocol(nullReply)
	case is(words[1], "getname"):
		return redcon.AppendBulkString(nil, c.name)
	case is(words[1], "setname") && len(words) == 3:
		c.name = string(words[2])
	case !is(words[1], "setinfo"):
		return errorReply("ERR unknown subcommand '%.100s'", words[1])
	}
	return okReply
}

func (c *client) info([][]byte) []byte {
	return redcon.AppendBulkString(nil, fmt.Sprintf("# Server\r\nredis_version:%s\r\nlwckv_version:%s\r\nredis_mode:cluster\r\n\r\n"+
		"# Clients\r\nconnected_clients:%d\r\n\r\n# Stats\r\ntotal_commands_processed:%d\r\n\r\n# Persistence\r\nloading:0\r\n\r\n"+
		"# Replication\r\nrole:master\r\n\r\n# Cluster\r\ncluster_enabled:1\r\n",
		redisVersion, version, c.node.clients.open.Load(), c.node.clients.commands.Load()))
}

// What Redis would be set to, to behave like this.
func (c *client) config(words [][]byte) []byte {
	if !is(words[1], "get") {
		return errorReply("ERR there is only CONFIG GET")
	}
	var found pairs
	for _, name := range words[2:] {
		if value, known := map[string]string{"appendonly": "yes", "appendfsync": "always", "save": ""}[string(name)]; known {
			found = append(found, string(name), value)
		}
	}
	return appendValue(nil, found, c.resp3)
}

func (c *client) command(words [][]byte) []byte {
	if len(words) > 1 {
		return errorReply("ERR unknown subcommand '%.100s'", words[1])
	}
	var all []any
	for _, name := range slices.Sorted(maps.Keys(c.node.commands)) {
		info, flag := c.node.commands[name], status("loading")
		if info.Writes {
			flag = "write"
		} else if info.Reads {
			flag = "readonly"
		}
		all = append(all, []any{name, info.Arity, []any{flag}, info.FirstKey, info.LastKey, info.KeyStep, []any{}, []any{}, []any{}, []any{}})
	}
	return appendValue(nil, all, false)
}
