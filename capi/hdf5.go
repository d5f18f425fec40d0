//go:build !nompi && !nohdf5

package main

import _ "github.com/ckpt-go/ckpt/shared/hdf5" // for CKPT_LAYOUT=hdf5 and ckpt_import
