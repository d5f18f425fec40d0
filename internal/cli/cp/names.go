package cp

import (
	"cmp"
	"strings"

	"github.com/ckpt-go/ckpt/internal/format"
	"github.com/ckpt-go/ckpt/layout"
)

// resolve gives each variable of the source its changes.
func (p *Plan) resolve(changes Changes) error {
	p.variables = map[string]*variable{}
	owners := format.Owners(p.src.Manifest.Arrays)
	for i := range p.src.Manifest.Arrays {
		if a := &p.src.Manifest.Arrays[i]; a.Part == layout.PartData {
			p.variables[a.Name] = &variable{Array: a, name: a.Name, graph: owners[a.Name]}
		}
	}
	for _, list := range changes.Drop {
		if err := p.drop(list); err != nil {
			return err
		}
	}
	for _, text := range changes.Rename {
		v, rest, err := p.find("rename", text, "=", "OLD=NEW")
		switch {
		case err != nil:
			return err
		case v.name != v.Name:
			return refuse("variable %q is renamed twice", v.Name)
		case format.HoldsFiles(rest[1:]):
			return refuse("the name %q is reserved for SaveFiles", rest[1:])
		}
		for _, other := range p.slicesOf(v) {
			other.name = rest[1:] + other.Name[len(v.Name):]
		}
		v.name = rest[1:]
	}
	for _, text := range changes.Set {
		v, rest, err := p.find("set", text, "=.[", "NAME=VALUE")
		if err != nil {
			return err
		}
		v.settings = append(v.settings, rest)
	}
	for _, text := range changes.Replace {
		v, rest, err := p.find("replace", text, "=", "NAME=FILE.npy")
		switch {
		case err != nil:
			return err
		case rest == "=":
			return refuse("cannot replace %q: the file's name is empty", v.Name)
		case v.file != "" || v.settings != nil:
			return refuse("variable %q is given new data twice", v.Name)
		}
		v.file = rest[1:]
	}
	return cmp.Or(p.checkGraphs(), p.resolveTolerances(changes))
}

// checkGraphs makes sure that each graph of the copy has the variables with its large slices, and no others.
func (p *Plan) checkGraphs() error {
	for _, g := range p.variables {
		if g.Form != format.GraphForm || g.dropped {
			continue
		}
		for _, v := range p.variables {
			switch {
			case v.graph == g.Array && (v.dropped || v.name != g.name+v.Name[len(g.Name):]):
				return refuse("cannot drop or rename %q without the graph %q, whose slices it holds", v.Name, g.Name)
			case v.graph != g.Array && !v.dropped && strings.HasPrefix(v.name, g.name+"[]"):
				return refuse("the name %q would belong to the graph %q", v.name, g.name)
			}
		}
	}
	return nil
}

func (p *Plan) drop(list string) error {
	names := []string{list}
	if p.variables[list] == nil {
		names = strings.Split(list, ",")
	}
	for _, name := range names {
		v := p.variables[name]
		if v == nil {
			return refuse("cannot drop %q: %s holds no such variable; ckpt show lists them", name, p.src.Dir)
		}
		v.dropped = true
		for _, other := range p.slicesOf(v) {
			other.dropped = true
		}
		if format.HoldsFiles(name) { // the program's files are nothing without their list
			for _, other := range p.variables {
				other.dropped = other.dropped || format.HoldsFiles(other.Name)
			}
		}
	}
	return nil
}

// slicesOf returns the variables that hold the large slices of v, if that is a graph.
func (p *Plan) slicesOf(v *variable) (others []*variable) {
	if v.Form != format.GraphForm {
		return nil
	}
	for _, other := range p.variables {
		if other.graph == v.Array {
			others = append(others, other)
		}
	}
	return others
}

// find returns the variable that a change begins with, and the rest of the change.
func (p *Plan) find(verb, change, separators, form string) (_ *variable, rest string, _ error) {
	name, rest, ok := cutName(change, separators, func(name string) bool { return p.variables[name] != nil })
	switch {
	case !strings.Contains(change, "="):
		return nil, "", refuse("cannot %s %q: write %s", verb, change, form)
	case !ok:
		return nil, "", refuse("cannot %s %q: %s holds no such variable; ckpt show lists them", verb, change, p.src.Dir)
	case p.variables[name].dropped:
		return nil, "", refuse("cannot %s %q, which is dropped", verb, name)
	case format.HoldsFiles(name):
		return nil, "", refuse("cannot %s %q, which holds the program's own files", verb, name)
	}
	return p.variables[name], rest, nil
}

// cutName cuts text before a separator, after the longest name that exists. So names
// may hold separators themselves.
func cutName(text, separators string, exists func(string) bool) (name, rest string, ok bool) {
	for end := len(text); end > 0; {
		end = strings.LastIndexAny(text[:end], separators)
		if end >= 0 && exists(text[:end]) {
			return text[:end], text[end:], true
		}
	}
	return "", "", false
}
