// Command probe is a WASI tool that does as its input says.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

var (
	calls int
	kept  [][]byte
)

func main() {
	var input struct{ Do, Text string }
	if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(3)
	}
	switch calls++; input.Do {
	case "count":
		fmt.Printf("%d words, in call %d", len(strings.Fields(input.Text)), calls)
	case "look":
		_, listed := os.ReadDir("/")
		_, read := os.ReadFile(input.Text)
		fmt.Printf("variables %d, root %t, file %t", len(os.Environ()), listed == nil, read == nil)
	case "spin":
		for {
			calls++
		}
	case "grow":
		for range 200 {
			kept = append(kept, make([]byte, 1<<20))
		}
	case "flood":
		for {
			fmt.Print(strings.Repeat("x", 1000))
		}
	}
}
