// Posts and completions.

#include <sys/eventfd.h>
#include <unistd.h>

#include "standin.h"

// admit checks what all posts share.
static int admit(struct device *d, const void *buf, size_t len, void *desc, uint64_t access, void *context)
{
	if (len > MAX_MESSAGE)
		return broken(FI_EMSGSIZE, "split at max_msg_size");
	if (d->posted >= d->capacity)
		return broken(FI_EOVERRUN, "keep operations within the completion queue's size");
	if (profile == STRICT)
		memset(context, 0xa5, sizeof(struct fi_context2));
	return check_local(buf, len, desc, access);
}

static int check_remote(uint64_t addr, uint64_t key)
{
	if (key == FI_KEY_NOTAVAIL)
		return broken(FI_EACCES, "bind and enable before the key");
	if (addr > UINT32_MAX)
		return broken(FI_EACCES, "remote addresses are offsets");
	return 0;
}

static int check_tag(uint64_t tag) { return tag >> 48 ? broken(FI_EINVAL, "a tag fits mem_tag_format") : 0; }

static ssize_t count(struct device *d, ssize_t ret)
{
	d->posted += !ret;
	return ret;
}

static ssize_t post_recv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t src, void *context)
{
	struct device *d = DEVICE(ep);
	return admit(d, buf, len, desc, FI_RECV, context) ?: count(d, d->real.msg.recv(ep, buf, len, NULL, src, context));
}

static ssize_t post_send(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t dst, void *context)
{
	struct device *d = DEVICE(ep);
	if (len >= 16 << 10)
		return broken(FI_EMSGSIZE, "keep packets under 16 KiB");
	return admit(d, buf, len, desc, FI_SEND, context) ?: count(d, d->real.msg.send(ep, buf, len, NULL, dst, context));
}

static ssize_t post_trecv(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t src, uint64_t tag,
			  uint64_t ignore, void *context)
{
	struct device *d = DEVICE(ep);
	return check_tag(tag) ?: admit(d, buf, len, desc, FI_RECV, context) ?:
		count(d, d->real.tagged.recv(ep, buf, len, NULL, src, tag, ignore, context));
}

static ssize_t post_tsend(struct fid_ep *ep, const void *buf, size_t len, void *desc, fi_addr_t dst, uint64_t tag,
			  void *context)
{
	struct device *d = DEVICE(ep);
	return check_tag(tag) ?: admit(d, buf, len, desc, FI_SEND, context) ?:
		count(d, d->real.tagged.send(ep, buf, len, NULL, dst, tag, context));
}

static ssize_t post_read(struct fid_ep *ep, void *buf, size_t len, void *desc, fi_addr_t src, uint64_t addr,
			 uint64_t key, void *context)
{
	struct device *d = DEVICE(ep);
	return check_remote(addr, key) ?: admit(d, buf, len, desc, FI_READ, context) ?:
		count(d, d->real.rma.read(ep, buf, len, NULL, src, addr, key, context));
}

static ssize_t post_write(struct fid_ep *ep, const struct fi_msg_rma *msg, uint64_t flags)
{
	struct device *d = DEVICE(ep);
	if (flags & FI_REMOTE_CQ_DATA)
		return broken(FI_EBADFLAGS, "no write with data");
	if (!(flags & FI_DELIVERY_COMPLETE))
		return broken(FI_EBADFLAGS, "a write is visible only with FI_DELIVERY_COMPLETE");
	struct fi_msg_rma plain = *msg;
	plain.desc = NULL;
	return check_remote(msg->rma_iov->addr, msg->rma_iov->key) ?:
		admit(d, msg->msg_iov->iov_base, msg->msg_iov->iov_len, msg->desc ? *msg->desc : NULL, FI_WRITE, msg->context) ?:
		count(d, d->real.rma.writemsg(ep, &plain, flags));
}

static ssize_t write_with_data(void) { return broken(FI_ENOSYS, "no write with data"); }

void wrap_transfers(struct device *d)
{
	WRAP(d, msg, d->ep->msg);
	WRAP(d, tagged, d->ep->tagged);
	WRAP(d, rma, d->ep->rma);
	// A post that is not checked here is left null, so that it cannot slip by.
	d->ours.msg = (struct fi_ops_msg){sizeof d->ours.msg, .recv = post_recv, .send = post_send};
	d->ours.tagged = (struct fi_ops_tagged){sizeof d->ours.tagged, .recv = post_trecv, .send = post_tsend};
	d->ours.rma = (struct fi_ops_rma){sizeof d->ours.rma, .read = post_read, .writemsg = post_write,
					  .writedata = (void *)write_with_data, .injectdata = (void *)write_with_data};
}

static ssize_t read_queue(struct fid_cq *cq, void *buf, size_t max)
{
	struct device *d = DEVICE(cq);
	struct fi_cq_msg_entry *entries = buf;
	ssize_t n = d->real.cq.read(cq, buf, max);
	if (n == -FI_EAVAIL && profile == STRICT) {
		struct fi_cq_err_entry failure = {0};
		// Only a failed receive is reported. All else stays open for ever.
		if (d->real.cq.readerr(cq, &failure, 0) == 1 && failure.flags & FI_RECV) {
			d->held = failure;
			return n;
		}
		return -FI_EAGAIN;
	}
	for (ssize_t i = 0; i < n; i++) {
		d->posted--;
		if (!(entries[i].flags & FI_RECV))
			entries[i].len = 0;
	}
	for (ssize_t i = 0; profile == STRICT && i < n / 2; i++) {
		struct fi_cq_msg_entry first = entries[i];
		entries[i] = entries[n - 1 - i];
		entries[n - 1 - i] = first;
	}
	return n;
}

static ssize_t read_failure(struct fid_cq *cq, struct fi_cq_err_entry *failure, uint64_t flags)
{
	struct device *d = DEVICE(cq);
	ssize_t n = 1;
	if (profile == STRICT)
		*failure = d->held;
	else
		n = d->real.cq.readerr(cq, failure, flags);
	d->posted -= n == 1 && failure->op_context;
	return n;
}

// The queue's descriptor shows nothing: with manual progress, a caller that
// relies on it sleeps through the transfers whose target it is.
static int control_queue(struct fid *cq, int command, void *arg)
{
	if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	*(int *)arg = DEVICE(cq)->silent_fd;
	return 0;
}

static int close_queue(struct fid *cq)
{
	close(DEVICE(cq)->silent_fd);
	return DEVICE(cq)->real.cq_fid.close(cq);
}

void wrap_queue(struct device *d, struct fid_cq *cq)
{
	d->silent_fd = eventfd(0, EFD_CLOEXEC);
	WRAP(d, cq_fid, cq->fid.ops);
	WRAP(d, cq, cq->ops);
	d->ours.cq_fid.control = control_queue;
	d->ours.cq_fid.close = close_queue;
	d->ours.cq.read = read_queue;
	d->ours.cq.readerr = read_failure;
}
