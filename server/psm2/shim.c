//go:build psm2 && linux && cgo

#include "shim.h"

#include <string.h>

// The library raises each timeout to its own minimum, of one or two seconds.
#define SHORTEST 1

struct lp_funcs lp;

int lp_init(void)
{
	int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR;
	// The default handler ends the process.
	lp.error_register_handler(NULL, PSM2_ERRHANDLER_NO_HANDLER);
	return lp.init(&major, &minor);
}

const char *lp_error(int error)
{
	return lp.error_get_string(error);
}

int lp_open(const uint8_t *uuid, int unit, uint32_t eager, lp_endpoint *e)
{
	struct psm2_ep_open_opts opts;
	psm2_ep_t ep;
	psm2_mq_t mq;
	int error = lp.ep_open_opts_get_defaults(&opts);
	if (error)
		return error;
	opts.unit = unit;
	opts.affinity = PSM2_EP_OPEN_AFFINITY_SKIP; // it would pin one of Go's threads
	if ((error = lp.ep_open(uuid, &opts, &ep, &e->id)))
		return error;
	if ((error = lp.mq_init(ep, PSM2_MQ_ORDERMASK_ALL, NULL, 0, &mq)) ||
	    (error = lp.mq_setopt(mq, PSM2_MQ_RNDV_SHM_SZ, &eager)) ||
	    (error = lp.mq_setopt(mq, PSM2_MQ_RNDV_HFI_SZ, &eager))) {
		lp.ep_close(ep, PSM2_EP_CLOSE_FORCE, SHORTEST);
		return error;
	}
	e->ep = (uintptr_t)ep;
	e->mq = (uintptr_t)mq;
	return PSM2_OK;
}

int lp_close(lp_endpoint e)
{
	lp.mq_finalize((psm2_mq_t)e.mq);
	return lp.ep_close((psm2_ep_t)e.ep, PSM2_EP_CLOSE_GRACEFUL, SHORTEST);
}

int lp_shares_memory(lp_endpoint e, uint64_t id)
{
	int shares;
	return lp.ep_epid_share_memory((psm2_ep_t)e.ep, id, &shares) != PSM2_OK || shares;
}

int lp_connect(lp_endpoint e, uint64_t id, uintptr_t *peer)
{
	psm2_epaddr_t addr = NULL;
	psm2_error_t each;
	int error = lp.ep_connect((psm2_ep_t)e.ep, 1, &id, NULL, &each, &addr, SHORTEST);
	*peer = (uintptr_t)addr;
	return error ? error : (int)each;
}

int lp_disconnect(lp_endpoint e, uintptr_t peer)
{
	psm2_epaddr_t addr = (psm2_epaddr_t)peer;
	psm2_error_t each;
	return lp.ep_disconnect((psm2_ep_t)e.ep, 1, &addr, NULL, &each, SHORTEST);
}

void lp_progress(lp_endpoint e)
{
	lp.poll((psm2_ep_t)e.ep);
}

uint64_t lp_buffered_bytes(lp_endpoint e)
{
	psm2_mq_stats_t stats;
	lp.mq_get_stats((psm2_mq_t)e.mq, &stats);
	return stats.rx_sys_bytes;
}

static void start(psm2_mq_t mq, lp_op *op)
{
	psm2_mq_tag_t tag = {.tag = {op->tag[0], op->tag[1], op->tag[2]}};
	psm2_mq_tag_t mask = {.tag = {~0u, ~0u, ~LP_CREDIT_MASK}};
	psm2_epaddr_t peer = (psm2_epaddr_t)op->peer;
	psm2_mq_req_t req = (psm2_mq_req_t)op->request;
	void *buf = (void *)op->buf, *context = (void *)op->context;

	switch (op->kind) {
	case LP_SEND:
		op->error = lp.mq_isend2(mq, peer, 0, &tag, buf, op->len, context, &req);
		break;
	case LP_RECEIVE_ANY:
		peer = PSM2_MQ_ANY_ADDR;
		mask.tag[1] = 0;
		// fall through
	case LP_RECEIVE:
		op->error = lp.mq_irecv2(mq, peer, &tag, &mask, 0, buf, op->len, context, &req);
		break;
	case LP_CANCEL:
		lp.mq_cancel(&req); // cancelled or matched, the receive yields a result
		break;
	}
	op->request = (uintptr_t)req;
}

int lp_run(uintptr_t handle, lp_op *ops, int n, lp_result *results, int max)
{
	psm2_mq_t mq = (psm2_mq_t)handle;
	for (int i = 0; i < n; i++)
		start(mq, &ops[i]);

	int found = 0;
	for (psm2_mq_req_t req; found < max && lp.mq_ipeek2(mq, &req, NULL) == PSM2_OK; found++) {
		psm2_mq_status2_t status;
		lp.mq_test2(&req, &status);
		lp_result *r = &results[found];
		r->peer = (uintptr_t)status.msg_peer;
		r->context = (uintptr_t)status.context;
		r->len = status.msg_length;
		r->error = status.error_code;
		memcpy(r->tag, status.msg_tag.tag, sizeof r->tag);
	}
	return found;
}

int lp_peek(uintptr_t mq)
{
	psm2_mq_req_t req;
	return lp.mq_ipeek2((psm2_mq_t)mq, &req, NULL) == PSM2_OK;
}
