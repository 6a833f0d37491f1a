#include <stdint.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

// The functions that libfabric exports. All others are inline, and dispatch
// through the objects that these return.
struct golci_ofi_library {
	__typeof__(fi_version) *version;
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_dupinfo) *dupinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
};
extern struct golci_ofi_library golci_ofi;

int golci_ofi_getinfo(const struct fi_info *hints, struct fi_info **list);
struct fi_info *golci_ofi_dupinfo(const struct fi_info *info);
void golci_ofi_freeinfo(struct fi_info *list);
int golci_ofi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric);
const char *golci_ofi_strerror(int code);

// Later headers put this field in a union, which Go cannot name.
static inline void golci_ofi_set_progress(struct fi_domain_attr *attr, enum fi_progress progress)
{
	attr->data_progress = progress;
}

enum { OP_PACKET_IN, OP_PACKET_OUT, OP_READ, OP_WRITE, OP_SEND, OP_RECEIVE };

// An operation is one post. It lives outside the Go heap, and from its post to
// its completion the provider owns its context.
typedef struct {
	struct fi_context2 context;
	uint32_t kind;
	uint32_t index; // in the server's table
	int32_t refusal; // what the last post returned
	fi_addr_t peer;
	uintptr_t buf;
	size_t len;
	uintptr_t desc;
	uint64_t remote; // the address of a read or write
	uint64_t key;    // its key, or the tag of a send or receive
	uint64_t flags;  // of a write
} operation;

enum { MAX_COMPLETIONS = 64, MAX_RAW_KEY = 88 };

// An endpoint holds libfabric's objects, and the results of the last poll.
typedef struct {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;

	// Room for what calls return through pointers, which would else be allocated.
	struct fid_mr *mr;
	struct {
		uint64_t base;
		size_t size;
		uint8_t bytes[MAX_RAW_KEY];
	} raw;

	size_t refused; // how many operations of the last batch were not posted
	struct fi_cq_msg_entry completions[MAX_COMPLETIONS];
	struct fi_cq_err_entry failure;
	char failure_text[256];
} endpoint;

// golci_ofi_post posts the n operations whose addresses are in batch.
void golci_ofi_post(endpoint *e, const uintptr_t *batch, size_t n);

// golci_ofi_poll posts a batch and reads the completion queue. It returns the
// number of completions, -FI_EAVAIL for one failure, or the queue's own error.
ssize_t golci_ofi_poll(endpoint *e, const uintptr_t *batch, size_t n);

// golci_ofi_trywait returns zero if the queue's descriptor may be waited on.
int golci_ofi_trywait(endpoint *e);
