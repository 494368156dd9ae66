// SPDX-License-Identifier: BSD-3-Clause

// A client's MULTI is kept here, and goes into the log whole at its EXEC. Versions differ between
// replicas, so a WATCH notes a digest of each key, which every replica then compares.

package main

type transaction struct {
	inMulti, failed bool
	writes          bool
	charge          int64
	// One more than its slot, or 0 until it has a key.
	slotAfter int
	// In RESP: its KWATCH commands, and those that are queued.
	watches, queued         []byte
	watchCount, queuedCount int
	words                   int
}

// Returns nil, or the refusal.
func (t *transaction) admit(slot int, words [][]byte) []byte {
	if slot >= 0 && t.slotAfter != 0 && t.slotAfter != slot+1 {
		return crossSlotReply
	}
	size := len(t.watches) + len(t.queued)
	for _, word := range words {
		size += len(word)
	}
	if t.words += len(words); size > requestBytesMax || t.words > requestWordsMax {
		return errorReply("ERR the transaction is over 32 MiB or %d arguments", requestWordsMax)
	}
	t.slotAfter = max(t.slotAfter, slot+1)
	return nil
}

func (c *client) multi([][]byte) []byte {
	if c.inMulti {
		return errorReply("ERR MULTI calls can not be nested")
	}
	c.inMulti = true
	return okReply
}

func (c *client) queue(info *commandInfo, slot int, words [][]byte) {
	if slot < 0 && (info.Reads || info.Writes) {
		c.refuse(errorReply("ERR a transaction in a cluster has only commands with keys"))
	} else if refusal := c.admit(slot, words); refusal != nil {
		c.refuse(refusal)
	} else {
		c.queued, c.queuedCount = appendCommand(c.queued, words...), c.queuedCount+1
		c.writes, c.charge = c.writes || info.Writes, c.charge+info.charge(words)
		c.answer(queuedReply)
	}
}

func (c *client) discard([][]byte) []byte {
	if !c.inMulti {
		return errorReply("ERR DISCARD without MULTI")
	}
	c.transaction = transaction{}
	return okReply
}

func (c *client) exec([][]byte) []byte {
	if !c.inMulti {
		return errorReply("ERR EXEC without MULTI")
	}
	t := c.transaction
	if c.transaction = (transaction{}); t.failed {
		return errorReply("EXECABORT Transaction discarded because of previous errors.")
	}
	// One without keys may run on any shard.
	if led := c.node.ledShards(); t.slotAfter == 0 && len(led) > 0 {
		first, _ := c.node.cluster.Load().slotsOf(led[0])
		t.slotAfter = first + 1
	}
	c.send(max(t.slotAfter-1, 0), t.writes, t.charge, t.watchCount+t.queuedCount+2, func(to []byte) []byte {
		return appendCommand(append(appendCommand(append(to, t.watches...), "MULTI"), t.queued...), "EXEC")
	})
	return nil
}

func (c *client) watch(words [][]byte) []byte {
	slot, ok := c.node.commands["watch"].slot(words)
	cluster := c.node.cluster.Load()
	switch {
	case c.inMulti:
		return errorReply("ERR WATCH inside MULTI is not allowed")
	case !ok:
		return crossSlotReply
	case cluster == nil:
		return notInClusterReply
	}
	digests := c.runOn(cluster.shardOf(slot), slot, false, append([][]byte{[]byte("KDIGEST")}, words[1:]...)...)
	if digests[0] != '*' {
		return digests
	}
	watch := [][]byte{[]byte("KWATCH")}
	for at, digest := range itemsOf(digests) {
		watch = append(watch, words[at+1], digest.Data)
	}
	if refusal := c.admit(slot, watch); refusal != nil {
		return refusal
	}
	c.watches, c.watchCount = appendCommand(c.watches, watch...), c.watchCount+1
	return okReply
}
