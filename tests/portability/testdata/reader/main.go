// Reader verifies the checkpoints in the directory that its argument names.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/ckpt-go/ckpt/restart"
)

func main() {
	dirs, err := restart.List(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for _, dir := range dirs {
		c, err := restart.Open(dir)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("step %d of %d ranks: %v\n", c.Step(), c.Ranks(), c.Verify())
	}
}
