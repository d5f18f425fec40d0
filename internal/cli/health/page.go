package health

import (
	_ "embed" // for the page
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/ckpt-go/ckpt/internal/cli/story"
	"github.com/ckpt-go/ckpt/internal/format"
)

// listedRecords is how many of the latest records the page lists in full.
const listedRecords = 100

//go:embed page.html
var pageText string

var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"stamp":   stamp,
	"name":    seriesName,
	"seconds": func(d time.Duration) string { return seconds(d.Seconds()) },
	"size":    func(bytes int64) string { return size(float64(bytes)) },
}).Parse(pageText))

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime) }

// A Report sums up a history.
type Report struct {
	Store     string    `json:"store"`
	From      time.Time `json:"from"`
	To        time.Time `json:"to"`
	Saves     int       `json:"saves"` // these four count those that succeeded
	Flushes   int       `json:"flushes"`
	Archived  int       `json:"archived,omitempty"`
	Restores  int       `json:"restores"`
	Failures  int       `json:"failures"`
	Slowdowns int       `json:"slowdowns"`
	// Stall and Duration are medians over the saves.
	Stall    time.Duration  `json:"median_stall_ns"`
	Duration time.Duration  `json:"median_duration_ns"`
	Findings []Finding      `json:"findings"`
	Launches []story.Launch `json:"launches"`

	records []format.Event
}

// NewReport sums up a history and the launches, which are not both empty.
func NewReport(store string, records []format.Event, launches []story.Launch) *Report {
	saves := good(records, format.OpSave)
	r := &Report{
		Store: store, Launches: launches,
		Saves: len(saves), Flushes: len(good(records, format.OpFlush)), Restores: len(good(records, format.OpRestore)),
		Archived: len(good(records, format.OpArchive)),
		Stall:    time.Duration(median(saves, stall) * float64(time.Second)),
		Duration: time.Duration(median(saves, duration) * float64(time.Second)),
		Findings: Findings(records), records: records,
	}
	if len(records) > 0 {
		r.From, r.To = records[0].Time, records[len(records)-1].Time
	} else {
		r.From, r.To = launches[0].Began, launches[len(launches)-1].Seen
	}
	r.Failures = len(slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Kind != Failure }))
	r.Slowdowns = len(r.Findings) - r.Failures
	return r
}

// WriteHTML writes one page that needs neither a network nor scripts.
func (r *Report) WriteHTML(dst io.Writer) error {
	view := struct {
		*Report
		Series  []series
		Charts  []chart
		Flagged []Finding
		Latest  []format.Event
		Stories []story.Launch
	}{Report: r, Series: seriesOf(r.records), Flagged: slices.Clone(r.Findings), Latest: slices.Clone(latest(r.records, listedRecords))}
	slices.Reverse(view.Flagged)
	slices.Reverse(view.Latest)
	view.Stories = slices.Clone(r.Launches)
	slices.Reverse(view.Stories)
	for _, f := range figures {
		if len(r.records) > 0 {
			view.Charts = append(view.Charts, f.draw(r.records, r.Findings))
		}
	}
	return page.Execute(dst, view)
}
