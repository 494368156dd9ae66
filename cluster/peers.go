// SPDX-License-Identifier: BSD-3-Clause

// How nodes and their operator reach each other: HTTP over mutual TLS, on one port. Raft's own
// connections begin as a request there too.

package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const peerPatience = 5 * time.Second

type peers struct {
	dialer *tls.Dialer
	client *http.Client
}

// `local` may be nil.
func newPeers(config *tls.Config, local net.Addr) *peers {
	dialer := &tls.Dialer{Config: config, NetDialer: &net.Dialer{Timeout: peerPatience, LocalAddr: local}}
	return &peers{dialer, &http.Client{Transport: &http.Transport{DialTLSContext: dialer.DialContext}}}
}

// The caller closes the body.
func (p *peers) open(until context.Context, address, method, path string, given any) (io.ReadCloser, error) {
	if err := checkAddress(address, address); err != nil {
		return nil, err
	}
	body, _ := json.Marshal(given)
	request, err := http.NewRequestWithContext(until, method, "https://"+address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := p.client.Do(request)
	if errors.As(err, &tls.RecordHeaderError{}) || errors.Is(err, http.ErrSchemeMismatch) {
		return nil, fmt.Errorf("%s is not a node's --address: it may be that of its --clients", address)
	} else if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s: %s", address, bytes.TrimSpace(text))
	}
	return response.Body, nil
}

func (p *peers) call(until context.Context, address, method, path string, given, result any) error {
	body, err := p.open(until, address, method, path, given)
	if err != nil {
		return err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	return cmp.Or(err, json.Unmarshal(text, &result))
}

// Makes a handler of a function that takes and gives JSON.
func answering[T any](answer func(request *http.Request, given *T) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		var given T
		var result any
		err := json.NewDecoder(request.Body).Decode(&given)
		if err == nil {
			result, err = answer(request, &given)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		json.NewEncoder(w).Encode(result)
	}
}

// One replica's connections, as raft.StreamLayer.
type streams struct {
	peers    *peers
	address  raft.ServerAddress
	accepted chan net.Conn
	closed   chan struct{}
	closing  sync.Once
}

const streamAccepted = "HTTP/1.1 101 Switching Protocols\r\n\r\n"

func newStreams(p *peers, address raft.ServerAddress) *streams {
	return &streams{peers: p, address: address, accepted: make(chan net.Conn), closed: make(chan struct{})}
}

func (s *streams) Network() string { return "tcp" }
func (s *streams) String() string  { return string(s.address) }
func (s *streams) Addr() net.Addr  { return s }

func (s *streams) Close() error {
	s.closing.Do(func() { close(s.closed) })
	return nil
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case connection := <-s.accepted:
		return connection, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *streams) take(w http.ResponseWriter) {
	connection, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	io.WriteString(connection, streamAccepted)
	select {
	case s.accepted <- connection:
	case <-s.closed:
		connection.Close()
	}
}

func (s *streams) Dial(to raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	address, path, _ := strings.Cut(string(to), "/")
	connection, err := s.peers.dialer.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	connection.SetDeadline(time.Now().Add(timeout))
	fmt.Fprintf(connection, "GET /raft/%s HTTP/1.1\r\nHost: %s\r\n\r\n", path, nodeName)
	answer := make([]byte, len(streamAccepted))
	if _, err := io.ReadFull(connection, answer); err != nil || string(answer) != streamAccepted {
		connection.Close()
		return nil, cmp.Or(err, fmt.Errorf("%s does not run that replica", address))
	}
	return connection, connection.SetDeadline(time.Time{})
}
