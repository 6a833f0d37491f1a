// The calls into libibverbs, made through pointers that are bound at run time.
// A function that returns int returns 0 or an errno, unless it says otherwise.

#include <infiniband/verbs.h>
#include <stdint.h>

#define LV_FUNC(name) __typeof__(&ibv_##name) name

struct lv_funcs {
	LV_FUNC(get_device_list);
	LV_FUNC(free_device_list);
	LV_FUNC(open_device);
	LV_FUNC(close_device);
	LV_FUNC(query_device);
	LV_FUNC(query_port);
	__typeof__(&_ibv_query_gid_ex) query_gid;
	LV_FUNC(alloc_pd);
	LV_FUNC(dealloc_pd);
	LV_FUNC(reg_mr);
	LV_FUNC(dereg_mr);
	LV_FUNC(create_comp_channel);
	LV_FUNC(destroy_comp_channel);
	LV_FUNC(create_cq);
	LV_FUNC(destroy_cq);
	LV_FUNC(get_cq_event);
	LV_FUNC(ack_cq_events);
	LV_FUNC(create_srq);
	LV_FUNC(destroy_srq);
	LV_FUNC(create_qp);
	LV_FUNC(modify_qp);
	LV_FUNC(destroy_qp);
	LV_FUNC(wc_status_str);
};

extern struct lv_funcs lv;

// These return NULL and set errno on failure.
struct ibv_device **lv_devices(int *n);
struct ibv_context *lv_open(struct ibv_device *device);
struct ibv_mr *lv_register(struct ibv_pd *pd, uintptr_t addr, size_t len, int access);
struct ibv_qp *lv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);

void lv_free_devices(struct ibv_device **list);
int lv_close(struct ibv_context *context);
int lv_query_device(struct ibv_context *context, struct ibv_device_attr *attr);
int lv_query_port(struct ibv_context *context, int port, struct ibv_port_attr *attr);
int lv_query_gid(struct ibv_context *context, int port, int index, struct ibv_gid_entry *entry);
int lv_deregister(struct ibv_mr *mr);
int lv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
int lv_destroy_qp(struct ibv_qp *qp);
const char *lv_status(int status);

// What the connections of one server share.
typedef struct {
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
} lv_queues;

// After a failure, lv_destroy_queues frees what was made.
int lv_create_queues(struct ibv_context *context, int completions, int receives, lv_queues *q);
int lv_destroy_queues(lv_queues *q);

// A work request: a receive if qp is 0. Handles and addresses cross as
// integers, so that cgo has no pointers to check.
typedef struct {
	uintptr_t qp;
	uint64_t id, addr, remote_addr;
	uint32_t len, lkey, rkey, opcode, flags;
	int error; // set if it was not posted
} lv_work;

// lv_run posts n requests, each run of them for one queue as a chain. It then
// returns the number of completions that it has read, at most max, or -1. With
// arm, it asks for an event before it reads.
int lv_run(uintptr_t srq, uintptr_t cq, lv_work *work, int n, struct ibv_wc *wc, int max, _Bool arm);
