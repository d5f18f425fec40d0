package engine

import (
	"github.com/ckpt-go/ckpt/internal/foreign"
	"github.com/ckpt-go/ckpt/internal/vars"
)

// Import loads variables from a file that another program wrote.
func (e *Engine) Import(path string, list []vars.Var) (err error) {
	defer e.returning(&err)
	if err := e.enter(callImport); err != nil {
		return err
	}
	return e.config.Import(path, list)
}

// Inspect describes a file that another program wrote.
func (e *Engine) Inspect(path string) (_ foreign.Listing, err error) {
	defer e.returning(&err)
	if err := e.enter(callInspect); err != nil {
		return foreign.Listing{}, err
	}
	return e.config.Inspect(path)
}
