// SPDX-License-Identifier: BSD-3-Clause

// A shard as a stream, for a replica that catches up and for a backup. Integers are big-endian.
//
//	"LWCKVSH1", and the position: index (8), done (8), time (8)
//	each record: the key's size (4), the value's (4), its time of expiry (8), the key, the value
//	16 bytes of zeros

package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

type dumpHead struct {
	Magic               [8]byte
	Index, Done, TimeMs uint64
}

type recordHead struct {
	KeyBytes, ValueBytes uint32
	ExpiresMs            uint64
}

var dumpMagic = [8]byte([]byte("LWCKVSH1"))

const keyBytesMax = 4096

func writeDumpHead(to io.Writer, p position) error {
	return binary.Write(to, binary.BigEndian, dumpHead{dumpMagic, p.index, p.done, p.timeMs})
}

func readDumpHead(from io.Reader) (position, error) {
	var head dumpHead
	if err := binary.Read(from, binary.BigEndian, &head); err != nil || head.Magic != dumpMagic {
		return position{}, errors.Join(errors.New("it is no shard of this release of lwckv"), err)
	}
	return position{head.Index, head.Done, head.TimeMs}, nil
}

// Reads no value.
func (v *view) dumpBytes() (int64, error) {
	total := int64(binary.Size(dumpHead{}) + binary.Size(recordHead{}))
	err := v.each(true, func(r *record) error {
		total += int64(binary.Size(recordHead{})+len(r.Key)) + r.Size
		return nil
	})
	return total, err
}

func (v *view) dump(to io.Writer) error {
	// It keeps its first error for the flush.
	out := bufio.NewWriterSize(to, readBytes)
	writeDumpHead(out, v.position)
	err := v.each(false, func(r *record) error {
		binary.Write(out, binary.BigEndian, recordHead{uint32(len(r.Key)), uint32(len(r.Value)), r.ExpiresMs})
		out.Write(r.Key)
		_, err := out.Write(r.Value)
		return err
	})
	if err != nil {
		return err
	}
	binary.Write(out, binary.BigEndian, recordHead{})
	return out.Flush()
}

// Those after the head, to the very end of the stream.
func readRecords(from io.Reader, take func(*record) error) error {
	in := bufio.NewReaderSize(from, readBytes)
	for {
		var head recordHead
		if err := binary.Read(in, binary.BigEndian, &head); err != nil {
			return fmt.Errorf("it is cut short or damaged: %w", err)
		}
		if head == (recordHead{}) {
			if _, err := in.ReadByte(); err != io.EOF {
				return errors.Join(errors.New("it is damaged at its end"), err)
			}
			return nil
		}
		if head.KeyBytes == 0 || head.KeyBytes > keyBytesMax || head.ValueBytes > valueBytesMax {
			return errors.New("it is damaged")
		}
		data := make([]byte, head.KeyBytes+head.ValueBytes)
		if _, err := io.ReadFull(in, data); err != nil {
			return fmt.Errorf("it is cut short or damaged: %w", err)
		}
		if err := take(&record{Key: data[:head.KeyBytes], Value: data[head.KeyBytes:], ExpiresMs: head.ExpiresMs}); err != nil {
			return err
		}
	}
}

// Gathers records as SET commands, and runs them a megabyte at a time.
type loader struct {
	run      func(commands []byte, count int) ([][]byte, error)
	commands []byte
	count    int
}

func (l *loader) add(r *record) error {
	l.commands = r.appendSet(l.commands)
	if l.count++; len(l.commands) < 1<<20 {
		return nil
	}
	return l.flush()
}

func (l *loader) flush() error {
	if l.count == 0 {
		return nil
	}
	replies, err := l.run(l.commands, l.count)
	l.commands, l.count = nil, 0
	for _, reply := range replies {
		if reply[0] == '-' {
			return errors.New(string(reply[1 : len(reply)-2]))
		}
	}
	return err
}
