package abft_test

import (
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/ckpt-go/ckpt/abft"
)

func ExampleMul() {
	a := mat.NewDense(2, 2, []float64{1, 2, 3, 4})
	var c mat.Dense
	if _, err := abft.Mul(&c, a, a.T()); err != nil {
		log.Fatal(err)
	}

	c.Set(1, 0, math.NaN()) // Something spoils the product later.
	repairs, err := abft.Verify(&c, a, a.T())
	fmt.Printf("%+v %v\n%v\n", repairs, err, mat.Formatted(&c))
	// Output:
	// {Product:1 Operand:0 Checksums:0} <nil>
	// ⎡ 5  11⎤
	// ⎣11  25⎦
}

func ExampleMatrix() {
	a := mat.NewDense(2, 2, []float64{1, 2, 3, 4})
	m, err := abft.NewMatrix(a)
	if err != nil {
		log.Fatal(err)
	}

	a.Set(0, 1, -2) // A sign flips while the matrix rests.
	var y mat.VecDense
	repairs, err := m.MulVec(&y, mat.NewVecDense(2, []float64{1, 1}))
	fmt.Printf("%+v %v\n", repairs, err)
	fmt.Println(a.RawRowView(0), y.RawVector().Data)
	// Output:
	// {Product:1 Operand:1 Checksums:0} <nil>
	// [1 2] [3 7]
}
