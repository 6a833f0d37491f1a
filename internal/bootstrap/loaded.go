package bootstrap

import (
	"errors"
	"fmt"
	"os"
)

// The launchers in this file are reached through C libraries.

func probePMIx(Options) (string, error) {
	if !anySet("PMIX_RANK") {
		return "", unsetError("PMIX_RANK")
	}
	if err := loadPMIx(); err != nil {
		return "", fmt.Errorf("PMIX_RANK is set, but %w", err)
	}
	return "PMIX_RANK is set, and libpmix is loaded", nil
}

func probeLibrary(Options) (string, error) {
	if !anySet("PMI_LIBRARY") {
		return "", unsetError("PMI_LIBRARY")
	}
	slurm, err := loadLibrary()
	if err != nil {
		return "", &settingError{fmt.Errorf("PMI_LIBRARY is %s, but %w", os.Getenv("PMI_LIBRARY"), err)}
	}
	// There the library would wait for as many ranks as were allocated.
	if slurm && slurmTasks() == "" {
		return "", errors.New("PMI_LIBRARY is Slurm's, but srun did not start this process")
	}
	return "PMI_LIBRARY is set, and loaded", nil
}

// A settingError says that the user chose a method which cannot work, so no
// other is to be tried.
type settingError struct{ error }
