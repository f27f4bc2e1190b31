package task

import "slices"

// Level is a strength of isolation. The zero value asks for nothing.
type Level string

// The levels, weakest first. Only the last two are security boundaries.
const (
	LevelContainer Level = "container"
	LevelEmulated  Level = "emulated"
	LevelGVisor    Level = "gvisor"
	LevelVM        Level = "vm"
)

// Levels lists the levels' names, weakest first.
func Levels() []string {
	return []string{string(LevelContainer), string(LevelEmulated), string(LevelGVisor), string(LevelVM)}
}

// Meets reports whether l is at least as strong as least.
func (l Level) Meets(least Level) bool {
	return slices.Index(Levels(), string(l)) >= slices.Index(Levels(), string(least))
}
