package main

import _ "github.com/ckpt-go/ckpt/s3" // for s3:// URLs
