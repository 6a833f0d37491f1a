/*
 * An owner uses one job for transfer after transfer, and a helper claims chunks
 * of whichever it finds: show, next, advance, conclude and help in
 * transfer_linux.go. Each chunk is copied once, with the fields of its own
 * transfer, before that ends. Stores keep their order and each claim is a fence,
 * so store buffers are left out.
 */
#define BUG_NO_GENERATION 1
#define BUG_STATE_BEFORE_FIELDS 2
#define BUG_CLAIM_WITHOUT_COMPARE 3
#define BUG_NO_WAIT_FOR_HELPER 4
#define BUG_COUNTED_BEFORE_COPIED 5
#define BUG_FAILURE_IGNORED 6

#define TRANSFERS 3
#define CHUNKS 3
#define FAILED 16

#include "bugs.h"

#define pack(generation, lo, hi) ((generation) * 16 + (lo) * 4 + (hi))
#define lo(s) (s / 4 % 4)
#define hi(s) (s % 4)

byte state, helped;
byte fields; /* the transfer that the job's addresses and sizes describe */

byte open; /* the transfer whose buffers may be touched */
bool copied[CHUNKS];

inline copy(transfer, chunk) {
	d_step { assert(transfer == open && !copied[chunk]); copied[chunk] = true }
}

inline claim(next) {
	d_step {
		won = state == seen || bug == BUG_CLAIM_WITHOUT_COMPARE;
		state = (won -> next : state)
	}
}

#define fresh pack((bug == BUG_NO_GENERATION -> 0 : transfer), 0, CHUNKS)

proctype owner() {
	byte transfer, taken, seen, i;
	bool won;
	for (transfer : 1 .. TRANSFERS) {
		d_step { open = transfer; taken = 0 };
		if :: bug == BUG_STATE_BEFORE_FIELDS -> helped = 0; state = fresh; fields = transfer
		:: else -> fields = transfer; helped = 0; state = fresh
		fi;
		do
		:: seen = state;
			if :: lo(seen) >= hi(seen) -> break :: else fi;
			claim(seen + 4);
			if :: won -> taken++; copy(transfer, lo(seen)) :: else fi
		od;
		helped % FAILED == CHUNKS - taken || bug == BUG_NO_WAIT_FOR_HELPER;
		d_step {
			/* After a failure, the owner copies everything again. */
			for (i : 0 .. CHUNKS - 1) {
				assert(copied[i] || helped >= FAILED && bug != BUG_FAILURE_IGNORED);
				copied[i] = false
			};
			open = 0
		}
	}
}

proctype helper() {
	byte seen, transfer;
	bool won;
end:	do
	:: d_step { lo(state) < hi(state); seen = state };
		transfer = fields;
		claim(seen - 1);
		if
		:: !won
		:: won -> helped = helped + 1 + FAILED
		:: won && bug == BUG_COUNTED_BEFORE_COPIED -> helped++; copy(transfer, hi(seen) - 1)
		:: won && bug != BUG_COUNTED_BEFORE_COPIED -> copy(transfer, hi(seen) - 1); helped++
		fi
	od
}

init { chooseBug(); atomic { run owner(); run helper() } }
