package main

// The command takes s3:// URLs.
import _ "github.com/ckpt-go/ckpt/s3"
