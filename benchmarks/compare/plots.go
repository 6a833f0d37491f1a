//go:build linux

package main

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/golci/golci/internal/bytesize"
)

// A chart is one quantity against the size of a message.
type chart struct {
	name, unit string
	task       task
	y          func(size int, ns float64) float64
}

var charts = []chart{
	{"latency", "µs", pingpong, func(_ int, ns float64) float64 { return ns / 1e3 }},
	{"bandwidth", "GB/s", stream, func(size int, ns float64) float64 { return float64(size) / ns }},
}

// styles has ours first. The colours are from Okabe and Ito's palette, which
// the colour-blind can tell apart.
var styles = []draw.GlyphStyle{
	{Color: color.RGBA{0x00, 0x72, 0xb2, 0xff}, Shape: draw.CircleGlyph{}},
	{Color: color.RGBA{0xd5, 0x5e, 0x00, 0xff}, Shape: draw.SquareGlyph{}},
	{Color: color.RGBA{0x00, 0x9e, 0x73, 0xff}, Shape: draw.TriangleGlyph{}},
	{Color: color.RGBA{0xcc, 0x79, 0xa7, 0xff}, Shape: draw.CrossGlyph{}},
}

// drawPlots draws each chart that has a curve, as in shm-latency-far.svg.
func (r *report) drawPlots(dir, format string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	plot.DefaultFont.Variant = "Sans"
	for _, s := range []*section{shm, tcp, ofi} {
		for _, c := range charts {
			for _, d := range []distance{far, near} {
				p, err := r.plot(s, c, d)
				if p != nil {
					err = save(p, filepath.Join(dir, fmt.Sprintf("%s-%s-%s", s.name, c.name, d)), format)
				}
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// save draws p with a margin, and its legend in the corner that the curves
// leave empty.
func save(p *plot.Plot, path, format string) error {
	canvas, err := draw.NewFormattedCanvas(18*vg.Centimeter, 12*vg.Centimeter, format)
	if err != nil {
		return err
	}
	const margin = 3 * vg.Millimeter
	whole := draw.New(canvas)
	whole.SetColor(color.White)
	whole.Fill(whole.Path())
	inner, legend := draw.Crop(whole, margin, -margin, margin, -margin), p.Legend
	legend.Top, legend.Left, legend.Padding = true, true, vg.Millimeter
	p.Legend = plot.NewLegend()
	p.Draw(inner)
	legend.Draw(draw.Crop(p.DataCanvas(inner), margin, 0, 0, 0))
	var image bytes.Buffer
	if _, err := canvas.WriteTo(&image); err != nil {
		return err
	}
	return os.WriteFile(path+"."+format, image.Bytes(), 0o666)
}

// plot returns nil if no contender has two sizes.
func (r *report) plot(s *section, c chart, d distance) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text = fmt.Sprintf("%s %s over %s, CPUs %s (floor %.0f ns)", c.task.Workload, c.name, s.title, d, r.floor(d))
	p.X.Label.Text, p.X.Scale, p.X.Tick.Marker = "message size", plot.LogScale{}, plot.TickerFunc(sizeTicks)
	p.Y.Label.Text, p.Y.Scale, p.Y.Tick.Marker = c.unit, plot.LogScale{}, plot.TickerFunc(decimalTicks)
	p.Title.Padding = 3 * vg.Millimeter
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xe4}, color.Gray{0xe4}
	p.Add(grid)

	curves := 0
	for i, name := range append([]string{s.ours}, s.peers...) {
		var xys plotter.XYs
		for _, row := range r.rows {
			if row.section != s || row.task != c.task || row.flags != "" {
				continue
			}
			if ns := r.ns(d, point{job{Contender: name, task: c.task}, row.size}); ns > 0 {
				xys = append(xys, plotter.XY{X: float64(row.size), Y: c.y(row.size, ns)})
			}
		}
		if len(xys) < 2 {
			continue
		}
		line, marks, err := plotter.NewLinePoints(xys)
		if err != nil {
			return nil, err
		}
		marks.GlyphStyle, line.Color = styles[i], styles[i].Color
		if marks.Radius = vg.Points(2.5); i == 0 {
			line.Width = vg.Points(2)
		}
		p.Add(line, marks)
		p.Legend.Add(contenders[name].label, line, marks)
		curves++
	}
	if curves == 0 {
		return nil, nil
	}
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = p.X.Min/1.3, p.X.Max*1.3, p.Y.Min/1.3, p.Y.Max*1.3
	return p, nil
}

func sizeTicks(low, high float64) []plot.Tick {
	var ticks []plot.Tick
	for size := int64(1); float64(size) <= high; size *= 8 {
		if size == 2*mib {
			size = 4 * mib // the end of the sweep
		}
		if float64(size) >= low {
			ticks = append(ticks, plot.Tick{Value: float64(size), Label: bytesize.Format(size)})
		}
	}
	return ticks
}

func decimalTicks(low, high float64) []plot.Tick {
	var ticks []plot.Tick
	for exp := int(math.Floor(math.Log10(low))); math.Pow10(exp) <= high; exp++ {
		for _, digit := range []float64{1, 2, 5} {
			if y := digit * math.Pow10(exp); low <= y && y <= high {
				ticks = append(ticks, plot.Tick{Value: y, Label: strconv.FormatFloat(y, 'f', max(-exp, 0), 64)})
			}
		}
	}
	return ticks
}
