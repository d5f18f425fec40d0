package hdf5

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"strings"
	"unicode"

	"github.com/ckpt-go/ckpt/internal/h5"
	"github.com/ckpt-go/ckpt/layout"
)

// xdmf returns the description by which ParaView and VisIt open the fields among
// sets, or nil if there are none. Fields of one shape share a grid of unit cells.
func xdmf(step int, sets []h5.Dataset) []byte {
	var shapes []string
	fields := map[string][]*h5.Dataset{}
	for i := range sets {
		if d := &sets[i]; isField(d) {
			shape := strings.Trim(fmt.Sprint(d.Shape), "[]")
			if fields[shape] == nil {
				shapes = append(shapes, shape)
			}
			fields[shape] = append(fields[shape], d)
		}
	}
	if shapes == nil {
		return nil
	}
	b := bytes.NewBufferString(xml.Header + "<Xdmf Version=\"2.0\">\n <Domain>\n")
	for _, shape := range shapes {
		writeGrid(b, step, shape, fields[shape])
	}
	b.WriteString(" </Domain>\n</Xdmf>\n")
	return b.Bytes()
}

// isField reports whether XDMF can express d. Its readers split a reference at
// a colon, and trim it.
func isField(d *h5.Dataset) bool {
	return (len(d.Shape) == 2 || len(d.Shape) == 3) && d.Len() > 0 && !d.Sparse && numberType(d.Type) != "" &&
		!strings.ContainsFunc(d.Path, func(r rune) bool { return r == ':' || !unicode.IsPrint(r) }) && !strings.HasSuffix(d.Path, " ")
}

func numberType(t *layout.Type) string {
	switch {
	case t.Class == layout.Float:
		return "Float"
	case t.Class == layout.Int && t.Size == 1:
		return "Char"
	case t.Class == layout.Uint && t.Size == 1:
		return "UChar"
	case t.Class == layout.Int:
		return "Int"
	case t.Class == layout.Uint && t.Size < 8:
		return "UInt"
	}
	return ""
}

func writeGrid(b *bytes.Buffer, step int, shape string, fields []*h5.Dataset) {
	axes := len(fields[0].Shape)
	fmt.Fprintf(b, `  <Grid Name="%s" GridType="Uniform">
   <Time Value="%d"/>
   <Topology TopologyType="%[3]dDCoRectMesh" Dimensions="%[4]s"/>
   <Geometry GeometryType="ORIGIN_%[5]s">
    <DataItem Format="XML" NumberType="Float" Dimensions="%[3]d">%[6]s</DataItem>
    <DataItem Format="XML" NumberType="Float" Dimensions="%[3]d">%[7]s</DataItem>
   </Geometry>
`, strings.ReplaceAll(shape, " ", "x"), step, axes, shape, "DXDYDZ"[:2*axes], "0 0 0"[:2*axes-1], "1 1 1"[:2*axes-1])
	for _, d := range fields {
		var name bytes.Buffer
		_ = xml.EscapeText(&name, []byte(d.Path)) // a buffer never fails
		fmt.Fprintf(b, `   <Attribute Name="%s" AttributeType="Scalar" Center="Node">
    <DataItem Format="HDF" NumberType="%s" Precision="%d" Dimensions="%s">%s:/%[1]s</DataItem>
   </Attribute>
`, &name, numberType(d.Type), d.Type.Size, shape, fileName)
	}
	b.WriteString("  </Grid>\n")
}
