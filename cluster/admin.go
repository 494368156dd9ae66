// SPDX-License-Identifier: BSD-3-Clause

// The operator's commands. Each looks at every node, and asks leaders for one change at a time, so
// one that was interrupted can be run again.

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/hashicorp/raft"
)

// A change is tried again for so long without any progress, as while a shard has no leader.
const adminPatience = 30 * time.Second

type admin struct {
	peers *peers
	seeds []string
	// As of the last look. A node that does not answer has only an error.
	cluster *cluster
	reports map[string]*report
	silent  map[string]error
}

func asAdmin(run func(*admin, []string) error) func(*flag.FlagSet) func([]string) error {
	return func(flags *flag.FlagSet) func([]string) error {
		var secrets string
		addSecretsFlag(flags, &secrets)
		node := flags.String("node", os.Getenv("LWCKV_NODE"), "the --address of any node, or several with commas; or LWCKV_NODE")
		return func(arguments []string) error {
			config, err := loadTLS(secrets)
			if err != nil {
				return err
			}
			return run(&admin{peers: newPeers(config, nil), seeds: strings.FieldsFunc(*node, func(c rune) bool { return c == ',' || c == ' ' })}, arguments)
		}
	}
}

func (a *admin) call(address, method, path string, given, result any) error {
	return a.peers.call(context.Background(), address, method, path, given, result)
}

func (a *admin) greet(address string, told greeting) (*report, error) {
	soon, cancel := context.WithTimeout(context.Background(), freshFor)
	defer cancel()
	found := &report{heard: time.Now()}
	return found, a.peers.call(soon, address, "POST", "/gossip", told, found)
}

func (a *admin) look() error {
	if len(a.seeds) == 0 {
		return errors.New("name a node of the cluster with --node")
	}
	var lock sync.Mutex
	var asking sync.WaitGroup
	var ask func(address string)
	asked := map[string]bool{}
	a.reports, a.silent = map[string]*report{}, map[string]error{}
	// Under the lock.
	ask = func(address string) {
		if asked[address] {
			return
		}
		asked[address] = true
		asking.Go(func() {
			found, err := a.greet(address, greeting{})
			lock.Lock()
			defer lock.Unlock()
			if a.cluster = cmp.Or(a.cluster, found.Cluster); err == nil && (found.Cluster == nil || *found.Cluster != *a.cluster) {
				err = fmt.Errorf("%s is not in the cluster", address)
			}
			if err != nil {
				a.silent[address] = err
				return
			}
			a.reports[found.Address] = found
			for _, other := range found.Knows {
				ask(other)
			}
			for _, shard := range found.Shards {
				for _, member := range shard.Members {
					ask(nodeOf(member.ID))
				}
			}
		})
	}
	lock.Lock()
	for _, address := range a.seeds {
		ask(address)
	}
	lock.Unlock()
	if asking.Wait(); len(a.reports) == 0 {
		return fmt.Errorf("%w; --node takes any other node too, or several with commas", a.silent[a.seeds[0]])
	}
	a.seeds = slices.Sorted(maps.Keys(a.reports))
	return nil
}

