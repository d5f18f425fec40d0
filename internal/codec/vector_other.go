//go:build !amd64 || purego

package codec

// Without vector kernels, the portable loops do all the work.

func copyStridedVector(_ []byte, _ int, _ []byte, _, _, _ int) int { return 0 }
func differenceVector(_ []byte, _, _ int) int                      { return 0 }
func accumulateVector(_ []byte, _, _ int) int                      { return 0 }
func splitVector(_, _ []byte, _, _ int, _ byte) int                { return 0 }
func mergeVector(_, _ []byte, _, _ int, _ byte) int                { return 0 }
func packVector(_, _, _ []byte, _ byte) (done, n int)              { return 0, 0 }
func unpackVector(_, _, _ []byte, _ byte) (done, n int)            { return 0, 0 }
func emitVector(_, _ []byte, _ *codeTable) (b bitstream, done int) { return b, 0 }

func packSignedVector(_ *lanes, _ []byte) int                       { return 0 }
func packRestsVector(_ *lanes, _ fixedPoint, _, _ []byte) int       { return 0 }
func unpackSignedVector(_ *lanes, _ []byte) int                     { return 0 }
func unpackRestsVector(_ *lanes, _ fixedPoint, _ []byte) int        { return 0 }
func packWordsVector(_, _, _ []byte, _ uint64, _ int) (done, n int) { return 0, 0 }
func unpackWordsVector(_, _ []byte, _ int, _ uint64, _ int) bool    { return false }

func weighVector(_, _ []int32, _, _ int, _ []weight, _ int32) bool         { return false }
func foldVector(_ []uint32, _ []int32, _, _ int, _ []weight, _ int) bool   { return false }
func unfoldVector(_ []uint32, _ []int32, _, _ int, _ []weight, _ int) bool { return false }
func addUpVector(_ []int32, _ int) bool                                    { return false }
func dotVector(_ *[dotStep]float64, _, _ []float64) bool                   { return false }
func packGroupsVector(_ *groupParts, _ [][groupSize]uint32) bool           { return false }
func unpackGroupsVector(_ *groupParts, _ [][groupSize]uint32) bool         { return false }
