// Domains and endpoints: authorization keys, and addresses.

#include <netinet/in.h>

#include "../../server/ofi/sever.h"
#include "standin.h"

struct cxi_auth_key {
	uint32_t svc_id;
	uint16_t vni;
};

// The services and networks that the stand-in's launcher has set up.
enum { FIRST_SERVICE = 10, FIRST_VNI = 1201, VNIS = 2 };

// authorize returns the VNI that a key selects, or an error.
static int authorize(const char *nic, const uint8_t *bytes, size_t size)
{
	struct cxi_auth_key key;
	if (profile != SLINGSHOT || !bytes)
		return 0;
	if (size != sizeof key)
		return broken(FI_EINVAL, "an authorization key is a struct cxi_auth_key");
	memcpy(&key, bytes, sizeof key);
	if (key.svc_id != FIRST_SERVICE + atoi(nic + strlen("cxi")))
		return broken(FI_EINVAL, "a service belongs to one NIC");
	if (key.vni < FIRST_VNI || key.vni >= FIRST_VNI + VNIS)
		return broken(FI_EINVAL, "use a VNI of the job");
	return key.vni;
}

struct address {
	uint16_t vni;
	uint8_t padding[ADDRESS_PADDING];
	struct sockaddr_in real;
};

static int getname(fid_t ep, void *name, size_t *size)
{
	struct address address = {.vni = DEVICE(ep)->vni};
	size_t room = *size, real_size = sizeof address.real;
	*size = sizeof address;
	if (room < sizeof address)
		return -FI_ETOOSMALL;
	int ret = DEVICE(ep)->real.cm.getname(ep, &address.real, &real_size);
	memcpy(name, &address, sizeof address);
	return ret;
}

static int insert(struct fid_av *av, const void *name, size_t count, fi_addr_t *addr, uint64_t flags, void *context)
{
	struct address address;
	memcpy(&address, name, sizeof address);
	if (address.vni != DEVICE(av)->vni)
		return broken(FI_EHOSTUNREACH, "peers share a VNI");
	return DEVICE(av)->real.av.insert(av, &address.real, 1, addr, flags, context);
}

static int open_av(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context)
{
	struct device *d = DEVICE(domain);
	int ret = d->real.domain.av_open(domain, attr, av, d);
	if (ret)
		return ret;
	(*av)->fid.context = d; // which the real provider does not set
	WRAP(d, av, (*av)->ops);
	d->ours.av.insert = insert;
	return 0;
}

static int open_cq(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context)
{
	struct device *d = DEVICE(domain);
	if (attr->format != FI_CQ_FORMAT_MSG)
		return -FI_ENOSYS;
	d->capacity = attr->size;
	struct fi_cq_attr waitable = *attr;
	waitable.wait_obj = FI_WAIT_FD; // for close_endpoint
	int ret = d->real.domain.cq_open(domain, &waitable, cq, d);
	if (ret)
		return ret;
	d->cq = *cq;
	ret = fi_control(&d->cq->fid, FI_GETWAIT, &d->real_fd);
	wrap_queue(d, *cq);
	return ret;
}

static int close_endpoint(struct fid *ep)
{
	struct device *d = DEVICE(ep);
	if (d->bound)
		return broken(FI_EPERM, "close bound regions before their endpoint");
	// The caller cannot know which provider is beneath, nor avoid its faults.
	if (fi_version() < FI_VERSION(1, 18) && !golci_ofi_sever(d->cq, d->real_fd))
		return broken(FI_EBUSY, "the real provider's connections end");
	return d->real.ep_fid.close(ep);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
	struct device *d = DEVICE(domain);
	int vni = authorize(info->domain_attr->name, info->ep_attr->auth_key, info->ep_attr->auth_key_size);
	if (vni < 0)
		return vni;
	if (vni && vni != d->vni)
		return broken(FI_EINVAL, "an endpoint has its domain's VNI");
	int ret = d->real.domain.endpoint(domain, d->info, ep, d);
	if (ret)
		return ret;
	d->ep = *ep;
	WRAP(d, ep_fid, d->ep->fid.ops);
	WRAP(d, cm, d->ep->cm);
	d->ours.ep_fid.close = close_endpoint;
	d->ours.cm.getname = getname;
	wrap_transfers(d);
	return 0;
}

int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context)
{
	struct device *d = DEVICE(fabric);
	int vni = authorize(info->domain_attr->name, info->domain_attr->auth_key, info->domain_attr->auth_key_size);
	if (vni < 0)
		return vni;
	d->vni = vni;
	int ret = d->real.fabric.domain(fabric, d->info, domain, d);
	if (ret)
		return ret;
	d->domain = *domain;
	WRAP(d, domain, d->domain->ops);
	d->ours.domain.av_open = open_av;
	d->ours.domain.cq_open = open_cq;
	d->ours.domain.endpoint = open_endpoint;
	wrap_memory(d);
	return 0;
}
