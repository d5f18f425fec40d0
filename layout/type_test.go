package layout_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/ckpt-go/ckpt/layout"
)

const particleJSON = `{"fields":[{"name":"X","offset":0,"type":{"elem":"float64","len":3}},` +
	`{"name":"None","offset":24,"type":{"fields":[],"size":0}},{"name":"OK","offset":24,"type":"bool"}],"size":32}`

func nestedTypeJSON(depth int) string {
	return strings.Repeat(`{"elem":`, depth) + `"int8"` + strings.Repeat(`,"len":1}`, depth)
}

func TestTypeJSON(t *testing.T) {
	for text, want := range map[string]string{
		`"complex128"`:                   "complex128",
		`{"elem":"uint8","len":1048576}`: "[1048576]uint8",
		particleJSON:                     "struct{X [3]float64; None struct{}; OK bool}",
		nestedTypeJSON(32):               strings.Repeat("[1]", 32) + "int8",
	} {
		var typ layout.Type
		if err := json.Unmarshal([]byte(text), &typ); err != nil || typ.String() != want {
			t.Fatalf("%s: got %v, %v", text, &typ, err)
		}
		if again, err := json.Marshal(&typ); err != nil || string(again) != text {
			t.Errorf("%s came back as %s, %v", text, again, err)
		}
	}
}

func TestTypeEqual(t *testing.T) {
	for _, change := range [][2]string{{"", ""}, {"OK", "Ok"}, {"bool", "uint8"}, {"float64", "int64"}, {"32", "40"}, {`24,"type":"b`, `25,"type":"b`}} {
		var pair [2]*layout.Type
		if err := json.Unmarshal([]byte("["+particleJSON+","+strings.Replace(particleJSON, change[0], change[1], 1)+"]"), &pair); err != nil {
			t.Fatal(err)
		}
		if got := pair[0].Equal(pair[1]); got != (change[0] == "") {
			t.Errorf("after change %q, Equal = %v", change, got)
		}
	}
}

func TestTypeJSONRefused(t *testing.T) {
	for _, text := range []string{
		`null`, `7`, `"int"`, `"float16"`, `{}`, nestedTypeJSON(33),
		`{"elem":"int8","len":0}`, `{"elem":"int8","len":-1}`, `{"elem":"int8","len":1.5}`,
		`{"elem":"int16","len":1048576}`, `{"elem":"int8","len":1,"size":1}`,
		`{"elem":{"elem":{"elem":{"elem":"int8","len":65536},"len":65536},"len":65536},"len":65536}`,
		`{"size":4,"fields":[{"name":"A","offset":1,"type":"int32"}]}`,
		`{"size":4,"fields":[{"name":"","offset":0,"type":"int32"}]}`,
		`{"size":4,"fields":[{"name":"A","offset":0,"type":null}]}`,
		`{"size":8,"fields":[{"name":"A","offset":0,"type":"int32"},{"name":"B","offset":3,"type":"int8"}]}`,
		`{"size":8,"fields":[{"name":"A","offset":0,"type":"int32"},{"name":"A","offset":4,"type":"int8"}]}`,
	} {
		var typ layout.Type
		if err := json.Unmarshal([]byte(text), &typ); err == nil {
			t.Errorf("%s was accepted as %v", text, &typ)
		}
	}
}

func FuzzTypeJSON(f *testing.F) {
	f.Add([]byte(particleJSON))
	f.Add([]byte(nestedTypeJSON(32)))
	f.Fuzz(func(t *testing.T, text []byte) {
		var typ, again layout.Type
		if json.Unmarshal(text, &typ) != nil {
			return
		}
		text, err := json.Marshal(&typ)
		if err != nil || json.Unmarshal(text, &again) != nil || !typ.Equal(&again) {
			t.Fatalf("%v came back as %v, %v", &typ, &again, err)
		}
	})
}
