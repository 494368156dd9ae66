// SPDX-License-Identifier: BSD-3-Clause

package main

import (
	"net"
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func (n *node) Describe(chan<- *prometheus.Desc) {}

func (n *node) Collect(to chan<- prometheus.Metric) {
	put := func(name, help string, kind prometheus.ValueType, value int64, labels prometheus.Labels) {
		to <- prometheus.MustNewConstMetric(prometheus.NewDesc("lwckv_node_"+name, help, nil, labels), kind, float64(value))
	}
	one := map[bool]int64{true: 1}
	reports := n.reports()
	put("clients", "Connections of clients", prometheus.GaugeValue, n.clients.open.Load(), nil)
	put("commands_total", "Commands of clients", prometheus.CounterValue, n.clients.commands.Load(), nil)
	for number, own := range reports[n.address].Shards {
		gauge := func(name, help string, value int64) {
			put("shard_"+name, help, prometheus.GaugeValue, value, prometheus.Labels{"shard": strconv.Itoa(number)})
		}
		leader := leaderOf(reports, number)
		gauge("up", "Whether this replica runs", one[own.Problem == ""])
		gauge("leads", "Whether it is the leader", one[own.Leads])
		gauge("has_leader", "Whether a node that answers is", one[leader != nil && leader.isFresh()])
		gauge("term", "Raft's term", int64(own.Term))
		gauge("applied_index", "The last entry that its store has", int64(own.Applied))
		gauge("used_bytes", "What counts towards its store's capacity", own.UsedBytes)
		gauge("capacity_bytes", "Writes that need room are refused from 85% of this on", own.CapacityBytes)
		if leader != nil {
			gauge("lag_entries", "How far it is behind the leader", lagOf(own, leader.Shards[number]))
		}
	}
}

func lagOf(replica, leader *shardReport) int64 {
	return max(int64(leader.Applied)-int64(replica.Applied), 0)
}

func (n *node) serveMetrics(address string) error {
	listener, err := net.Listen("tcp", address)
	if err == nil {
		prometheus.MustRegister(n)
		go (&http.Server{Handler: promhttp.Handler(), ReadHeaderTimeout: peerPatience}).Serve(listener)
	}
	return err
}
