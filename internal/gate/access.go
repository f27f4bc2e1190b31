package gate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-run/sluice/policy"
)

// underAccess allows a request that asks, if people have granted all that it asks
// about ahead of time. That answers the policy, and no other reason to ask.
func (j judged) underAccess() judged {
	own := j.rules.Policy.Judge(j.actions...)
	if j.rules.Access == nil || own.Reason != j.verdict.Reason || !slices.Equal(own.AskedBy, j.verdict.AskedBy) {
		return j
	}
	var approvals []string
	for _, action := range j.actions {
		if j.rules.Policy.Judge(action).Effect == policy.Allow {
			continue
		}
		approval := j.rules.Access(j.action.String(), action)
		if approval == "" {
			return j
		}
		if !slices.Contains(approvals, approval) {
			approvals = append(approvals, approval)
		}
	}
	if len(approvals) > 0 {
		j.grant = approvals[0]
		j.verdict = policy.Verdict{Effect: policy.Allow, Reason: fmt.Sprintf("This request is allowed by the access that approval %s granted.", strings.Join(approvals, " and "))}
	}
	return j
}
