package setup

import (
	"context"
	"log/slog"
	"slices"
)

// storeLog returns the logger that all parts of a store use. Its lines name the store, and
// leave out the fields that have nothing to say.
func storeLog(log *slog.Logger, dir string) *slog.Logger {
	return slog.New(storeHandler{Handler: log.Handler()}).With("store", dir)
}

// A storeHandler keeps its attributes to itself until it has a record. A program's handler that
// only embeds another would be bypassed by its own WithAttrs.
type storeHandler struct {
	slog.Handler
	attrs []slog.Attr
}

func (h storeHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return storeHandler{h.Handler, slices.Concat(h.attrs, attrs)}
}

func (h storeHandler) Handle(ctx context.Context, r slog.Record) error {
	line := slog.NewRecord(r.Time, r.Level, r.Message, r.PC)
	for _, a := range slices.AppendSeq(slices.Clone(h.attrs), r.Attrs) {
		if a.Value.Any() != nil && a.Value.String() != "" {
			line.AddAttrs(a)
		}
	}
	return h.Handler.Handle(ctx, line)
}
