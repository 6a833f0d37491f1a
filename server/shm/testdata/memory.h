/*
 * WORDS words that sides 0 and 1 share under total store order, as on amd64. A
 * plain store waits in its side's buffer, where only that side sees it.
 */
byte mem[WORDS];
chan buffer[2] = [4] of { byte, byte };
byte waiting[2 * WORDS]; /* a side's buffered stores to a word */
byte newest[2 * WORDS];  /* and the last one's value */

#define own(word) (me * WORDS + (word))
#define load(word) (waiting[own(word)] > 0 -> newest[own(word)] : mem[word])
#define drained (len(buffer[me]) == 0)

/* A plain store, or fastmem.Publish. */
inline publish(word, value) {
	d_step {
		nfull(buffer[me]);
		buffer[me]!word, value;
		waiting[own(word)]++;
		newest[own(word)] = value
	}
}

/* The operations of sync/atomic that write are also fences. */
inline store(word, value) { d_step { drained; mem[word] = value } }
inline swap(word, value, old) { d_step { drained; old = mem[word]; mem[word] = value } }

active [2] proctype drain() {
	byte word, value;
	bit me = _pid;
end:	do
	:: d_step {
		buffer[me]?word, value;
		mem[word] = value;
		waiting[own(word)]--;
		newest[own(word)] = (waiting[own(word)] > 0 -> newest[own(word)] : 0);
		word = 0;
		value = 0
	}
	od
}
