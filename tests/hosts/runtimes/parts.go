// Keeps 100 MiB for each line, and answers with Go's own figure for what is in use.
package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"runtime"
)

var kept [][]byte

func main() {
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		for i := 0; i < 1600; i++ {
			kept = append(kept, bytes.Repeat([]byte{1}, 65536))
		}
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		fmt.Println(stats.HeapInuse + stats.StackInuse)
	}
}
