//go:build ibv && linux && cgo

#include "shim.h"

#include <errno.h>
#include <fcntl.h>

#define CHAIN 32

struct lv_funcs lv;

struct ibv_device **lv_devices(int *n) { return lv.get_device_list(n); }
void lv_free_devices(struct ibv_device **list) { lv.free_device_list(list); }
struct ibv_context *lv_open(struct ibv_device *device) { return lv.open_device(device); }
int lv_close(struct ibv_context *context) { return lv.close_device(context) ? errno : 0; }
int lv_deregister(struct ibv_mr *mr) { return lv.dereg_mr(mr); }
int lv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask) { return lv.modify_qp(qp, attr, mask); }
int lv_destroy_qp(struct ibv_qp *qp) { return lv.destroy_qp(qp); }
const char *lv_status(int status) { return lv.wc_status_str(status); }

int lv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	return lv.query_device(context, attr);
}

int lv_query_port(struct ibv_context *context, int port, struct ibv_port_attr *attr)
{
	// As in verbs.h: only the provider's entry fills in the newer fields.
	struct verbs_context *provider = verbs_get_ctx_op(context, query_port);
	if (provider)
		return provider->query_port(context, port, attr, sizeof *attr);
	return lv.query_port(context, port, (struct _compat_ibv_port_attr *)attr);
}

int lv_query_gid(struct ibv_context *context, int port, int index, struct ibv_gid_entry *entry)
{
	return lv.query_gid(context, port, index, entry, 0, sizeof *entry);
}

struct ibv_mr *lv_register(struct ibv_pd *pd, uintptr_t addr, size_t len, int access)
{
	return lv.reg_mr(pd, (void *)addr, len, access);
}

struct ibv_qp *lv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return lv.create_qp(pd, attr);
}

int lv_create_queues(struct ibv_context *context, int completions, int receives, lv_queues *q)
{
	struct ibv_srq_init_attr srq = {.attr = {.max_wr = receives, .max_sge = 1}};
	if ((q->pd = lv.alloc_pd(context)) &&
	    (q->channel = lv.create_comp_channel(context)) &&
	    fcntl(q->channel->fd, F_SETFL, O_NONBLOCK) == 0 &&
	    (q->cq = lv.create_cq(context, completions, NULL, q->channel, 0)) &&
	    (q->srq = lv.create_srq(q->pd, &srq)))
		return 0;
	return errno ? errno : EIO;
}

int lv_destroy_queues(lv_queues *q)
{
	int error = 0;
	if (q->srq)
		error = lv.destroy_srq(q->srq);
	if (q->cq && !error)
		error = lv.destroy_cq(q->cq);
	if (q->channel && !error)
		error = lv.destroy_comp_channel(q->channel);
	if (q->pd && !error)
		error = lv.dealloc_pd(q->pd);
	return error;
}

static struct ibv_sge segment(const lv_work *w)
{
	return (struct ibv_sge){.addr = w->addr, .length = w->len, .lkey = w->lkey};
}

// Each of these posts a chain, and sets *posted if it fails part of the way.

static int post_receives(struct ibv_srq *srq, const lv_work *work, int n, int *posted)
{
	struct ibv_sge sge[CHAIN];
	struct ibv_recv_wr wr[CHAIN], *bad = wr;
	for (int i = 0; i < n; i++) {
		sge[i] = segment(&work[i]);
		wr[i] = (struct ibv_recv_wr){
			.wr_id = work[i].id, .next = i + 1 < n ? &wr[i + 1] : NULL, .sg_list = &sge[i], .num_sge = 1,
		};
	}
	int error = ibv_post_srq_recv(srq, wr, &bad);
	*posted = bad ? bad - wr : 0;
	return error;
}

static int post_sends(const lv_work *work, int n, int *posted)
{
	struct ibv_sge sge[CHAIN];
	struct ibv_send_wr wr[CHAIN], *bad = wr;
	for (int i = 0; i < n; i++) {
		const lv_work *w = &work[i];
		sge[i] = segment(w);
		wr[i] = (struct ibv_send_wr){
			.wr_id = w->id, .next = i + 1 < n ? &wr[i + 1] : NULL, .sg_list = &sge[i], .num_sge = 1,
			.opcode = w->opcode, .send_flags = w->flags,
			.wr.rdma = {.remote_addr = w->remote_addr, .rkey = w->rkey},
		};
	}
	int error = ibv_post_send((struct ibv_qp *)work->qp, wr, &bad);
	*posted = bad ? bad - wr : 0;
	return error;
}

int lv_run(uintptr_t srq, uintptr_t handle, lv_work *work, int n, struct ibv_wc *wc, int max, _Bool arm)
{
	for (int len; n > 0; work += len, n -= len) {
		for (len = 1; len < n && len < CHAIN && work[len].qp == work->qp; len++)
			;
		int posted;
		int error = work->qp ? post_sends(work, len, &posted) : post_receives((struct ibv_srq *)srq, work, len, &posted);
		for (int i = posted; error && i < len; i++)
			work[i].error = error < 0 ? -error : error;
	}

	struct ibv_cq *cq = (struct ibv_cq *)handle, *from;
	if (arm) {
		// Events that ended earlier sleeps would keep the channel readable.
		for (void *context; lv.get_cq_event(cq->channel, &from, &context) == 0;)
			lv.ack_cq_events(from, 1);
		if (ibv_req_notify_cq(cq, 0))
			return -1;
	}
	int found = max > 0 ? ibv_poll_cq(cq, max, wc) : 0;
	return found < 0 ? -1 : found;
}