// Looks, and tries, until that works or the patience is over.
func (a *admin) persist(try func() error) error {
	for deadline := time.Now().Add(adminPatience); ; time.Sleep(gossipInterval) {
		if err := a.look(); err != nil {
			return err
		}
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

func (a *admin) leader(shard int) (*report, error) {
	if leader := leaderOf(a.reports, shard); leader != nil {
		return leader, nil
	}
	return nil, fmt.Errorf("shard %d has no leader", shard)
}

func (a *admin) introduce(addresses []string) error {
	for _, address := range addresses {
		if _, err := a.greet(address, greeting{a.cluster, address, append(slices.Clone(addresses), a.seeds...)}); err != nil {
			return err
		}
	}
	a.seeds = append(a.seeds, addresses...)
	return nil
}

func setUpInit(flags *flag.FlagSet) func([]string) error {
	made := &cluster{ID: rand.Text()}
	flags.IntVar(&made.Shards, "shards", 6, "it never changes, and limits how many nodes can lead")
	flags.IntVar(&made.Replicas, "replicas", 3, "of each shard")
	flags.IntVar(&made.BufferMiB, "buffer-mb", 64, "the DRAM of each replica's buffer and cache")
	return asAdmin(func(a *admin, addresses []string) error {
		if made.Shards < 1 || made.Shards > shardsMax || made.BufferMiB < 16 {
			return fmt.Errorf("--shards is from 1 to %d, and --buffer-mb from 16 on", shardsMax)
		}
		if addresses = slices.Compact(slices.Sorted(slices.Values(addresses))); made.Replicas < 1 || made.Replicas > len(addresses) {
			return fmt.Errorf("--replicas is from 1 to the %d nodes that are named", len(addresses))
		}
		for _, address := range addresses {
			if found, err := a.greet(address, greeting{}); err != nil {
				return err
			} else if found.Cluster != nil || found.Address != address {
				return fmt.Errorf("%s is in a cluster already, or its --address is another", address)
			}
		}
		a.cluster, a.seeds = made, nil
		if err := a.introduce(addresses); err != nil {
			return err
		}
		for shard := range made.Shards {
			if err := a.call(addresses[shard%len(addresses)], "PUT", fmt.Sprint("/shards/", shard), membership{}, nil); err != nil {
				return fmt.Errorf("%w. Mend that, delete the nodes' folders, and start again", err)
			}
		}
		return a.balance(nil)
	})(flags)
}

func (a *admin) join(addresses []string) error {
	if err := a.look(); err != nil {
		return err
	}
	if err := a.introduce(addresses); err != nil {
		return err
	}
	return a.balance(nil)
}

func (a *admin) balance([]string) error {
	return a.rearrange("")
}

func (a *admin) remove(addresses []string) error {
	leaving := addresses[0]
	if err := a.look(); err != nil {
		return err
	}
	if a.reports[leaving] == nil && a.silent[leaving] == nil {
		return fmt.Errorf("the cluster has no node %s: `lwckv_node status` lists them", leaving)
	}
	if staying := len(slices.DeleteFunc(slices.Clone(a.seeds), func(each string) bool { return each == leaving })); staying < a.cluster.Replicas {
		return fmt.Errorf("%d nodes that answer would be left for %d replicas: join another first", staying, a.cluster.Replicas)
	}
	if err := a.rearrange(leaving); err != nil || a.reports[leaving] == nil {
		return err
	}
	return a.call(leaving, "POST", "/retire", struct{}{}, nil)
}

func (a *admin) rearrange(leaving string) error {
	for more := true; more; {
		err := a.persist(func() error {
			now, err := a.placement(leaving)
			if err != nil {
				return err
			}
			next, found := now.next()
			if more = found; !found {
				return nil
			}
			if err := a.call(now.leaders[next.shard], "POST", fmt.Sprintf("/shards/%d/%s", next.shard, next.action), next.node, nil); err != nil {
				return err
			}
			fmt.Printf("shard %d: %s %s\n", next.shard, next.action, next.node)
			return nil
		})
		if err != nil {
			return err
		}
	}
	// A node that was away when it was removed from a shard still has its replica.
	for address, each := range a.reports {
		for shard, own := range each.Shards {
			leader, _ := a.leader(shard)
			if !(&membership{Members: leader.Shards[shard].Members}).has(own.ID) {
				a.call(leader.Address, "POST", fmt.Sprintf("/shards/%d/remove", shard), address, nil)
			}
		}
	}
	return nil
}

func (a *admin) placement(leaving string) (*placement, error) {
	now := &placement{replicas: a.cluster.Replicas, leaving: leaving}
	now.nodes = slices.DeleteFunc(slices.Clone(a.seeds), func(each string) bool { return each == leaving })
	for shard := range a.cluster.Shards {
		leader, err := a.leader(shard)
		if err != nil {
			return nil, err
		}
		var members []string
		for _, each := range leader.Shards[shard].Members {
			if address := nodeOf(each.ID); each.Suffrage != raft.Voter && address != leaving && a.reports[address] != nil {
				return nil, fmt.Errorf("%s is still catching up with shard %d", address, shard)
			} else if !slices.Contains(members, address) {
				members = append(members, address)
			}
		}
		now.leaders, now.members = append(now.leaders, leader.Address), append(now.members, members)
	}
	return now, nil
}

// Fails unless every shard has a leader, and all its replicas run.
func (a *admin) status([]string) error {
	if err := a.look(); err != nil {
		return err
	}
	var problems []error
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tCLIENTS\tREPLICAS\tLEADS")
	for _, address := range a.seeds {
		leads := 0
		for shard := range a.reports[address].Shards {
			if leaderOf(a.reports, shard) == a.reports[address] {
				leads++
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\n", address, a.reports[address].Clients, len(a.reports[address].Shards), leads)
	}
	for _, address := range slices.Sorted(maps.Keys(a.silent)) {
		fmt.Fprintf(table, "%s\tdown\t\t\n", address)
	}
	fmt.Fprintln(table, "\nSHARD\tSLOTS\tUSED\tLEADER\tFOLLOWERS, WITH THEIR LAG IN ENTRIES")
	for shard := range a.cluster.Shards {
		line, err := a.describe(shard)
		first, last := a.cluster.slotsOf(shard)
		fmt.Fprintf(table, "%d\t%d-%d\t%s\n", shard, first, last, line)
		problems = append(problems, err)
	}
	table.Flush()
	return errors.Join(problems...)
}

func (a *admin) describe(shard int) (string, error) {
	var problems []error
	var others []string
	leader, err := a.leader(shard)
	if err != nil {
		for _, address := range a.seeds {
			if found := a.reports[address].Shards[shard]; found != nil {
				others = append(others, fmt.Sprintf("%s (%s)", address, cmp.Or(found.Problem, fmt.Sprint("has applied ", found.Applied))))
			}
		}
		return "-\tnone\t" + strings.Join(others, ", "), err
	}
	own := leader.Shards[shard]
	for _, member := range own.Members {
		address, problem := nodeOf(member.ID), ""
		var found *shardReport
		if a.reports[address] == nil {
			problem = "it does not answer"
		} else if found = a.reports[address].Shards[shard]; found == nil || found.ID != member.ID {
			problem = "it has lost its replica"
		} else if problem = found.Problem; problem == "" && member.Suffrage != raft.Voter {
			problem = "it is catching up"
		}
		if problem != "" {
			others, problems = append(others, address+" (out)"), append(problems, fmt.Errorf("shard %d on %s: %s", shard, address, problem))
		} else if address != leader.Address {
			others = append(others, fmt.Sprintf("%s (%d)", address, lagOf(found, own)))
		}
	}
	if len(own.Members) < a.cluster.Replicas {
		problems = append(problems, fmt.Errorf("shard %d has %d of %d replicas: run `lwckv_node balance`", shard, len(own.Members), a.cluster.Replicas))
	}
	return fmt.Sprintf("%d%%\t%s\t%s", 100*own.UsedBytes/max(own.CapacityBytes, 1), leader.Address, strings.Join(others, ", ")), errors.Join(problems...)
}
