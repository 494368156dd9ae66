// SPDX-License-Identifier: BSD-3-Clause

// What lets nodes trust each other, and clients in.

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"
)

// Every node's certificate is for this name, so a node may have any address.
const nodeName = "lwckv-node"

const certificateYears = 30

func setUpSecrets(*flag.FlagSet) func([]string) error {
	return func(arguments []string) error { return makeSecrets(arguments[0]) }
}

// The authority's key is not kept, so nothing else can be signed with it.
func makeSecrets(folder string) error {
	authorityKey, err1 := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	nodeKey, err2 := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(err1, err2, os.MkdirAll(folder, 0o700)); err != nil {
		return err
	}
	from, until := time.Now().AddDate(0, 0, -1), time.Now().AddDate(certificateYears, 0, 0)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "lwckv cluster"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	node := &x509.Certificate{
		Subject: pkix.Name{CommonName: nodeName}, DNSNames: []string{nodeName}, NotBefore: from, NotAfter: until,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	authorityDER, err1 := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	nodeDER, err2 := x509.CreateCertificate(rand.Reader, node, authority, nodeKey.Public(), authorityKey)
	keyDER, err3 := x509.MarshalPKCS8PrivateKey(nodeKey)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	files := map[string][]byte{
		"ca.pem":       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authorityDER}),
		"node.pem":     pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: nodeDER}),
		"node-key.pem": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
		"password":     []byte(rand.Text() + "\n"),
	}
	for name := range files {
		if exists(filepath.Join(folder, name)) {
			return fmt.Errorf("%s exists already, and a cluster may depend on it", filepath.Join(folder, name))
		}
	}
	for name, data := range files {
		if err := writeDurably(filepath.Join(folder, name), data); err != nil {
			return err
		}
	}
	return nil
}

// One configuration serves both ends, and each checks the other.
func loadTLS(folder string) (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(folder, "node.pem"), filepath.Join(folder, "node-key.pem"))
	if err != nil {
		return nil, fmt.Errorf("%w: give --secrets the folder that `lwckv_node secrets` has made", err)
	}
	authorities := x509.NewCertPool()
	if text, err := os.ReadFile(filepath.Join(folder, "ca.pem")); err != nil || !authorities.AppendCertsFromPEM(text) {
		return nil, errors.Join(fmt.Errorf("%s has no certificate in ca.pem", folder), err)
	}
	return &tls.Config{
		Certificates: []tls.Certificate{pair}, RootCAs: authorities, ClientCAs: authorities,
		ClientAuth: tls.RequireAndVerifyClientCert, ServerName: nodeName, MinVersion: tls.VersionTLS13,
		// The authority may sign other things too.
		VerifyConnection: func(state tls.ConnectionState) error {
			return state.PeerCertificates[0].VerifyHostname(nodeName)
		},
	}, nil
}

func loadPassword(folder string) (string, error) {
	path := filepath.Join(folder, "password")
	text, err := os.ReadFile(path)
	password := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	if err == nil && (password == "" || len(password) > 512 || strings.ContainsAny(password, "\r\n\x00") || !utf8.ValidString(password)) {
		err = fmt.Errorf("%s must hold one line of UTF-8, of 1 to 512 bytes", path)
	}
	return password, err
}
