package ckpt

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ckpt-go/ckpt/internal/engine"
	"github.com/ckpt-go/ckpt/internal/setup"
)

func TestEveryOptionReachesTheEngine(t *testing.T) {
	for field := range reflect.TypeFor[Options]().Fields() {
		if field.Name == "Comm" || field.Name == "Logger" {
			continue
		}
		var o Options
		given := reflect.ValueOf(&o).Elem().FieldByIndex(field.Index)
		fill(given)
		got := reflect.ValueOf(o.internal()).FieldByName(field.Name)
		if !got.IsValid() || got.IsZero() || fmt.Sprint(got) != fmt.Sprint(given) {
			t.Errorf("%s = %v arrives as %v", field.Name, given, got)
		}
	}
}

// fill gives v a value other than its zero.
func fill(v reflect.Value) {
	switch t := v.Type(); {
	case t == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(7, 0)))
	case t.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	case t.Kind() == reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"a": "b"}))
	case t.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(t, 1, 1))
	case t.Kind() == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
	case t.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(7).Convert(t))
	}
}

func TestConstantsAreTheEnginesOwn(t *testing.T) {
	public := fmt.Sprint(Off, On, Never, KeepAll, LayoutNode, LayoutShared, LayoutHDF5, CompressNone, CompressZstd, Running, StopDeadline, StopSignal, StopHalt)
	internal := fmt.Sprint(setup.Off, setup.On, setup.Never, setup.Never, setup.LayoutNode, setup.LayoutShared, setup.LayoutHDF5, setup.CompressNone, setup.CompressZstd,
		engine.Running, engine.StopDeadline, engine.StopSignal, engine.StopHalt)
	if public != internal {
		t.Errorf("got %s, want %s", public, internal)
	}
}

// No test of this package may import package s3.
func TestAddressIsNoDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	for address, says := range map[string]string{
		"s3://bucket/run": `import _ "github.com/ckpt-go/ckpt/s3"`, "S3://bucket": "ckpt/s3",
		filepath.Join("s3://bucket", "run"): "ckpt/s3", "gs://bucket/run": "a path or an s3:// URL", "file:///run": "a path or an s3:// URL",
	} {
		if _, err := Open(address, Options{}); !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v", address, err)
		}
	}
	if made, _ := filepath.Glob("*"); len(made) > 0 {
		t.Errorf("Open has made %v", made)
	}
}
