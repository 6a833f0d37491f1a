/*
 * A sender sleeps for room and a receiver for data: notify, ring, heat, park and
 * hasWork in conn_linux.go, under Flush, Poll, tidy and Arm in server_linux.go. A
 * lost wake-up leaves a side asleep for good, which is an invalid end state.
 */
#define BUG_NO_FENCE_AFTER_DATA 1
#define BUG_NO_FENCE_AFTER_ROOM 2
#define BUG_NO_FENCE_IN_PARK 3
#define BUG_NO_LOOK_FOR_DATA 4
#define BUG_NO_LOOK_FOR_ROOM 5
#define BUG_BELL_BEFORE_UNPARKING 6
#define BUG_SLEEPS_THROUGH_BELL 7
#define BUG_EMPTIES_EVENTFD_LATE 8

#define FRAMES 4
#define RING 2 /* frames */

#define WRITTEN 0
#define READ 1
#define PARKED(side) (2 + (side))
#define BELL(side) (4 + (side))
#define WORDS 6

#include "bugs.h"
#include "memory.h"

#define QUIET 0
#define RUNG 1
#define ASLEEP 2

#define SENDER 0
#define RECEIVER 1

bool eventfd[2];

inline notify() {
	drained || bug == (me == SENDER -> BUG_NO_FENCE_AFTER_DATA : BUG_NO_FENCE_AFTER_ROOM);
	if
	:: load(PARKED(1 - me)) != 0 ->
		if :: bug != BUG_BELL_BEFORE_UNPARKING -> store(PARKED(1 - me), 0) :: else fi;
		swap(BELL(1 - me), RUNG, old);
		if :: old == ASLEEP -> eventfd[1 - me] = true :: else fi;
		if :: bug == BUG_BELL_BEFORE_UNPARKING -> store(PARKED(1 - me), 0) :: else fi;
		old = 0
	:: else
	fi
}

inline heat() {
	if :: !hot -> hot = true; store(PARKED(me), 0) :: else fi
}

inline release() {
	if :: me == RECEIVER && published != count -> published = count; publish(READ, count); notify() :: else fi
}

#define hasRoom (refused && load(READ) + RING != limit && bug != BUG_NO_LOOK_FOR_ROOM)
#define hasData (me == RECEIVER && load(WRITTEN) != count && bug != BUG_NO_LOOK_FOR_DATA)

inline park() {
	release();
	if :: bug == BUG_NO_FENCE_IN_PARK -> publish(PARKED(me), 1) :: else -> store(PARKED(me), 1) fi;
	if
	:: hasRoom || hasData -> refused = false; store(PARKED(me), 0)
	:: else -> hot = false
	fi
}

inline flush() {
	if :: staged -> staged = false; notify() :: else fi
}

inline poll() {
	flush();
	if :: hot -> park() :: true fi; /* cooling */
	if
	:: load(BELL(me)) != QUIET ->
		swap(BELL(me), QUIET, old);
		if :: old == RUNG && !hot && load(PARKED(me)) == 0 -> heat() :: else fi;
		old = 0
	:: else
	fi;
	if
	:: hot && me == RECEIVER -> release(); count = count + (load(WRITTEN) != count)
	:: else
	fi
}

inline send() {
	if :: count == limit -> d_step { limit = load(READ) + RING; refused = count == limit } :: else fi;
	if
	:: count == limit -> heat()
	:: else -> count++; publish(WRITTEN, count); staged = true
	fi
}

inline armAndSleep() {
	flush();
	if :: hot -> park() :: else fi;
	if
	:: hot
	:: else ->
		if :: bug != BUG_EMPTIES_EVENTFD_LATE -> eventfd[me] = false :: else fi;
		if
		:: load(BELL(me)) == ASLEEP -> old = ASLEEP
		:: else -> d_step {
			drained;
			if :: mem[BELL(me)] == QUIET || bug == BUG_SLEEPS_THROUGH_BELL -> mem[BELL(me)] = ASLEEP; old = ASLEEP :: else fi
		}
		fi;
		if :: bug == BUG_EMPTIES_EVENTFD_LATE -> eventfd[me] = false :: else fi;
		if :: old == ASLEEP -> old = 0; eventfd[me] :: else fi
	fi
}

/* count is the frames that the side has sent, or received. */
proctype side(bit me) {
	byte count, published, limit = RING, old;
	bool hot = true, refused, staged;
	do
	:: count == FRAMES -> flush(); break
	:: else ->
		if :: poll() :: me == SENDER fi;
		if :: me == SENDER -> send() :: else fi;
		if
		:: count < FRAMES && (me == RECEIVER || refused) -> armAndSleep()
		:: true
		fi
	od
}

init { chooseBug(); atomic { run side(SENDER); run side(RECEIVER) } }
