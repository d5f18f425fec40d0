package bench

import (
	"io"
	"slices"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// WriteSVG charts the bandwidth of durable saves against the size per rank. The reports must come
// from runs that differ only in size. WriteSVG is local.
func WriteSVG(w io.Writer, reports []*Report) error {
	if len(reports) == 0 {
		return badConfig("no report to chart")
	}
	p := plot.New()
	p.Title.Text = "Durable save on " + humanize.Comma(int64(reports[0].Ranks)) + " ranks"
	p.X.Label.Text, p.Y.Label.Text = "size per rank", "GB/s"
	p.Add(plotter.NewGrid())
	legend := plot.NewLegend()
	legend.Top, legend.Left, legend.YOffs, legend.Padding = true, true, -vg.Centimeter, 2*vg.Millimeter

	var names []string
	for _, res := range reports[0].Results {
		if name := baseName(res.Contender); res.Median[durableSeconds] > 0 && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for i, name := range names {
		line, points, err := plotter.NewLinePoints(curve(reports, name))
		if err != nil {
			return err
		}
		line.Color, line.Width = plotutil.DarkColors[i%len(plotutil.DarkColors)], vg.Points(1.5)
		line.Dashes = plotutil.Dashes(i / len(plotutil.DarkColors))
		points.Color, points.Shape, points.Radius = line.Color, plotutil.Shape(i), vg.Points(3)
		p.Add(line, points)
		legend.Add(name, line, points)
	}

	var ticks plot.ConstantTicks
	for _, r := range reports {
		ticks = append(ticks, plot.Tick{Value: r.sizePerRank(), Label: humanize.IBytes(uint64(r.sizePerRank()))})
		p.X.Min, p.X.Max = min(p.X.Min, r.sizePerRank()/1.2), max(p.X.Max, r.sizePerRank()*1.2)
	}
	p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, ticks
	p.Y.Min, p.Y.Max = 0, max(p.Y.Max, 0)*1.05

	const width, height, legendWidth, margin = 22 * vg.Centimeter, 12 * vg.Centimeter, 5 * vg.Centimeter, 3 * vg.Millimeter
	svg := vgsvg.New(width, height)
	page := draw.New(svg)
	page.SetColor(p.BackgroundColor)
	page.Fill(page.Path())
	p.Draw(draw.Crop(page, margin, -legendWidth-margin, margin, -margin))
	legend.Draw(draw.Crop(page, width-legendWidth, 0, 0, 0))
	_, err := svg.WriteTo(w)
	return err
}

func (r *Report) sizePerRank() float64 { return float64(r.Bytes) / float64(r.Ranks) }

// curve returns a contender's bandwidth at each size, at its best setting.
func curve(reports []*Report, name string) plotter.XYs {
	var points plotter.XYs
	for _, r := range reports {
		if best := r.best(name, durableSeconds); best != nil {
			points = append(points, plotter.XY{X: r.sizePerRank(), Y: float64(r.Bytes) / best.Median[durableSeconds] / 1e9})
		}
	}
	return points
}
