// SPDX-License-Identifier: BSD-3-Clause

// A node: its flags, its folder, and its start and end.

package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	shardsMax   = 1024
	clusterFile = "cluster.json"
	retiredFile = "removed"
)

type stored struct {
	Address string
	Cluster cluster
}

type node struct {
	folder, secrets         string
	address, clientsAddress string
	daemon                  daemon
	shardBytes              int64
	keptEntries             uint64
	password                string
	commands                map[string]*commandInfo
	peers                   *peers
	stopped                 context.Context
	stop                    context.CancelFunc

	cluster           atomic.Pointer[cluster]
	shards            [shardsMax]atomic.Pointer[shard]
	joining, changing sync.Mutex
	neighbours        neighbours
	clients           clients
}

func addSecretsFlag(flags *flag.FlagSet, folder *string) {
	flags.StringVar(folder, "secrets", cmp.Or(os.Getenv("LWCKV_SECRETS"), "/etc/lwckv/secrets"), "the `folder` of certificates and the password; or LWCKV_SECRETS")
}

func newNode(flags *flag.FlagSet) *node {
	n := &node{neighbours: neighbours{reports: map[string]*report{}, named: map[string]time.Time{}, asking: map[string]bool{}}}
	n.stopped, n.stop = signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	addSecretsFlag(flags, &n.secrets)
	flags.StringVar(&n.folder, "dir", "/var/lib/lwckv/node", "the `folder` of its logs and stores")
	flags.StringVar((*string)(&n.daemon), "daemon", cmp.Or(os.Getenv("LWCKV_SOCKET"), "/var/tmp/spdk.sock"), "the daemon's `socket`; or LWCKV_SOCKET")
	flags.Int64Var(&n.shardBytes, "shard-mb", 16384, "the size of each replica's sparse file, in `MiB`; it may be raised")
	flags.Uint64Var(&n.keptEntries, "kept-entries", 4096, "the log keeps so many for followers that are behind")
	return n
}

// Locks the folder for as long as the process lives, and reads what it holds.
func (n *node) load() (err error) {
	if n.shardBytes < 256 || n.shardBytes > 1<<30 {
		return errors.New("--shard-mb is from 256 to 1073741824")
	}
	n.shardBytes <<= 20
	if n.folder, err = filepath.Abs(n.folder); err != nil {
		return err
	}
	if len(n.folder) > 96 {
		return errors.New("--dir holds sockets, so its path has at most 96 bytes")
	}
	if err = os.MkdirAll(n.folder, 0o700); err != nil {
		return err
	}
	lock, err := syscall.Open(n.folder, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil || syscall.Flock(lock, syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return errors.Join(fmt.Errorf("another node has %s", n.folder), err)
	}
	if exists(filepath.Join(n.folder, retiredFile)) {
		return fmt.Errorf("this node was removed from its cluster: delete %s before it joins one again", n.folder)
	}
	text, err := os.ReadFile(filepath.Join(n.folder, clusterFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var found stored
	if err = cmp.Or(err, json.Unmarshal(text, &found)); err != nil {
		return fmt.Errorf("%s in %s: %w", clusterFile, n.folder, err)
	}
	if n.address = cmp.Or(n.address, found.Address); n.address != found.Address {
		return fmt.Errorf("%s belongs to the node at %s: for another address, join a new node and remove this one", n.folder, found.Address)
	}
	n.cluster.Store(&found.Cluster)
	return nil
}

func (n *node) awaitDaemon() error {
	var table []*commandInfo
	for told := false; n.stopped.Err() == nil; pause(n.stopped, gossipInterval) {
		if err := n.daemon.ask("lwckv_resp_get_commands", nil, &table, daemonPatience); err == nil {
			break
		} else if !told {
			log.Printf("waits: %v", err)
			told = true
		}
	}
	n.commands = map[string]*commandInfo{}
	for _, each := range table {
		n.commands[each.Name] = each
	}
	// The daemon may have outlived a node whose folder is gone.
	stores, _ := n.daemon.stores()
	for _, each := range stores {
		if regexp.MustCompile(`^shard\d+-[A-Z2-7]{10}$`).MatchString(each.Name) {
			(&store{daemon: n.daemon, name: each.Name}).close()
		}
	}
	return n.stopped.Err()
}

func checkAddress(name, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || port == "" || port == "0" || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("%s must be the HOST:PORT at which others reach the node", name)
	}
	return nil
}

func setUpServe(flags *flag.FlagSet) func([]string) error {
	n := newNode(flags)
	flags.StringVar(&n.address, "address", "", "the `HOST:PORT` for other nodes and the operator, which is also its name")
	flags.StringVar(&n.clientsAddress, "clients", "", "the `HOST:PORT` for Redis clients")
	listen := flags.String("listen", "", "behind NAT: the `HOST:PORT` to listen on in place of --address")
	listenClients := flags.String("listen-clients", "", "the same for --clients")
	metrics := flags.String("metrics", "", "a `HOST:PORT` for Prometheus, with no authentication")
	return func([]string) error {
		if err := cmp.Or(checkAddress("--address", n.address), checkAddress("--clients", n.clientsAddress)); err != nil {
			return err
		}
		return n.serve(cmp.Or(*listen, n.address), cmp.Or(*listenClients, n.clientsAddress), *metrics)
	}
}

func (n *node) serve(listen, listenClients, metrics string) error {
	config, err := loadTLS(n.secrets)
	if err != nil {
		return err
	}
	if n.password, err = loadPassword(n.secrets); err != nil {
		return err
	}
	if err = n.load(); err != nil || n.awaitDaemon() != nil {
		return err
	}
	forPeers, err1 := tls.Listen("tcp", listen, config)
	forClients, err2 := net.Listen("tcp", listenClients)
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	if metrics != "" {
		if err := n.serveMetrics(metrics); err != nil {
			return err
		}
	}
	n.peers = newPeers(config, &net.TCPAddr{IP: forPeers.Addr().(*net.TCPAddr).IP})
	for number := 0; n.cluster.Load() != nil && number < n.cluster.Load().Shards; number++ {
		if s, err := n.loadShard(number); err == nil {
			s.start(false)
			n.shards[number].Store(s)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	go (&http.Server{Handler: n.api(), ReadHeaderTimeout: peerPatience}).Serve(forPeers)
	go n.serveClients(forClients)
	log.Printf("serves clients on %s, and nodes on %s", listenClients, listen)
	n.gossip()
	n.shutDown()
	return nil
}

// Its shards get other leaders first, so that clients hardly notice.
func (n *node) shutDown() {
	var stopping sync.WaitGroup
	n.changing.Lock()
	for number := range n.shards {
		if s := n.shards[number].Load(); s != nil {
			stopping.Go(func() {
				if r := s.replica.Load(); r.leads() {
					r.proposing.Lock()
					r.raft.LeadershipTransfer().Error()
					r.proposing.Unlock()
				}
				s.halt()
			})
		}
	}
	stopping.Wait()
}

// After its shards have been moved away.
func (n *node) retire() error {
	err := writeDurably(filepath.Join(n.folder, retiredFile), nil)
	if err == nil {
		log.Print("has been removed from its cluster")
		time.AfterFunc(gossipInterval, n.stop)
	}
	return err
}
