// The exported functions, and what the stand-in says of itself.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#include "standin.h"

#define EXPORT __attribute__((visibility("default")))

enum profile profile;

static struct {
	__typeof__(fi_version) *version;
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_dupinfo) *dupinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
} real;

__attribute__((constructor)) static void load(void)
{
	const char *name = getenv("STANDIN_PROFILE");
	profile = !strcmp(name, "slingshot") ? SLINGSHOT : !strcmp(name, "strict") ? STRICT : BASIC;
	// Its providers must call its own functions, not these of the same names.
	void *lib = dlopen(getenv("STANDIN_LIBRARY"), RTLD_NOW | RTLD_DEEPBIND);
	if (!lib) {
		fprintf(stderr, "stand-in: %s\n", dlerror());
		exit(2);
	}
	real.version = dlsym(lib, "fi_version");
	real.getinfo = dlsym(lib, "fi_getinfo");
	real.dupinfo = dlsym(lib, "fi_dupinfo");
	real.freeinfo = dlsym(lib, "fi_freeinfo");
	real.fabric = dlsym(lib, "fi_fabric");
	real.strerror = dlsym(lib, "fi_strerror");
}

int broken(int code, const char *rule)
{
	fprintf(stderr, "stand-in: broken rule: %s\n", rule);
	return -code;
}

EXPORT uint32_t fi_version(void) { return real.version(); }
EXPORT struct fi_info *fi_dupinfo(const struct fi_info *info) { return real.dupinfo(info); }
EXPORT void fi_freeinfo(struct fi_info *list) { real.freeinfo(list); }
EXPORT const char *fi_strerror(int code) { return real.strerror(code); }

// loopback returns the real provider's endpoint on 127.0.0.1, or NULL.
static struct fi_info *loopback(uint32_t version, uint64_t caps)
{
	struct fi_info *hints = real.dupinfo(NULL), *list = NULL, *found = NULL;
	hints->caps = caps;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	if (!real.getinfo(version, "127.0.0.1", NULL, FI_SOURCE, hints, &list))
		found = real.dupinfo(list);
	real.freeinfo(list);
	real.freeinfo(hints);
	return found;
}

static void rename_to(char **field, const char *name)
{
	free(*field);
	*field = strdup(name);
}

static struct fi_info *describe(uint32_t version, uint64_t caps, const char *nic, int mr_mode, uint64_t mode)
{
	struct fi_info *info = loopback(version, caps);
	if (!info)
		return NULL;
	rename_to(&info->fabric_attr->prov_name, profile == SLINGSHOT ? "cxi" : "strict");
	rename_to(&info->fabric_attr->name, info->fabric_attr->prov_name);
	rename_to(&info->domain_attr->name, nic);
	info->addr_format = FI_FORMAT_UNSPEC;
	info->mode = mode;
	info->ep_attr->max_msg_size = MAX_MESSAGE;
	info->ep_attr->mem_tag_format = 0xaaaaaaaaaaaa;
	info->domain_attr->mr_mode = mr_mode;
	info->domain_attr->mr_key_size = profile == SLINGSHOT ? 4 : RAW_KEY_SIZE;
	info->domain_attr->cq_data_size = 0;
	return info;
}

EXPORT int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		      const struct fi_info *hints, struct fi_info **list)
{
	if (profile == BASIC) {
		struct fi_info *basic = real.dupinfo(hints);
		basic->domain_attr->mr_mode = 1; // FI_MR_BASIC
		int ret = real.getinfo(version, node, service, flags, basic, list);
		real.freeinfo(basic);
		return ret;
	}

	uint64_t mode = profile == STRICT ? FI_CONTEXT2 : 0;
	int mr_mode = FI_MR_ALLOCATED | (profile == STRICT ? FI_MR_LOCAL | FI_MR_RAW : FI_MR_ENDPOINT);
	if ((hints->domain_attr->mr_mode & mr_mode) != mr_mode || (hints->mode & mode) != mode)
		return broken(FI_ENODATA, "offer the provider's modes");
	if (hints->domain_attr->data_progress == FI_PROGRESS_AUTO)
		return broken(FI_ENODATA, "progress is manual");
	if (hints->domain_attr->cq_data_size)
		return broken(FI_ENODATA, "no write with data");

	if (!(*list = describe(version, hints->caps, profile == SLINGSHOT ? "cxi0" : "strict0", mr_mode, mode)))
		return -FI_ENODATA;
	if (profile == SLINGSHOT)
		(*list)->next = describe(version, hints->caps, "cxi1", mr_mode, mode);
	return 0;
}

static int close_fabric(struct fid *fid)
{
	struct device *d = DEVICE(fid);
	int ret = d->real.fabric_fid.close(fid);
	if (!ret) {
		real.freeinfo(d->info);
		free(d);
	}
	return ret;
}

// The real descriptor would show what a NIC's does not, so its state is hidden.
static int trywait(struct fid_fabric *fabric, struct fid **fids, int count) { return 0; }

EXPORT int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	if (profile == BASIC)
		return real.fabric(attr, fabric, context);
	struct device *d = calloc(1, sizeof *d);
	d->info = loopback(attr->api_version, FI_MSG | FI_TAGGED | FI_RMA);
	int ret = real.fabric(d->info->fabric_attr, fabric, d);
	if (ret)
		return ret;
	WRAP(d, fabric_fid, (*fabric)->fid.ops);
	WRAP(d, fabric, (*fabric)->ops);
	d->ours.fabric_fid.close = close_fabric;
	d->ours.fabric.domain = open_domain;
	d->ours.fabric.trywait = trywait;
	return 0;
}
