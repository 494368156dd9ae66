// SPDX-License-Identifier: BSD-3-Clause

// The two ways to the local daemon: JSON-RPC, and a store's Redis socket.

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/tidwall/redcon"
)

// The path of its socket.
type daemon string

type params map[string]any

type rpcError struct {
	Code    int
	Message string
}

func (e *rpcError) Error() string { return e.Message }
func (e *rpcError) Unwrap() error { return syscall.Errno(-e.Code) }

// For a call that the daemon answers at once. An open, a close or a page may take any time.
const daemonPatience = 3 * time.Second

func (d daemon) ask(method string, given params, result any, patience time.Duration) error {
	connection, err := net.DialTimeout("unix", string(d), daemonPatience)
	if err != nil {
		return fmt.Errorf("cannot reach the daemon: %s", err.Error())
	}
	defer connection.Close()
	if patience > 0 {
		connection.SetDeadline(time.Now().Add(patience))
	}
	request := params{"jsonrpc": "2.0", "id": 1, "method": method}
	if len(given) > 0 {
		request["params"] = given
	}
	reply := struct {
		Result any
		Error  *rpcError
	}{Result: result}
	if err = json.NewEncoder(connection).Encode(request); err == nil {
		err = json.NewDecoder(connection).Decode(&reply)
	}
	if err != nil {
		return fmt.Errorf("the daemon has not answered %s: %s", method, err.Error())
	}
	if reply.Error != nil {
		return fmt.Errorf("%s: %w", method, reply.Error)
	}
	return nil
}

func (d daemon) call(method string, given params, result any) error {
	return d.ask(method, given, result, 0)
}

type storeInfo struct {
	Name          string
	State, Reason string
	UsedBytes     int64 `json:"used_bytes"`
	CapacityBytes int64 `json:"capacity_bytes"`
	MaxValueBytes int64 `json:"max_value_bytes"`
}

func (info *storeInfo) room() int64 { return info.CapacityBytes/100*fullPercent - info.UsedBytes }

func (d daemon) stores() (stores []storeInfo, err error) {
	err = d.ask("lwckv_get_stores", nil, &stores, daemonPatience)
	return stores, err
}

// Asking by name would put an error in the daemon's log.
func (d daemon) hasBdev(name string) bool {
	type bdev struct{ Name string }
	var all []bdev
	d.call("bdev_get_bdevs", nil, &all)
	return slices.Contains(all, bdev{name})
}

// What the node knows of a command: no more than this.
type commandInfo struct {
	Name                           string
	Arity                          int
	FirstKey                       int `json:"first_key"`
	LastKey                        int `json:"last_key"`
	KeyStep                        int `json:"key_step"`
	Reads, Writes, Grows, Inflates bool
}

// The most room that it can take.
func (info *commandInfo) charge(words [][]byte) (bytes int64) {
	if info.Inflates {
		bytes = valueBytesMax
	}
	for at := 0; info.Grows && at < len(words); at++ {
		bytes += int64(len(words[at])) + recordBytes
	}
	return bytes
}

func appendCommand[T string | []byte](to []byte, words ...T) []byte {
	to = redcon.AppendArray(to, len(words))
	for _, word := range words {
		to = redcon.AppendBulk(to, []byte(word))
	}
	return to
}

// A connection to a store's Redis socket.
type pipeline struct {
	net.Conn
	unread []byte
}

const readBytes = 64 << 10

// Sends so many commands, and returns their replies. After an error it is of no more use.
func (p *pipeline) exchange(commands []byte, count int) (replies [][]byte, err error) {
	err = p.stream(commands, count, func(reply []byte) { replies = append(replies, reply) })
	return replies, err
}

func (p *pipeline) stream(commands []byte, count int, take func(reply []byte)) error {
	// The daemon stops reading while its replies are not read.
	sent := make(chan struct{})
	send := func() {
		if _, err := p.Write(commands); err != nil {
			p.Close()
		}
		close(sent)
	}
	if len(commands) < readBytes {
		send()
	} else {
		go send()
	}
	for count > 0 {
		if size, reply := redcon.ReadNextRESP(p.unread); size > 0 {
			if reply.Type == redcon.Error && len(reply.Data) > 8 && string(reply.Data[:8]) == "REPLICA " {
				return errors.New(string(reply.Data[8:]))
			}
			take(p.unread[:size:size])
			p.unread, count = p.unread[size:], count-1
			continue
		}
		if cap(p.unread)-len(p.unread) < readBytes/16 {
			p.unread = slices.Grow(p.unread, max(readBytes, len(p.unread)))
		}
		size, err := p.Read(p.unread[len(p.unread):cap(p.unread)])
		if err != nil {
			return fmt.Errorf("the daemon has gone: %w", err)
		}
		p.unread = p.unread[:len(p.unread)+size]
	}
	<-sent
	return nil
}
