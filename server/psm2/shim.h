// The calls into libpsm2, made through pointers that are bound at run time.

#include <psm2.h>
#include <psm2_mq.h>
#include <stdint.h>

#define LP_FUNC(name) __typeof__(&psm2_##name) name

struct lp_funcs {
	LP_FUNC(init);
	LP_FUNC(error_register_handler);
	LP_FUNC(error_get_string);
	LP_FUNC(ep_open_opts_get_defaults);
	LP_FUNC(ep_open);
	LP_FUNC(ep_close);
	LP_FUNC(ep_connect);
	LP_FUNC(ep_disconnect);
	LP_FUNC(ep_epid_share_memory);
	LP_FUNC(poll);
	LP_FUNC(mq_init);
	LP_FUNC(mq_finalize);
	LP_FUNC(mq_setopt);
	LP_FUNC(mq_isend2);
	LP_FUNC(mq_irecv2);
	LP_FUNC(mq_cancel);
	LP_FUNC(mq_ipeek2);
	LP_FUNC(mq_test2);
	LP_FUNC(mq_get_stats);
};

extern struct lp_funcs lp;

// Handles and addresses cross as integers, so that cgo has no pointers to check.
typedef struct {
	uintptr_t ep, mq;
	uint64_t id;
} lp_endpoint;

enum { LP_SEND, LP_RECEIVE, LP_RECEIVE_ANY, LP_CANCEL };

// Matching ignores these bits of a tag's last word. LP_RECEIVE_ANY also
// ignores its middle word, and the peer.
#define LP_CREDIT_MASK 0xff

typedef struct {
	uintptr_t peer, buf, context;
	uintptr_t request; // set by a receive, and read by LP_CANCEL
	uint32_t kind, len, tag[3];
	int error;
} lp_op;

typedef struct {
	uintptr_t peer, context;
	uint32_t len, tag[3];
	int error;
} lp_result;

int lp_init(void);
const char *lp_error(int error);
int lp_open(const uint8_t *uuid, int unit, uint32_t eager, lp_endpoint *e);
int lp_close(lp_endpoint e);
int lp_shares_memory(lp_endpoint e, uint64_t id);
int lp_connect(lp_endpoint e, uint64_t id, uintptr_t *peer);
int lp_disconnect(lp_endpoint e, uintptr_t peer);
void lp_progress(lp_endpoint e);
uint64_t lp_buffered_bytes(lp_endpoint e);

// lp_run starts n operations in order, and then collects up to max results.
int lp_run(uintptr_t mq, lp_op *ops, int n, lp_result *results, int max);

// lp_peek reports whether a result waits. It makes progress only if none does.
int lp_peek(uintptr_t mq);
