package journal

// KindToolVerdict is the verdict on a Tool's call that a rule restricts, before the
// agent gets the reply. One that allows it names its Approval, and uses that up.
const KindToolVerdict Kind = "tool_verdict"

// ContentUnread stands in Record.Content for a body that was sent as it came.
const ContentUnread = "unread"
