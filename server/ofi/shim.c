//go:build ofi && linux && cgo

#include <stdio.h>

#include "shim.h"

struct golci_ofi_library golci_ofi;

int golci_ofi_getinfo(const struct fi_info *hints, struct fi_info **list)
{
	// The library may be older or newer than these headers.
	uint32_t ours = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), theirs = golci_ofi.version();
	return golci_ofi.getinfo(ours < theirs ? ours : theirs, NULL, NULL, 0, hints, list);
}

struct fi_info *golci_ofi_dupinfo(const struct fi_info *info) { return golci_ofi.dupinfo(info); }

void golci_ofi_freeinfo(struct fi_info *list) { golci_ofi.freeinfo(list); }

int golci_ofi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric)
{
	return golci_ofi.fabric(attr, fabric, NULL);
}

const char *golci_ofi_strerror(int code) { return golci_ofi.strerror(code); }

static ssize_t post_write(struct fid_ep *ep, operation *op)
{
	void *desc = (void *)op->desc;
	struct iovec local = {(void *)op->buf, op->len};
	struct fi_rma_iov remote = {op->remote, op->len, op->key};
	struct fi_msg_rma msg = {
		.msg_iov = &local,
		.desc = &desc,
		.iov_count = 1,
		.addr = op->peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = op,
	};
	return fi_writemsg(ep, &msg, op->flags);
}

static ssize_t post(struct fid_ep *ep, operation *op)
{
	void *buf = (void *)op->buf, *desc = (void *)op->desc;
	switch (op->kind) {
	case OP_PACKET_IN:
		return fi_recv(ep, buf, op->len, desc, FI_ADDR_UNSPEC, op);
	case OP_PACKET_OUT:
		return fi_send(ep, buf, op->len, desc, op->peer, op);
	case OP_READ:
		return fi_read(ep, buf, op->len, desc, op->peer, op->remote, op->key, op);
	case OP_WRITE:
		return post_write(ep, op);
	case OP_SEND:
		return fi_tsend(ep, buf, op->len, desc, op->peer, op->key, op);
	case OP_RECEIVE:
		return fi_trecv(ep, buf, op->len, desc, FI_ADDR_UNSPEC, op->key, 0, op);
	}
	return -FI_EINVAL;
}

void golci_ofi_post(endpoint *e, const uintptr_t *batch, size_t n)
{
	const operation *blocked = NULL;
	e->refused = 0;
	for (size_t i = 0; i < n; i++) {
		operation *op = (operation *)batch[i];
		// A refusal may cost a round of progress, so the like is not tried again.
		if (blocked && blocked->peer == op->peer && blocked->kind == op->kind)
			op->refusal = -FI_EAGAIN;
		else if ((op->refusal = post(e->ep, op)) == -FI_EAGAIN)
			blocked = op;
		e->refused += op->refusal != 0;
	}
}

ssize_t golci_ofi_poll(endpoint *e, const uintptr_t *batch, size_t n)
{
	golci_ofi_post(e, batch, n);
	ssize_t got = fi_cq_read(e->cq, e->completions, MAX_COMPLETIONS);
	if (got != -FI_EAVAIL)
		return got == -FI_EAGAIN ? 0 : got;

	e->failure = (struct fi_cq_err_entry){0};
	if ((got = fi_cq_readerr(e->cq, &e->failure, 0)) <= 0)
		return got == -FI_EAGAIN ? 0 : got;
	char scratch[sizeof e->failure_text] = "";
	const char *text = fi_cq_strerror(e->cq, e->failure.prov_errno, e->failure.err_data, scratch, sizeof scratch);
	snprintf(e->failure_text, sizeof e->failure_text, "%s", text ? text : "");
	return -FI_EAVAIL;
}

int golci_ofi_trywait(endpoint *e)
{
	struct fid *cq = &e->cq->fid;
	return fi_trywait(e->fabric, &cq, 1);
}
