// Dist writes the current commit as a module archive, laid out as a module
// proxy, so that programs can depend on it without a server or a repository.
//
//	go run ./internal/dist
//	GOPROXY=file://$PWD/dist,$(go env GOPROXY) GONOSUMDB=MODULE go get MODULE/lci@latest
//
// The version is the commit's tag, or else a pseudo-version. Changes that are
// not committed are left out.
package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

const module = "github.com/golci/golci"

func main() {
	log.SetFlags(0)
	out := flag.String("o", "dist", "write to this `directory`")
	flag.Parse()
	archive, err := write(".", *out)
	if err != nil {
		log.Fatal("dist: ", err)
	}
	fmt.Println(archive)
}

// info is what a proxy says about a version.
type info struct {
	Version string
	Time    time.Time
}

// write adds the HEAD of repo to the proxy in out, and returns its archive.
func write(repo, out string) (string, error) {
	head, err := describe(repo)
	if err != nil {
		return "", err
	}
	archive, err := pack(repo, head.Version)
	if err != nil {
		return "", err
	}
	mod, err := git(repo, "show", "HEAD:go.mod")
	if err != nil {
		return "", err
	}
	about, err := json.Marshal(head)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(out, module, "@v")
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	list, err := os.ReadFile(filepath.Join(dir, "list"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if !slices.Contains(strings.Fields(string(list)), head.Version) {
		list = fmt.Appendln(list, head.Version)
	}
	for name, data := range map[string][]byte{
		head.Version + ".zip": archive, head.Version + ".mod": mod, head.Version + ".info": about,
		"list": list, "../@latest": about,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o666); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, head.Version+".zip"), nil
}

// release matches the versions of a module whose path has no suffix like /v2.
var release = regexp.MustCompile(`(?m)^v[01](\.(0|[1-9]\d*)){2}(-[0-9A-Za-z.-]+)?$`)

func describe(repo string) (info, error) {
	commit, err := git(repo, "log", "-1", "--no-show-signature", "--format=%H %ct")
	if err != nil {
		return info{}, err
	}
	var hash string
	var seconds int64
	if _, err := fmt.Sscan(string(commit), &hash, &seconds); err != nil {
		return info{}, fmt.Errorf("git log said %q: %w", commit, err)
	}
	tags, err := git(repo, "tag", "--points-at=HEAD", "--sort=-version:refname")
	head := info{string(release.Find(tags)), time.Unix(seconds, 0).UTC()}
	if head.Version == "" {
		head.Version = fmt.Sprintf("v0.0.0-%s-%.12s", head.Time.Format("20060102150405"), hash)
	}
	return head, err
}

// pack keeps only regular files, as the go command does when it reads a
// repository. So go.sum gets the same hash either way.
func pack(repo, version string) ([]byte, error) {
	all, err := git(repo, "-c", "core.autocrlf=input", "-c", "core.eol=lf",
		"archive", "--format=zip", "--prefix="+module+"@"+version+"/", "HEAD")
	if err != nil {
		return nil, err
	}
	r, err := zip.NewReader(bytes.NewReader(all), int64(len(all)))
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, f := range r.File {
		if f.Mode().IsRegular() {
			if err := w.Copy(f); err != nil {
				return nil, err
			}
		}
	}
	err = w.Close()
	return archive.Bytes(), err
}

func git(repo string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stderr = repo, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w: %s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
