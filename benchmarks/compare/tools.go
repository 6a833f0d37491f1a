//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	binDir    = "bin/compare"
	sourceDir = "benchmarks/peers"
)

// tools is where the programs are.
type tools struct {
	floor string
	// mpis holds those of openMPI and mpich that are installed.
	mpis map[string]mpi
}

// An mpi is one installation, and mpi_bench as built for it.
type mpi struct {
	compiler, launcher, bench string
	// lib is its directory of libraries, if it has its own prefix.
	lib     string
	version string
}

func findTools(ctx context.Context) (t *tools, err error) {
	t = &tools{mpis: map[string]mpi{}}
	if t.floor, err = cachePath("floor"); err != nil {
		return nil, fmt.Errorf("run compare in the root of the module: %w", err)
	}
	for _, name := range []string{"OPENMPI_PREFIX", "MPICH_PREFIX"} {
		if prefix := os.Getenv(name); prefix != "" {
			if err := t.addMPI(ctx, filepath.Join(prefix, "bin"), filepath.Join(prefix, "lib")); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if len(t.mpis) > 0 {
		return t, nil
	}
	compiler, err := exec.LookPath("mpicc")
	if err != nil {
		log.Print("found no MPI to compare with: set OPENMPI_PREFIX and MPICH_PREFIX, or put mpicc in PATH")
		return t, nil
	}
	return t, t.addMPI(ctx, filepath.Dir(compiler), "")
}

var versionNumber = regexp.MustCompile(`\d+(\.\d+)+`)

func (t *tools) addMPI(ctx context.Context, bin, lib string) error {
	m := mpi{compiler: filepath.Join(bin, "mpicc"), launcher: filepath.Join(bin, "mpiexec"), lib: lib}
	banner, err := exec.CommandContext(ctx, m.launcher, "--version").Output()
	if err != nil {
		return fmt.Errorf("%s --version: %w", m.launcher, err)
	}
	var kind string
	switch {
	case bytes.Contains(banner, []byte("HYDRA")):
		kind, m.version = mpich, "MPICH "
	case bytes.Contains(banner, []byte("Open")):
		kind, m.version = openMPI, "Open MPI "
	default:
		return fmt.Errorf("%s belongs to neither Open MPI nor MPICH", m.launcher)
	}
	m.version += string(versionNumber.Find(banner))
	m.bench, err = cachePath("mpi_bench", m.compiler, m.version)
	t.mpis[kind] = m
	return err
}

// cachePath returns where to keep a C program, which changes with its source
// and with inputs.
func cachePath(name string, inputs ...string) (string, error) {
	sum, err := digest(filepath.Join(sourceDir, name+".c"), inputs...)
	return filepath.Join(binDir, name+"-"+sum), err
}

func digest(file string, extra ...string) (string, error) {
	data, err := os.ReadFile(file)
	sum := sha256.Sum256(fmt.Append(data, extra))
	return fmt.Sprintf("%x", sum[:6]), err
}

// has reports whether the named contender can run here.
func (t *tools) has(name string) bool {
	program := contenders[name].program
	if _, ok := t.mpis[program]; ok {
		return true
	}
	_, err := os.Stat(filepath.Join(binDir, program))
	return err == nil
}

// build builds what rows need.
func (t *tools) build(ctx context.Context, rows []row) error {
	if err := os.MkdirAll(binDir, 0o777); err != nil {
		return err
	}
	err := errors.Join(buildGo(ctx, lcibench, ""), buildC(ctx, "cc", "floor", t.floor))
	for _, m := range t.mpis {
		flags := []string{"-pthread"}
		if m.lib != "" {
			flags = append(flags, "-Wl,-rpath,"+m.lib)
		}
		err = errors.Join(err, buildC(ctx, m.compiler, "mpi_bench", m.bench, flags...))
	}
	if err == nil && slices.ContainsFunc(rows, func(r row) bool { return r.section == ofi }) {
		if err := buildGo(ctx, lcibenchOFI, "ofi"); err != nil {
			log.Printf("leaving out libfabric: %v", err)
			_ = os.Remove(filepath.Join(binDir, lcibenchOFI)) // an older build, if any
		}
	}
	return err
}

func buildGo(ctx context.Context, program, tags string) error {
	// Without the commit in it, the binary's digest changes only with the code.
	return execute(exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-tags="+tags,
		"-o", filepath.Join(binDir, program), "./benchmarks/lcibench"))
}

func buildC(ctx context.Context, compiler, name, path string, flags ...string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	args := append([]string{"-O2", "-o", path, filepath.Join(sourceDir, name+".c")}, flags...)
	cmd := exec.CommandContext(ctx, compiler, args...)
	// A packaged mpicc may name a compiler that was not installed with it.
	cmd.Env = append([]string{"OMPI_CC=cc", "MPICH_CC=cc"}, os.Environ()...)
	return execute(cmd)
}

func execute(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, strings.TrimSpace(string(out)))
	}
	return nil
}
