package layer

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Index is the state of the roots at one moment. It never changes, and shares
// the folders that are alike with the one that it was made from.
type Index struct{ roots []node }

type node struct {
	name  string
	stamp uint64
	// below is sorted by name. It is nil for anything but a folder.
	below *[]node
}

func (n node) children() []node {
	if n.below == nil {
		return nil
	}
	return *n.below
}

// find returns the zero node if there is none of that name.
func find(nodes []node, name string) node {
	if i, ok := slices.BinarySearchFunc(nodes, name, func(n node, name string) int { return strings.Compare(n.name, name) }); ok {
		return nodes[i]
	}
	return node{}
}

var seed = maphash.MakeSeed()

// tick is more than a file system's clock stands still for.
const tick = 12 * time.Millisecond

func stampOf(st *unix.Stat_t) uint64 {
	return maphash.Comparable(seed, struct {
		inode             uint64
		size              int64
		mode, uid, gid    uint32
		modified, changed unix.Timespec
	}{st.Ino, st.Size, st.Mode, st.Uid, st.Gid, st.Mtim, st.Ctim})
}
