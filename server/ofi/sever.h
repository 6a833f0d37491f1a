#include <stdbool.h>

#include <rdma/fi_domain.h>

// golci_ofi_sever breaks the TCP connections beneath a completion queue, whose
// descriptor is fd, and drives the queue until the provider has dropped them
// all. It discards the completions, and reports whether it got that far.
bool golci_ofi_sever(struct fid_cq *cq, int fd);
