// SPDX-License-Identifier: BSD-3-Clause

// lwckv_node joins the daemons of several machines into a replicated, sharded cluster.
//
// Each shard is one group of hashicorp/raft, and one store on each of its members. A client's
// command goes from clients.go through replica.go into the shard's log, and from there through
// machine.go to the daemon. The shards' Raft configurations are the only record of who is a member.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

// The build sets it.
var version = "unknown"

type subcommand struct {
	name, arguments, help string
	// How many arguments it takes; if negative, so many at least.
	count int
	// It adds its flags, and returns what runs once they are parsed.
	setUp func(flags *flag.FlagSet) func(arguments []string) error
}

var subcommands = []subcommand{
	{"secrets", "FOLDER", "make the certificates and the password, for all nodes", 1, setUpSecrets},
	{"serve", "", "run a node beside a daemon", 0, setUpServe},
	{"init", "ADDRESS...", "make a cluster of nodes that are serving", -1, setUpInit},
	{"status", "", "show the nodes, and each shard's leader and lag", 0, asAdmin((*admin).status)},
	{"join", "ADDRESS", "add a node that is serving, and give it its share", 1, asAdmin((*admin).join)},
	{"remove", "ADDRESS", "move a node's shards to the others; it may be dead", 1, asAdmin((*admin).remove)},
	{"balance", "", "spread the shards and their leaders evenly", 0, asAdmin((*admin).balance)},
	{"backup", "FOLDER", "write every shard to a new folder", 1, asAdmin((*admin).backup)},
	{"restore", "FOLDER", "check a backup, and load it into an empty cluster", 1, asAdmin((*admin).restore)},
	{"recover", "SHARD", "go on from one replica of a shard whose majority is lost for good", 1, setUpRecover},
}

func usage() string {
	text := "usage: lwckv_node COMMAND [FLAGS] [ARGUMENTS]; each command has --help\n\n"
	for _, each := range subcommands {
		text += fmt.Sprintf("  %-18s%s\n", each.name+" "+each.arguments, each.help)
	}
	return text
}

// Returns the exit status.
func run(words []string) int {
	name := strings.Join(words[:min(len(words), 1)], "")
	at := slices.IndexFunc(subcommands, func(each subcommand) bool { return each.name == name })
	switch {
	case name == "--version":
		fmt.Println("lwckv_node", version)
		return 0
	case name == "--help" || name == "-h":
		fmt.Print(usage())
		return 0
	case at < 0:
		fmt.Fprint(os.Stderr, usage())
		return 2
	}
	command, flags := subcommands[at], flag.NewFlagSet("lwckv_node "+name, flag.ContinueOnError)
	action := command.setUp(flags)
	// Flags may follow the arguments too.
	var arguments []string
	for words = words[1:]; len(words) > 0; {
		if err := flags.Parse(words); errors.Is(err, flag.ErrHelp) {
			return 0
		} else if err != nil {
			return 2
		}
		taken := min(flags.NArg(), 1)
		arguments, words = append(arguments, flags.Args()[:taken]...), flags.Args()[taken:]
	}
	if len(arguments) != command.count && (command.count >= 0 || len(arguments) < -command.count) {
		fmt.Fprintf(os.Stderr, "usage: lwckv_node %s [FLAGS] %s\n", name, command.arguments)
		return 2
	}
	if err := action(arguments); err != nil {
		fmt.Fprintf(os.Stderr, "lwckv_node: %v\n", err)
		return 1
	}
	return 0
}

func main() {
	os.Exit(run(os.Args[1:]))
}
