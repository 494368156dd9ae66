// SPDX-License-Identifier: BSD-3-Clause

// Both sides of the comparison of clusters, each through its own usual client.
//
//	puts member FLAGS...                     is a member of etcd, unchanged
//	puts etcd|lwckv CLIENTS SECONDS ADDRESS...   prints the puts a second; REDISCLI_AUTH is lwckv's password
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdmain"
)

const keys, valueBytes = 200_000, 100

var background = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// To the leader alone, which spares etcd a hop.
func connectEtcd(addresses []string) func(key, value string) error {
	client := must(etcd.New(etcd.Config{Endpoints: addresses}))
	must(client.Put(background, "ready", ""))
	for _, address := range addresses {
		if status := must(client.Status(background, address)); status.Leader == status.Header.MemberId {
			client = must(etcd.New(etcd.Config{Endpoints: []string{address}}))
			break
		}
	}
	return func(key, value string) error {
		_, err := client.Put(background, key, value)
		return err
	}
}

func connectLwckv(addresses []string, clients int) func(key, value string) error {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addresses, Password: os.Getenv("REDISCLI_AUTH"), PoolSize: clients})
	return func(key, value string) error { return client.Set(background, key, value, 0).Err() }
}

func main() {
	if os.Args[1] == "member" {
		os.Args = os.Args[1:]
		etcdmain.Main(os.Args)
		return
	}
	clients, seconds, addresses := must(strconv.Atoi(os.Args[2])), must(strconv.Atoi(os.Args[3])), os.Args[4:]
	var put func(key, value string) error
	if os.Args[1] == "etcd" {
		put = connectEtcd(addresses)
	} else {
		put = connectLwckv(addresses, clients)
	}
	var done atomic.Int64
	var over atomic.Bool
	var running sync.WaitGroup
	for range clients {
		running.Go(func() {
			for value := strings.Repeat("x", valueBytes); !over.Load(); done.Add(1) {
				must(0, put(fmt.Sprintf("key:%012d", rand.IntN(keys)), value))
			}
		})
	}
	// The connections are made meanwhile.
	time.Sleep(time.Second)
	began, before := time.Now(), done.Load()
	time.Sleep(time.Duration(seconds) * time.Second)
	fmt.Println(float64(done.Load()-before) / time.Since(began).Seconds())
	over.Store(true)
	running.Wait()
}
