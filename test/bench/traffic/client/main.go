// Command client is the benchmark's HTTPS client, in a sandbox and beside it. It speaks
// HTTP/1.1, and fails unless every body has the checksum that its reply names.
//
//	client URL REQUESTS AT-ONCE
//
// It adds each request's number to the URL, and prints how many bytes came in all.
package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

func main() {
	var url string
	var requests, atOnce int64
	if _, err := fmt.Sscan(strings.Join(os.Args[1:], " "), &url, &requests, &atOnce); err != nil {
		log.Fatal("usage: client URL REQUESTS AT-ONCE")
	}
	transport := &http.Transport{MaxIdleConnsPerHost: int(atOnce), DisableCompression: true, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(true)
	var next, total atomic.Int64
	var all sync.WaitGroup
	for range atOnce {
		all.Go(func() {
			buffer := make([]byte, 64<<10)
			for n := next.Add(1); n <= requests; n = next.Add(1) {
				size, err := get(transport, url+strconv.FormatInt(n, 10), buffer)
				if err != nil {
					log.Fatal(err)
				}
				total.Add(size)
			}
		})
	}
	all.Wait()
	fmt.Println(total.Load())
}

func get(transport *http.Transport, url string, buffer []byte) (int64, error) {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := io.CopyBuffer(sum, reply.Body, buffer)
	if err == nil && (reply.StatusCode != http.StatusOK || reply.Header.Get("Checksum") != strconv.FormatUint(uint64(sum.Sum32()), 10)) {
		err = fmt.Errorf("%s: status %d, and %d bytes that lack the checksum", url, reply.StatusCode, size)
	}
	return size, err
}
