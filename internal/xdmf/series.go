package xdmf

import (
	"encoding/xml"
	"fmt"
	"strings"
)

// A Series joins the XDMF files of checkpoints into one, whose times are their steps. It takes
// each file's own word for what its checkpoint holds, which depends on the release that saved it.
type Series struct{ steps []grid }

// Add appends a checkpoint's XDMF file. Dir leads from the series to the checkpoint, with slashes.
func (s *Series) Add(step int, dir string, file []byte) error {
	if !plain(dir) || strings.HasPrefix(dir, " ") {
		return fmt.Errorf("XDMF cannot refer to the path %q, which has a colon, a leading space or an unprintable character", dir)
	}
	var d document
	if err := xml.Unmarshal(file, &d); err != nil {
		return err
	}
	move := func(i *item) {
		if i.Format == "HDF" {
			i.Text = dir + "/" + i.Text
		}
	}
	for i := range d.Grids {
		g := &d.Grids[i]
		g.Time = nil
		for j := range g.Attributes {
			move(&g.Attributes[j].Item)
		}
		for j := 0; g.Geometry != nil && j < len(g.Geometry.Items); j++ {
			move(&g.Geometry.Items[j])
		}
	}
	s.steps = append(s.steps, grid{
		Name: fmt.Sprint("step ", step), GridType: "Collection", CollectionType: "Spatial", Time: &instant{step}, Grids: d.Grids,
	})
	return nil
}

// Bytes returns the file.
func (s *Series) Bytes() []byte {
	return encode([]grid{{Name: "checkpoints", GridType: "Collection", CollectionType: "Temporal", Grids: s.steps}})
}
