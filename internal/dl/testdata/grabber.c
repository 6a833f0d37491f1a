// A library that takes over signals when it is loaded, as libfabric's
// dependencies do. Its handler ends the process with status 9.
#include <signal.h>
#include <unistd.h>

static void quit(int sig) { _exit(9); }

__attribute__((constructor)) static void grab(void)
{
	signal(SIGSEGV, quit);
	signal(SIGTERM, quit);
}

int grabber_answer = 42;
