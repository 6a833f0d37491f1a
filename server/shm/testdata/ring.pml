/*
 * One ring: reserve, makeRoom, commit, read and release in ring_linux.go. Every
 * frame arrives once, whole and in order, over several laps. Old payload, which
 * could look like any header, is never read as one.
 */
#define BUG_NO_ZERO_AFTER_RECORD 1
#define BUG_ZERO_AFTER_COMMIT 2
#define BUG_NO_ZERO_AT_WRAP 3
#define BUG_COMMIT_BEFORE_BODY 4
#define BUG_NO_ROOM_FOR_THE_ZERO 5
#define BUG_RELEASE_WHILE_LENT 6
#define BUG_RELEASE_TOO_RARELY 7

#define RING 6 /* words, of which a header takes one and a body none or one */
#define READ RING
#define WORDS (RING + 1)
#define FRAMES 10

#include "bugs.h"
#include "memory.h"

/* A word holds what it is, and the number of its frame. */
#define BARE 1
#define WITH_BODY 2
#define WRAP 3
#define PAYLOAD 4
#define pack(code, number) ((code) * 16 + (number))

#define at (pos % RING)
#define wraps (at + 1 + body + 1 > RING)
#define needed (pos + (wraps -> RING - at : 0) + 1 + body + (bug != BUG_NO_ROOM_FOR_THE_ZERO))

inline commit() { publish(at, pack(BARE + body, sent)) }
inline zeroNext() { publish(at + 1 + body, 0) }

proctype writer(bit me) {
	byte pos, sent, limit = RING;
	bit body;
	do
	:: sent == FRAMES -> break
	:: sent < FRAMES ->
		if :: body = 0 :: body = 1 fi;
		if
		:: wraps || needed > limit -> d_step { needed <= load(READ) + RING; limit = load(READ) + RING }
		:: else
		fi;
		if
		:: wraps ->
			if :: bug != BUG_NO_ZERO_AT_WRAP -> publish(0, 0) :: else fi;
			publish(at, pack(WRAP, sent));
			pos = pos + RING - at
		:: else
		fi;
		if :: bug != BUG_NO_ZERO_AFTER_RECORD && bug != BUG_ZERO_AFTER_COMMIT -> zeroNext() :: else fi;
		if :: bug == BUG_COMMIT_BEFORE_BODY -> commit() :: else fi;
		if :: body -> publish(at + 1, pack(PAYLOAD, sent)) :: else fi;
		if :: bug != BUG_COMMIT_BEFORE_BODY -> commit() :: else fi;
		if :: bug == BUG_ZERO_AFTER_COMMIT -> zeroNext() :: else fi;
		d_step { pos = pos + 1 + body; sent++; body = 0 }
	od
}

inline release() {
	if
	:: pos - published >= (bug == BUG_RELEASE_TOO_RARELY -> 4 : 2) -> published = pos; publish(READ, pos)
	:: else
	fi
}

proctype reader(bit me) {
	byte pos, published, got, code;
	do
	:: got == FRAMES -> break
	:: got < FRAMES ->
		release();
		d_step {
			load(at) != 0;
			code = load(at) / 16;
			assert(code != PAYLOAD && load(at) % 16 == got)
		};
		if
		:: code == WRAP -> pos = pos + RING - at
		:: code == BARE -> pos++; got++
		:: code == WITH_BODY ->
			pos = pos + 2;
			if :: bug == BUG_RELEASE_WHILE_LENT -> release() :: else fi;
			assert(load((pos - 1) % RING) == pack(PAYLOAD, got));
			got++
		fi
	od
}

init { chooseBug(); atomic { run writer(0); run reader(1) } }
