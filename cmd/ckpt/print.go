package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// printable escapes what could move a terminal's cursor or forge a line.
func printable(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, n := utf8.DecodeRuneInString(text)
		if strconv.IsPrint(r) && r != utf8.RuneError {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(text[:n]), `"`))
		}
		text = text[n:]
	}
	return b.String()
}

// say writes one line, whatever its arguments hold. It is for a page or for
// standard error, where a failure has nowhere to go.
func say(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, printable(fmt.Sprintf(format, args...)))
}

// A page is text for people. Adjacent rows form a table.
type page struct{ *tabwriter.Writer }

func (p page) line(format string, args ...any) { say(p, format, args...) }

func (p page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = printable(fmt.Sprint(cell))
	}
	_, _ = fmt.Fprintln(p, strings.TrimRight(strings.Join(texts, "\t"), "\t")) // goes to memory
}

// reports adds the --json flag to a command. The function output reads it.
func reports(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("json", false, "print JSON")
	return cmd
}

// output prints a result as JSON, or else as describe puts it.
func output[T any](cmd *cobra.Command, result T, describe func(page, T)) error {
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(result)
	}
	var text bytes.Buffer
	p := page{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)}
	describe(p, result)
	_ = p.Flush() // goes to memory
	_, err := text.WriteTo(cmd.OutOrStdout())
	return err
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func count(n int, noun string) string { return fmt.Sprint(n, " ", english.PluralWord(n, noun, "")) }

// progress shows a bar, if standard error is a terminal, until done is called.
func progress(cmd *cobra.Command, total int64) (advance func(bytes int64), done func()) {
	f, ok := cmd.ErrOrStderr().(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) || total <= 0 {
		return func(int64) {}, func() {}
	}
	bar := progressbar.NewOptions64(total, progressbar.OptionSetWriter(f), progressbar.OptionSetDescription(cmd.Name()),
		progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionFullWidth(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	return func(bytes int64) { _ = bar.Add64(bytes) }, func() { _ = bar.Finish() }
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// shorten cuts a value down to fit on a line.
func shorten(text string) string {
	const width = 100
	return fmt.Sprintf("%.*s", width, text) + when(utf8.RuneCountInString(text) > width, "...")
}
