//go:build ofi && linux && cgo

// Before libfabric 1.18, the providers on TCP keep a half-received read in two
// places. Closing the endpoint cancels it twice, the second time through a null
// pointer. A connection that breaks ends it once, but no call breaks one. So
// the sockets are found in the epoll sets beneath the queue's descriptor.

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

#include <rdma/fi_errno.h>

#include "sever.h"

enum { POLLS_PER_LOOK = 64, PATIENCE_SECONDS = 2 };

static int option(int sock, int name)
{
	int value = -1;
	getsockopt(sock, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
	return value;
}

// shut_all shuts the connections that fd watches, at any depth, and adds their
// number to *found. It returns how many descriptors fd watches, or -1.
static int shut_all(int fd, int *found)
{
	char line[256];
	snprintf(line, sizeof line, "/proc/self/fdinfo/%d", fd);
	FILE *info = fopen(line, "re");
	if (!info)
		return -1;
	int watched = 0;
	while (watched >= 0 && fgets(line, sizeof line, info)) {
		int member;
		unsigned long long inode;
		struct stat st;
		// An entry can outlive its number, which may then be someone else's.
		if (sscanf(line, "tfd: %d events: %*x data: %*x pos: %*d ino: %llx", &member, &inode) != 2 ||
		    fstat(member, &st) || st.st_ino != inode)
			continue;
		watched++;
		if (!S_ISSOCK(st.st_mode)) {
			if (shut_all(member, found) < 0)
				watched = -1;
		} else if (option(member, SO_DOMAIN) != AF_UNIX && !option(member, SO_ACCEPTCONN)) {
			shutdown(member, SHUT_RDWR);
			++*found;
		}
	}
	fclose(info);
	return watched;
}

static time_t seconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec;
}

bool golci_ofi_sever(struct fid_cq *cq, int fd)
{
	for (time_t start = seconds(); seconds() - start <= PATIENCE_SECONDS;) {
		int found = 0;
		// The set always holds the queue's own signal, if the kernel shows it at all.
		if (shut_all(fd, &found) <= 0)
			return false;
		if (!found)
			return true;
		for (int i = 0; i < POLLS_PER_LOOK; i++) {
			struct fi_cq_tagged_entry entry; // the largest format
			if (fi_cq_read(cq, &entry, 1) == -FI_EAVAIL)
				fi_cq_readerr(cq, &(struct fi_cq_err_entry){0}, 0);
		}
	}
	return false;
}
