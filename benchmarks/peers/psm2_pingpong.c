// Usage: psm2_pingpong [BYTES...]
//
// Prints the size and the one-way nanoseconds of a tagged message between two
// processes on libpsm2, with nothing above it: the floor under server/psm2.
// Build with -O2 -lpsm2.
#define _GNU_SOURCE
#include <psm2.h>
#include <psm2_mq.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_ROUNDS = 200000, BYTES_PER_SIZE = 1 << 30, TAG = 1 };

#define CHECK(call) check(call, #call)

static void check(psm2_error_t error, const char *call) {
  if (error) fprintf(stderr, "%s: %s\n", call, psm2_error_get_string(error)), exit(1);
}

static double now_ns(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1e9 + t.tv_nsec;
}

static void receive(psm2_mq_t mq, char *buf, uint32_t size) {
  psm2_mq_req_t req;
  CHECK(psm2_mq_irecv(mq, TAG, ~0ull, 0, buf, size, NULL, &req));
  CHECK(psm2_mq_wait(&req, NULL));
}

static void measure(psm2_mq_t mq, psm2_epaddr_t peer, int me, uint32_t size) {
  char *out = malloc(size + 1), *in = malloc(size + 1);
  if (!out || !in) perror("malloc"), exit(1);
  memset(out, 1, size);
  long rounds = BYTES_PER_SIZE / (size + 1) + 1;
  if (rounds > MAX_ROUNDS) rounds = MAX_ROUNDS;

  double start = 0;
  for (long i = -rounds / 10; i < rounds; i++) {
    if (i == 0) start = now_ns();
    if (me == 1) receive(mq, in, size);
    CHECK(psm2_mq_send(mq, peer, 0, TAG, out, size));
    if (me == 0) receive(mq, in, size);
  }
  if (me == 0) printf("%u %.1f\n", size, (now_ns() - start) / rounds / 2);
  free(out);
  free(in);
}

int main(int argc, char **argv) {
  psm2_uuid_t job;
  int link[2];
  psm2_uuid_generate(job);
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, link)) return perror("socketpair"), 1;
  pid_t child = fork();
  if (child < 0) return perror("fork"), 1;
  int me = child == 0;
  close(link[!me]);

  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(me, &cpus);
  if (sched_setaffinity(0, sizeof cpus, &cpus)) return perror("sched_setaffinity"), 1;

  int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR;
  psm2_ep_t ep;
  psm2_mq_t mq;
  psm2_epid_t mine, theirs;
  psm2_epaddr_t peer;
  psm2_error_t error;
  CHECK(psm2_init(&major, &minor));
  CHECK(psm2_ep_open(job, NULL, &ep, &mine));
  CHECK(psm2_mq_init(ep, PSM2_MQ_ORDERMASK_ALL, NULL, 0, &mq));
  if (write(link[me], &mine, sizeof mine) != sizeof mine || read(link[me], &theirs, sizeof theirs) != sizeof theirs)
    return fputs("the other process has gone\n", stderr), 1;
  CHECK(psm2_ep_connect(ep, 1, &theirs, NULL, &error, &peer, 10e9));

  if (argc == 1) measure(mq, peer, me, 8);
  for (int i = 1; i < argc; i++) measure(mq, peer, me, strtoul(argv[i], NULL, 10));

  CHECK(psm2_mq_finalize(mq));
  CHECK(psm2_ep_close(ep, PSM2_EP_CLOSE_GRACEFUL, 1e9));
  CHECK(psm2_finalize());
  int status = 0;
  if (me == 0) wait(&status);
  return status != 0;
}
