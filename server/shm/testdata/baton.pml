/*
 * Two sides send to each other through two batons and a ring each: pass and
 * catch in baton_linux.go, under Send and read. Frames arrive once, whole and in
 * order, although their numbers wrap. ring.pml has the inside of a ring.
 */
#define BUG_BATON_OUT_OF_TURN 1
#define BUG_RING_OUT_OF_TURN 2
#define BUG_TAKES_OWN_FRAME 3
#define BUG_COMMIT_BEFORE_BODY 4
#define BUG_NO_INITIAL_MARK 5
#define BUG_TOO_FEW_NUMBERS 6

#define FRAMES 4
/* There must be a number for each frame that a ring and both batons can hold. */
#define NUMBERS (bug == BUG_TOO_FEW_NUMBERS -> 2 : 3)

#define HEADER(baton) (baton)
#define BODY(baton) (2 + (baton))
#define WORDS 4

#include "bugs.h"
#include "memory.h"

#define pack(side, number) ((side) * 16 + (number))

/* Each side's ring holds one frame: its number plus one. */
byte ring[2];

#define ringReady (ring[1 - me] > 0 && ((ring[1 - me] - 1) % NUMBERS == got % NUMBERS || bug == BUG_RING_OUT_OF_TURN))
#define returned(word) (word / 16 != me || bug == BUG_TAKES_OWN_FRAME)
#define inTurn(word) (word % 16 == got % NUMBERS || bug == BUG_BATON_OUT_OF_TURN)
#define batonReady(i) (i >= held && returned(load(HEADER(baton[i]))) && inTurn(load(HEADER(baton[i]))))

inline commit() { publish(HEADER(baton[held]), pack(me, sent % NUMBERS)) }

inline catch(i) {
	d_step {
		assert(load(BODY(baton[i])) == pack(1 - me, got + 1));
		if :: i != held -> baton[0] = 1 - baton[0]; baton[1] = 1 - baton[1] :: else fi;
		held++;
		got++
	}
}

proctype side(bit me) {
	byte sent, got, held = 1;
	bit baton[2]; /* the first held of them are this side's to write */
	d_step { baton[0] = me; baton[1] = 1 - me };
	do
	:: sent == FRAMES && got == FRAMES -> break
	:: d_step { sent < FRAMES && held > 0; held-- };
		if :: bug == BUG_COMMIT_BEFORE_BODY -> commit() :: else fi;
		publish(BODY(baton[held]), pack(me, sent + 1));
		if :: bug != BUG_COMMIT_BEFORE_BODY -> commit() :: else fi;
		sent++
	/* A frame that is too large for a baton takes the ring, whatever is held. */
	:: d_step { sent < FRAMES && drained && ring[me] == 0; sent++; ring[me] = sent }
	:: d_step { ringReady; got++; assert(ring[1 - me] == got); ring[1 - me] = 0 }
	:: batonReady(0) -> catch(0)
	:: batonReady(1) -> catch(1)
	od
}

init {
	chooseBug();
	atomic {
		/* Baton i is side i's to write, as if the other side had sent it. */
		mem[HEADER(0)] = (bug == BUG_NO_INITIAL_MARK -> 0 : pack(1, 0));
		run side(0);
		run side(1)
	}
}
