// SPDX-License-Identifier: BSD-3-Clause

// A Redis client that knows which of its commands may have taken effect.

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"time"
)

var errNoEffect = errors.New("it has had no effect")

type caller struct {
	rig         *rig
	random      *rand.Rand
	patience    time.Duration
	connections map[string]*pipeline
	// Of the node that answered last.
	address string
}

func (r *rig) newCaller(seed uint64) *caller {
	return &caller{rig: r, random: rand.New(rand.NewPCG(seed, 0)), patience: 2 * time.Second, connections: map[string]*pipeline{}}
}

func (c *caller) on(address string, commands ...[]string) ([][]byte, error) {
	p := c.connections[address]
	if p == nil {
		connection, err := net.Dial("tcp", address)
		if err == nil {
			p = &pipeline{Conn: connection}
			p.SetDeadline(time.Now().Add(c.patience))
			_, err = p.exchange(appendCommand(nil, "AUTH", c.rig.password), 1)
		}
		if err != nil {
			return nil, errors.Join(errNoEffect, err)
		}
		c.connections[address] = p
	}
	var sent []byte
	for _, words := range commands {
		sent = appendCommand(sent, words...)
	}
	p.SetDeadline(time.Now().Add(c.patience))
	replies, err := p.exchange(sent, len(commands))
	if err != nil {
		p.Close()
		delete(c.connections, address)
	}
	return replies, err
}

// Begins at any node, follower or not, and returns the last command's reply.
func (c *caller) ask(commands ...[]string) ([]byte, error) {
	return c.askFrom(c.rig.hosts[c.random.IntN(len(c.rig.hosts))].clients, commands...)
}

func (c *caller) askFrom(address string, commands ...[]string) ([]byte, error) {
	for range 16 {
		replies, err := c.on(address, commands...)
		if err != nil {
			return nil, err
		}
		reply := replies[len(replies)-1]
		if words := strings.Fields(string(reply)); words[0] == "-MOVED" {
			address = words[2]
			continue
		}
		c.address = address
		return outcome(reply)
	}
	return nil, fmt.Errorf("%w: it was sent on too often", errNoEffect)
}

// What the manual promises of each error.
func outcome(reply []byte) ([]byte, error) {
	switch strings.Fields(string(reply))[0] {
	case "-MOVED", "-CLUSTERDOWN":
		return nil, fmt.Errorf("%w: %s", errNoEffect, reply)
	case "-IOERR":
		return nil, errors.New(string(reply))
	}
	return reply, nil
}

// For a command that may run twice.
func (c *caller) insist(words ...string) (reply string) {
	c.rig.Helper()
	c.rig.eventually(func() error {
		found, err := c.ask(words)
		reply = string(found)
		return err
	})
	return reply
}

func bulk(text string) string { return fmt.Sprintf("$%d\r\n%s\r\n", len(text), text) }

// The node that answered last, and no other.
func (c *caller) askSame(commands ...[]string) ([]byte, error) {
	replies, err := c.on(c.address, commands...)
	if err != nil {
		return nil, err
	}
	return outcome(replies[len(replies)-1])
}

func (c *caller) close() {
	for _, each := range c.connections {
		each.Close()
	}
}
