// SPDX-License-Identifier: BSD-3-Clause

// What a node answers to other nodes and to its operator.

package main

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
)

func (n *node) shardNumber(request *http.Request) (int, error) {
	number, err := strconv.Atoi(request.PathValue("shard"))
	if cluster := n.cluster.Load(); err != nil || cluster == nil || number < 0 || number >= cluster.Shards {
		return 0, fmt.Errorf("there is no shard %s", request.PathValue("shard"))
	}
	return number, nil
}

func (n *node) running(request *http.Request) (*shard, *replica, error) {
	number, err := n.shardNumber(request)
	if err != nil {
		return nil, nil, err
	}
	if s := n.shards[number].Load(); s != nil {
		if r := s.replica.Load(); r != nil {
			return s, r, nil
		}
	}
	return nil, nil, fmt.Errorf("it runs no replica of shard %d", number)
}

func (n *node) conforming(wanted bool) http.HandlerFunc {
	return answering(func(request *http.Request, told *membership) (any, error) {
		number, err := n.shardNumber(request)
		if err != nil {
			return nil, err
		}
		return n.conform(number, told, wanted)
	})
}

// For what the leader does about the node with that address.
func (n *node) changingMembers(change func(*shard, *replica, string) error) http.HandlerFunc {
	return answering(func(request *http.Request, address *string) (any, error) {
		s, r, err := n.running(request)
		if err != nil || !r.leads() {
			return nil, errors.Join(err, errNotLeader)
		}
		r.changing.Lock()
		defer r.changing.Unlock()
		return nil, change(s, r, *address)
	})
}

type commandsToRun struct {
	Commands []byte
	Count    int
	Writes   bool
}

func (n *node) runCommands(asked *http.Request, given *commandsToRun) (any, error) {
	_, r, err := n.running(asked)
	if err != nil {
		return nil, err
	}
	q := &request{commands: given.Commands, count: given.Count, writes: given.Writes}
	if q.writes {
		q.charge = int64(len(q.commands) + q.count*recordBytes)
	}
	return r.run(q)
}

// The leader's has every write that was acknowledged before.
func (n *node) sendDump(w http.ResponseWriter, request *http.Request) {
	s, r, err := n.running(request)
	if err == nil && !request.URL.Query().Has("local") {
		err = r.confirm()
	}
	var view *view
	if err == nil {
		view, err = s.store.view()
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer view.release()
	if view.dump(w) != nil {
		panic(http.ErrAbortHandler)
	}
}

func (n *node) acceptRaft(w http.ResponseWriter, request *http.Request) {
	if s, _, err := n.running(request); err == nil && s.incarnation == request.PathValue("incarnation") {
		s.streams.Load().take(w)
	} else {
		http.NotFound(w, request)
	}
}

func (n *node) api() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /gossip", answering(func(_ *http.Request, told *greeting) (any, error) { return n.hear(told) }))
	mux.Handle("POST /retire", answering(func(*http.Request, *struct{}) (any, error) { return nil, n.retire() }))
	mux.Handle("PUT /shards/{shard}", n.conforming(true))
	mux.Handle("DELETE /shards/{shard}", n.conforming(false))
	mux.Handle("POST /shards/{shard}/add", n.changingMembers((*shard).add))
	mux.Handle("POST /shards/{shard}/remove", n.changingMembers((*shard).remove))
	mux.Handle("POST /shards/{shard}/lead", n.changingMembers((*shard).handOver))
	mux.Handle("POST /shards/{shard}/run", answering(n.runCommands))
	mux.HandleFunc("GET /shards/{shard}/dump", n.sendDump)
	mux.HandleFunc("GET /raft/{shard}/{incarnation}", n.acceptRaft)
	return mux
}
