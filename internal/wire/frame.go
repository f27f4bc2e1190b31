package wire

// MaxData is the most content that one frame carries.
const MaxData = 32 << 10
