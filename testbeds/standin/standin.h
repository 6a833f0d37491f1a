// A stand-in for libfabric.so.1: see ../ofi-standin. It opens the real library's
// objects, and replaces some entries of their tables of functions.

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

enum profile { BASIC, SLINGSHOT, STRICT };
extern enum profile profile;

enum {
	MAX_MESSAGE = 2 << 20,
	RAW_KEY_SIZE = 24,
	ADDRESS_PADDING = 200,
};

// A device is one fabric with one domain, queue and endpoint: all that a caller
// may open. Its members begin as copies of the real tables.
struct device {
	struct fi_info *info; // the real provider's
	uint16_t vni;
	struct fid_domain *domain;
	struct fid_cq *cq;
	struct fid_ep *ep;
	int bound, mapped;       // registrations bound to ep; raw keys mapped
	size_t posted, capacity; // of the completion queue
	int real_fd, silent_fd;  // the queue's descriptor, and the one that is shown
	struct fi_cq_err_entry held; // between a read and its readerr

	struct {
		struct fi_ops fabric_fid, domain_fid, ep_fid, cq_fid;
		struct fi_ops_fabric fabric;
		struct fi_ops_domain domain;
		struct fi_ops_mr mr;
		struct fi_ops_av av;
		struct fi_ops_cq cq;
		struct fi_ops_cm cm;
		struct fi_ops_msg msg;
		struct fi_ops_rma rma;
		struct fi_ops_tagged tagged;
	} real, ours;
};

// DEVICE is the device of an object, which holds it in place of a context.
#define DEVICE(object) ((struct device *)((struct fid *)(object))->context)

// WRAP points an object at the device's own copy of one of its tables.
#define WRAP(d, table, pointer) ((d)->real.table = (d)->ours.table = *(pointer), (pointer) = &(d)->ours.table)

// broken prints the rule that the caller broke, and returns -code.
int broken(int code, const char *rule);

int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context);

void wrap_memory(struct device *d);
// check_local returns an error unless desc lets an operation use the buffer so.
int check_local(const void *buf, size_t len, void *desc, uint64_t access);

void wrap_transfers(struct device *d);
void wrap_queue(struct device *d, struct fid_cq *cq);
