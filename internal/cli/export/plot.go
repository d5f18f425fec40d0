package export

import (
	"fmt"
	"image"
	"image/color"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/palette/moreland"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/ckpt-go/ckpt/internal/errs"
)

// These lengths are in pixels.
const (
	margin     = 16
	axisRoom   = 90
	barRoom    = 130
	barWidth   = 22
	titleRoom  = 44
	shortSide  = 240 // at least, so that a thin plane stays legible
	letterSize = 16
)

var noValue = color.Gray{Y: 160}

// A Plot says how to draw a plane.
type Plot struct {
	Title string
	// Field names a number within a struct, array or complex element.
	Field string
	// Min and Max are the ends of the colour bar. NaN takes them from the data.
	Min, Max float64
}

// PNG draws a selection that has two axes, the first of them upwards, with a
// colour bar. Holes, NaN and infinities are grey.
func (p Plot) PNG(dst io.Writer, s Selection) error {
	r, err := rasterize(s, p.Field)
	if err != nil {
		return err
	}
	scale, err := p.scale(r)
	if err != nil {
		return err
	}
	shape := s.shape()
	side := func(n int) vg.Length {
		return vg.Length(max(shortSide, math.Round(maxBins*float64(n)/float64(max(shape[0], shape[1])))))
	}
	width, height := side(shape[1])+axisRoom, side(shape[0])+axisRoom
	img := vgimg.NewWith(vgimg.UseWH(width+barRoom+2*margin, height+titleRoom), vgimg.UseDPI(int(vg.Inch)))
	page := draw.Crop(draw.New(img), margin, -margin, margin, -titleRoom)

	plane := newPlot(func(x, y float64) color.Color {
		return scale.color(r.means[int(y*float64(r.rows))*r.cols+int(x*float64(r.cols))])
	})
	for i, axis := range []*plot.Axis{&plane.Y, &plane.X} {
		axis.Label.Text = fmt.Sprint("axis ", s.Axes[i])
		axis.Min = float64(s.Box.Offset[s.Axes[i]]) - 0.5 // an index is the middle of its cell
		axis.Max = axis.Min + float64(shape[i])
		axis.Tick.Marker = plot.TickerFunc(indexTicks)
	}
	left := draw.Crop(page, 0, -barRoom, 0, 0)
	plane.Draw(left)
	scale.drawBar(plane.DataCanvas(left), plane.Y.Tick.Label)

	title := plane.Title.TextStyle
	title.XAlign, title.YAlign = draw.XLeft, draw.YBottom
	page.FillText(title, vg.Point{X: page.Min.X, Y: page.Max.Y + margin}, p.Title)
	_, err = vgimg.PngCanvas{Canvas: img}.WriteTo(dst)
	return err
}

func newPlot(shade painter) *plot.Plot {
	p := plot.New()
	sans := font.Font{Typeface: "Liberation", Variant: "Sans", Size: letterSize}
	p.Title.TextStyle.Font = sans
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font, axis.Padding = sans, sans, 2
	}
	p.Add(shade)
	return p
}

// indexTicks puts the ticks of an axis at whole numbers.
func indexTicks(low, high float64) (ticks []plot.Tick) {
	for _, x := range roundValues(low, high, 1) {
		ticks = append(ticks, plot.Tick{Value: x, Label: strconv.FormatFloat(x, 'f', 0, 64)})
	}
	return ticks
}

// roundValues returns a few multiples of 1, 2 or 5 times a power of ten that lie
// from low to high, at least finest apart.
func roundValues(low, high, finest float64) (values []float64) {
	const most = 7
	rough := max(high/most-low/most, finest)
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	for i := range most + 1 {
		if x := (math.Ceil(low/step) + float64(i)) * step; x <= high {
			values = append(values, x)
		}
	}
	return values
}

// A painter gives the colour at each point of the unit square. It fills pixel
// by pixel, because the canvas would blur an image that it had to scale.
type painter func(x, y float64) color.Color

func (shade painter) Plot(c draw.Canvas, _ *plot.Plot) {
	x, y := math.Round(float64(c.Min.X)), math.Round(float64(c.Min.Y))
	w, h := math.Round(float64(c.Max.X))-x, math.Round(float64(c.Max.Y))-y
	img := image.NewRGBA(image.Rect(0, 0, int(w), int(h)))
	for row := range int(h) {
		for col := range int(w) {
			img.Set(col, int(h)-1-row, shade((float64(col)+0.5)/w, (float64(row)+0.5)/h))
		}
	}
	c.DrawImage(vg.Rectangle{Min: vg.Point{X: vg.Length(x), Y: vg.Length(y)}, Max: vg.Point{X: vg.Length(x + w), Y: vg.Length(y + h)}}, img)
}

// A scale turns values into colours.
type scale struct {
	low, high float64
	colors    []color.Color
}

func (p Plot) scale(r *raster) (scale, error) {
	low, high := r.low, r.high
	if low > high { // no cell is finite
		low, high = 0, 0
	}
	if !math.IsNaN(p.Min) {
		low, high = p.Min, max(high, p.Min)
	}
	if !math.IsNaN(p.Max) {
		low, high = min(low, p.Max), p.Max
	}
	if p.Min >= p.Max || math.IsInf(low, 0) || math.IsInf(high, 0) {
		return scale{}, errs.Mismatch("the colour bar cannot run from %v to %v", p.Min, p.Max)
	}
	if high/2-low/2 == 0 {
		spread := max(math.Abs(low)/2, 1)
		low, high = max(low-spread, -math.MaxFloat64), min(high+spread, math.MaxFloat64)
	}
	return scale{low, high, moreland.ExtendedBlackBody().Palette(256).Colors()}, nil
}

// fraction halves its terms so that their differences cannot overflow.
func (s scale) fraction(x float64) float64 { return (x/2 - s.low/2) / (s.high/2 - s.low/2) }

func (s scale) color(x float64) color.Color {
	if math.IsNaN(x) {
		return noValue
	}
	return s.shade(0, s.fraction(x))
}

func (s scale) shade(_, fraction float64) color.Color {
	return s.colors[int(math.Round(min(max(fraction, 0), 1)*float64(len(s.colors)-1)))]
}

// drawBar puts the colour bar to the right of the plane, and frames both.
func (s scale) drawBar(plane draw.Canvas, label draw.TextStyle) {
	bar := plane
	bar.Min.X, bar.Max.X = plane.Max.X+margin, plane.Max.X+margin+barWidth
	painter(s.shade).Plot(bar, nil)
	line := draw.LineStyle{Color: color.Black, Width: 1}
	for _, c := range []draw.Canvas{plane, bar} {
		c.SetLineStyle(line)
		c.Stroke(c.Path())
	}
	label.XAlign, label.YAlign = draw.XLeft, draw.YCenter
	// Labels get enough digits to tell the ticks of a narrow range apart.
	digits := 3 + int(min(max(math.Log10(max(-s.low, s.high)/(s.high-s.low)), 0), 14))
	for _, x := range roundValues(s.low, s.high, 0) {
		y := bar.Y(s.fraction(x))
		bar.StrokeLine2(line, bar.Max.X, y, bar.Max.X+5, y)
		bar.FillText(label, vg.Point{X: bar.Max.X + 8, Y: y}, strconv.FormatFloat(x, 'g', max(digits, 4), 64))
	}
}
