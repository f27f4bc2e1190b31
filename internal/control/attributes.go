package control

import (
	"context"
	"fmt"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/sluice-run/sluice/internal/task"
)

// attributesWait bounds the time that a cluster takes to learn of new search attributes.
const attributesWait = time.Minute

// RegisterAttributes makes sure that an external namespace has the tasks' search
// attributes. If it has, this needs no more permission than listing does.
func RegisterAttributes(ctx context.Context, c client.Client, namespace string) error {
	missing, err := missingAttributes(ctx, c)
	if len(missing) == 0 {
		return err
	}
	request := &operatorservice.AddSearchAttributesRequest{Namespace: namespace, SearchAttributes: map[string]enumspb.IndexedValueType{}}
	for _, name := range missing {
		request.SearchAttributes[name] = enumspb.INDEXED_VALUE_TYPE_KEYWORD
	}
	_, refusal := c.OperatorService().AddSearchAttributes(ctx, request)
	// Another machine may have added them at the same moment.
	wait := attributesWait
	if refusal != nil {
		wait = 15 * time.Second
	}
	for end := time.Now().Add(wait); time.Now().Before(end) && sleep(ctx, pollQuiet) == nil; {
		if still, err := missingAttributes(ctx, c); len(still) == 0 {
			return err
		}
	}
	if refusal == nil {
		return fmt.Errorf("the namespace %q does not yet know the search attributes that were added to it; start again in a minute", namespace)
	}
	return fmt.Errorf("the namespace %q lacks search attributes, and they cannot be added (%w); have its administrator add these, each of type Keyword: %s",
		namespace, refusal, strings.Join(missing, ", "))
}

func missingAttributes(ctx context.Context, c client.Client) (missing []string, err error) {
	for _, name := range task.AttributeNames() {
		_, err := c.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{PageSize: 1, Query: name + " = 'none'"})
		if isInvalid(err) {
			missing = append(missing, name)
		} else if err != nil {
			return nil, fmt.Errorf("look for the search attributes: %w", err)
		}
	}
	return missing, nil
}

func searchAttributes(state task.State) temporal.SearchAttributes {
	var updates []temporal.SearchAttributeUpdate
	for name, value := range state.Attributes() {
		updates = append(updates, temporal.NewSearchAttributeKeyKeyword(name).ValueSet(value))
	}
	return temporal.NewSearchAttributes(updates...)
}

// staticDetails says in Markdown what does not change about a task.
func staticDetails(start task.Start) string {
	const most = 500
	lines := []string{
		"Task: " + task.Code(start.FileName, most),
		"Repository: " + task.Code(start.Repo.Location, most),
		"Requester: " + task.Code(start.Requester, most),
		"Trigger: " + task.Code(start.State().Attributes()[task.AttributeTrigger], most),
	}
	if start.Issue != (task.Issue{}) {
		lines = append(lines, "Issue: "+task.Code(start.Issue.String(), most))
	}
	return "- " + strings.Join(lines, "\n- ")
}
