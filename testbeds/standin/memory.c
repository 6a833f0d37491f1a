// Registration.

#include "standin.h"

struct region {
	struct fid_mr mr;
	struct fid_mr *real; // once peers can reach it
	const char *buf;
	size_t len;
	uint64_t access, key;
	bool bound;
};

static int enable(struct region *r)
{
	struct device *d = DEVICE(r);
	int ret = d->real.mr.reg(&d->domain->fid, r->buf, r->len, r->access, 0, r->key, 0, &r->real, NULL);
	if (!ret && profile == SLINGSHOT)
		r->mr.key = r->key;
	return ret;
}

static int close_region(struct fid *fid)
{
	struct region *r = (struct region *)fid;
	int ret = r->real ? fi_close(&r->real->fid) : 0;
	DEVICE(r)->bound -= r->bound;
	free(r);
	return ret;
}

static int bind_region(struct fid *fid, struct fid *ep, uint64_t flags)
{
	struct region *r = (struct region *)fid;
	if (profile != SLINGSHOT || r->bound || ep != &DEVICE(r)->ep->fid)
		return broken(FI_EINVAL, "bind a region once, to its endpoint");
	r->bound = true;
	DEVICE(r)->bound++;
	return 0;
}

static int control_region(struct fid *fid, int command, void *arg)
{
	struct region *r = (struct region *)fid;
	if (command == FI_ENABLE)
		return r->bound ? enable(r) : broken(FI_EINVAL, "bind before enable");
	if (command != FI_GET_RAW_MR || profile != STRICT)
		return -FI_ENOSYS;
	struct fi_mr_raw_attr *raw = arg;
	size_t room = *raw->key_size;
	*raw->key_size = RAW_KEY_SIZE;
	if (room < RAW_KEY_SIZE)
		return -FI_ETOOSMALL;
	*raw->base_addr = 0;
	memset(raw->raw_key, 0xff, RAW_KEY_SIZE);
	memcpy(raw->raw_key + RAW_KEY_SIZE - sizeof r->key, &r->key, sizeof r->key);
	return 0;
}

static struct fi_ops region_ops = {sizeof region_ops, close_region, bind_region, control_region};

static int reg(struct fid *domain, const void *buf, size_t len, uint64_t access, uint64_t offset, uint64_t key,
	       uint64_t flags, struct fid_mr **mr, void *context)
{
	if (profile == SLINGSHOT && key > UINT32_MAX)
		return broken(FI_EKEYREJECTED, "a key fits mr_key_size");
	struct region *r = malloc(sizeof *r);
	*r = (struct region){
		.mr = {.fid = {FI_CLASS_MR, DEVICE(domain), &region_ops}, .mem_desc = r, .key = FI_KEY_NOTAVAIL},
		.buf = buf, .len = len, .access = access, .key = key,
	};
	int ret = profile == SLINGSHOT ? 0 : enable(r);
	if (ret)
		free(r);
	else
		*mr = &r->mr;
	return ret;
}

int check_local(const void *buf, size_t len, void *desc, uint64_t access)
{
	const struct region *r = desc;
	if (!r)
		return profile == STRICT ? broken(FI_EINVAL, "register local buffers") : 0;
	if ((const char *)buf < r->buf || (const char *)buf + len > r->buf + r->len || !(r->access & access))
		return broken(FI_EACCES, "a descriptor covers its buffer and its use");
	return 0;
}

static int control_domain(struct fid *domain, int command, void *arg)
{
	struct fi_mr_map_raw *map = arg;
	switch (command) {
	case FI_MAP_RAW_MR:
		if (map->key_size != RAW_KEY_SIZE)
			return broken(FI_EINVAL, "pass the whole raw key");
		memcpy(map->key, map->raw_key + RAW_KEY_SIZE - sizeof *map->key, sizeof *map->key);
		DEVICE(domain)->mapped++;
		return 0;
	case FI_UNMAP_KEY:
		DEVICE(domain)->mapped--;
		return 0;
	}
	return -FI_ENOSYS;
}

static int close_domain(struct fid *domain)
{
	if (DEVICE(domain)->mapped)
		return broken(FI_EPERM, "unmap each raw key once");
	return DEVICE(domain)->real.domain_fid.close(domain);
}

void wrap_memory(struct device *d)
{
	WRAP(d, domain_fid, d->domain->fid.ops);
	WRAP(d, mr, d->domain->mr);
	d->ours.domain_fid.control = control_domain;
	d->ours.domain_fid.close = close_domain;
	d->ours.mr.reg = reg;
}
