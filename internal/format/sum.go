package format

import (
	"encoding/hex"
	"fmt"

	"github.com/zeebo/xxh3"
)

// A Sum is an XXH3-128 checksum in its canonical, big-endian form.
type Sum [16]byte

// Checksum returns the Sum of data.
func Checksum(data []byte) Sum { return xxh3.Hash128(data).Bytes() }

// MarshalText encodes s as hexadecimal.
func (s Sum) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

// UnmarshalText is the inverse of MarshalText.
func (s *Sum) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(s)) {
		return fmt.Errorf("checksum of %d digits", len(text))
	}
	_, err := hex.Decode(s[:], text)
	return err
}
