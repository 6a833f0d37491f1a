//go:build integration

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// gitEnv keeps git to local files, and away from the user's settings.
var gitEnv = []string{
	"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
	"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@localhost", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@localhost",
}

// snapshot returns a new repository whose one commit is the work tree.
func snapshot(t *testing.T) string {
	repo := t.TempDir()
	run(t, repo, gitEnv, "git", "init")
	run(t, checkout, gitEnv, "git", "--git-dir="+filepath.Join(repo, ".git"), "--work-tree=.", "add", "--all")
	run(t, repo, gitEnv, "git", "commit", "--message=Snapshot")
	return repo
}

func TestIntegrationAdoption(t *testing.T) {
	repo, dist := snapshot(t), t.TempDir()
	tool := filepath.Join(t.TempDir(), "dist")
	run(t, ".", nil, "go", "build", "-o", tool)
	require.FileExists(t, run(t, repo, gitEnv, tool, "-o", dist))
	// The module cache doubles as the proxy for all other modules.
	cache := "file://" + filepath.Join(run(t, ".", nil, "go", "env", "GOMODCACHE"), "cache", "download")

	// Each way starts with an empty module cache, at one path to share builds.
	modules := filepath.Join(t.TempDir(), "modules")
	var sums []string
	adoptWith := func(env ...string) func(*testing.T) {
		return func(t *testing.T) {
			require.NoError(t, os.RemoveAll(modules))
			sums = append(sums, adopt(t, append(env, "GOMODCACHE="+modules)))
		}
	}
	t.Run("git", adoptWith("GOPROXY="+cache, "GONOPROXY="+module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repo+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module))
	t.Run("archive", adoptWith("GOPROXY=file://"+dist+","+cache, "GONOPROXY=none"))
	if len(sums) == 2 {
		require.Equal(t, sums[0], sums[1], "the archive is not what the go command makes of the repository")
	}
}

// adopt builds and runs a copy of hello in a new module, and returns its go.sum.
func adopt(t *testing.T, env []string) string {
	dir, bin := t.TempDir(), t.TempDir()
	env = append(append(env, gitEnv...), "GOSUMDB=off", "GOTOOLCHAIN=local", "GOWORK=off", "GOFLAGS=-modcacherw "+os.Getenv("GOFLAGS"), "GOBIN="+bin)
	hello, err := os.ReadFile(filepath.Join(checkout, "examples", "hello", "main.go"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), hello, 0o666))

	run(t, dir, env, "go", "mod", "init", "example.com/hello")
	run(t, dir, env, "go", "get", module+"/lci@latest")
	run(t, dir, env, "go", "build")
	run(t, dir, env, "go", "install", module+"/cmd/lcirun@latest", module+"/cmd/lciinfo@latest", module+"/benchmarks/lcibench@latest")

	require.Equal(t, "hello from rank 0 of 1", run(t, dir, nil, "./hello"))
	require.Equal(t, "hello from rank 0 of 2\nhello from rank 1 of 2", run(t, dir, nil, filepath.Join(bin, "lcirun"), "-n", "2", "./hello"))
	require.Contains(t, run(t, dir, nil, filepath.Join(bin, "lciinfo")), "tcp")
	require.Contains(t, run(t, dir, nil, filepath.Join(bin, "lcibench"), "pingpong", "-sizes=8", "-time=0", "-verify", "-benchstat", "-unbound"), "Benchmark")

	mod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	require.NoError(t, err)
	require.Equal(t, []string{module + " v", "golang.org/x/sys v"}, regexp.MustCompile(`\S+/\S+ v`).FindAllString(string(mod), -1))
	sum, err := os.ReadFile(filepath.Join(dir, "go.sum"))
	require.NoError(t, err)
	return string(sum)
}

func TestIntegrationVersions(t *testing.T) {
	repo, dist := snapshot(t), t.TempDir()
	versions := func(tag string) string {
		run(t, repo, gitEnv, "git", "tag", tag)
		archive, err := write(repo, dist)
		require.NoError(t, err)
		list, err := os.ReadFile(filepath.Join(filepath.Dir(archive), "list"))
		require.NoError(t, err)
		return string(list)
	}
	const pseudo = `^v0\.0\.0-\d{14}-[0-9a-f]{12}\n`
	require.Regexp(t, pseudo+"$", versions("v0.1"))
	require.Regexp(t, pseudo+"v0.1.0\n$", versions("v0.1.0"))
	require.Regexp(t, pseudo+"v0.1.0\n$", versions("v2.0.0"))
}
