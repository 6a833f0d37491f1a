package mesh

import (
	"maps"
	"os"
	"slices"

	"github.com/golci/golci/lci/internal/choose"
	"github.com/golci/golci/server"
	"github.com/golci/golci/server/tcp"
)

type openFunc = func(server.Options) (server.Server, error)

// built holds the library's servers that are in this binary. Files with build
// constraints add to it.
var built = map[string]openFunc{choose.TCP: tcp.Open}

// Request returns what to choose servers for.
func (o *Options) Request(oneHost bool) choose.Request {
	r := choose.Request{
		Servers: o.Servers, NICs: o.NICs, Built: slices.Collect(maps.Keys(built)),
		Provider: os.Getenv("FI_PROVIDER"), OneHost: oneHost,
	}
	for _, d := range o.Drivers {
		r.Custom = append(r.Custom, d.Name)
	}
	return r
}

func (o *Options) driver(name string) openFunc {
	if i := slices.IndexFunc(o.Drivers, func(d server.Driver) bool { return d.Name == name }); i >= 0 {
		return o.Drivers[i].Open
	}
	return built[name]
}
