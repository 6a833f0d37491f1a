package dl

/*
#include <signal.h>

static struct sigaction dl_saved[NSIG];

static void dl_save(void) {
	for (int sig = 1; sig < NSIG; sig++)
		sigaction(sig, NULL, &dl_saved[sig]);
}

static void dl_restore(void) {
	const struct sigaction *go = &dl_saved[SIGURG]; // the runtime's preemption signal
	for (int sig = 1; sig < NSIG; sig++) {
		struct sigaction now, *old = &dl_saved[sig];
		if (sigaction(sig, NULL, &now) != 0)
			continue;
		if (now.sa_handler == old->sa_handler && now.sa_flags == old->sa_flags)
			continue;
		// Meanwhile signal.Notify may have claimed a signal that was ignored.
		if (old->sa_handler == SIG_IGN && now.sa_handler == go->sa_handler && now.sa_flags == go->sa_flags)
			continue;
		sigaction(sig, old, NULL);
	}
}

typedef struct { sigset_t mask; stack_t stack; } dl_thread;

static dl_thread dl_save_thread(void) {
	dl_thread t = {0};
	pthread_sigmask(SIG_SETMASK, NULL, &t.mask);
	sigaltstack(NULL, &t.stack);
	return t;
}

static void dl_restore_thread(dl_thread t) {
	sigaltstack(&t.stack, NULL);
	pthread_sigmask(SIG_SETMASK, &t.mask, NULL);
}
*/
import "C"

import (
	"runtime"
	"sync"
)

// keepers counts the calls to KeepSignals under way. Only the first saves the
// handlers, since a later one could see a library's.
var keepers struct {
	sync.Mutex
	n int
}

// KeepSignals calls f on one thread, and then puts back the process's signal
// handlers and that thread's signal mask and stack. Some libraries install
// handlers when they are loaded or open an endpoint, which would end recover
// and signal.Notify. Theirs are in force until f returns, so f should be brief.
// Calls may nest, and may overlap on different goroutines.
func KeepSignals(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := C.dl_save_thread()

	keepers.Lock()
	if keepers.n++; keepers.n == 1 {
		C.dl_save()
	}
	keepers.Unlock()

	defer func() {
		keepers.Lock()
		defer keepers.Unlock()
		C.dl_restore()
		C.dl_restore_thread(thread)
		keepers.n--
	}()
	f()
}
