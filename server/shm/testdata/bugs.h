/*
 * A model lists its deliberate bugs as "#define BUG_NAME number". The verifier
 * takes the number of one from the variable BUG, or 0 for none.
 */
byte bug;

#define chooseBug() c_code { now.bug = atoi(getenv("BUG")); }
