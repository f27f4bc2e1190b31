package journal

// KindHandOver says that the task's host is stopping, and lets it go with nothing
// under way. The next host writes another KindPlace, as it does after a loss.
const KindHandOver Kind = "hand_over"
