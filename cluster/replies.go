// SPDX-License-Identifier: BSD-3-Clause

package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/tidwall/redcon"
)

var (
	okReply     = []byte("+OK\r\n")
	queuedReply = []byte("+QUEUED\r\n")
	nullReply   = []byte("$-1\r\n")
)

// Whatever it quotes stays on one line.
func errorReply(format string, values ...any) []byte {
	return redcon.AppendError(nil, strings.Map(func(char rune) rune {
		if char < ' ' || char > '~' {
			return '?'
		}
		return char
	}, fmt.Sprintf(format, values...)))
}

// Keys and values in turn.
type pairs []any

type status string

func appendValue(to []byte, value any, resp3 bool) []byte {
	var items []any
	switch value := value.(type) {
	case int:
		return redcon.AppendInt(to, int64(value))
	case string:
		return redcon.AppendBulkString(to, value)
	case status:
		return redcon.AppendString(to, string(value))
	case pairs:
		if items = value; resp3 {
			to = fmt.Appendf(to, "%%%d\r\n", len(items)/2)
		} else {
			to = redcon.AppendArray(to, len(items))
		}
	case []any:
		items, to = value, redcon.AppendArray(to, len(value))
	}
	for _, item := range items {
		to = appendValue(to, item, resp3)
	}
	return to
}

// The daemon speaks RESP2 to the node, and RESP3 has a null of its own.
func appendAsRESP3(to, reply []byte) []byte {
	if bytes.HasPrefix(reply[1:], []byte("-1\r\n")) && (reply[0] == '$' || reply[0] == '*') {
		return append(to, "_\r\n"...)
	}
	if reply[0] != '*' {
		return append(to, reply...)
	}
	_, array := redcon.ReadNextRESP(reply)
	to = redcon.AppendArray(to, array.Count)
	array.ForEach(func(item redcon.RESP) bool {
		to = appendAsRESP3(to, item.Raw)
		return true
	})
	return to
}

func itemsOf(array []byte) (items []redcon.RESP) {
	_, parsed := redcon.ReadNextRESP(array)
	parsed.ForEach(func(item redcon.RESP) bool {
		items = append(items, item)
		return true
	})
	return items
}

// Of one command on several shards: the first error, the sum, all items, or the first that is not null.
func merged(a, b []byte) []byte {
	_, left := redcon.ReadNextRESP(a)
	_, right := redcon.ReadNextRESP(b)
	switch {
	case left.Type == redcon.Integer && right.Type == redcon.Integer:
		return redcon.AppendInt(nil, left.Int()+right.Int())
	case left.Type == redcon.Array && right.Type == redcon.Array:
		return append(append(redcon.AppendArray(nil, left.Count+right.Count), left.Data...), right.Data...)
	case left.Type != redcon.Error && (right.Type == redcon.Error || bytes.Equal(a, nullReply)):
		return b
	}
	return a
}
